/* Plugs dumps, stall reports and traces into a runtime. */
#ifndef WEFT_INSPECT_INSPECT_H
#define WEFT_INSPECT_INSPECT_H

#include <weft/common.h>

/* Before any thread exists. 0 or -ENOMEM. */
int weft__inspect_start(weft_runtime *runtime);
/* After all threads have ended. It waits for the reports that are being written. */
void weft__inspect_free(weft_runtime *runtime);

#endif
