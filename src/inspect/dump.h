#ifndef WEFT_INSPECT_DUMP_H
#define WEFT_INSPECT_DUMP_H

#include <weft/dump.h>

/* weft_dump, on the calling thread whatever it is, with a log line if it fails. */
void weft__dump_here(weft_runtime *runtime);

#endif
