/* The program and its shared libraries. */
#ifndef WEFT_INSPECT_OBJECTS_H
#define WEFT_INSPECT_OBJECTS_H

#include <stdint.h>

/* Opens the running program, even if its file has been replaced. */
#define WEFT__PROGRAM_FILE "/proc/self/exe"

struct weft__object {
    const char *path;
    uintptr_t start, end; /* of all its segments */
    uintptr_t bias;       /* what the loader added to its addresses */
};

typedef void weft__object_visitor(const struct weft__object *object, void *arg);

/* No object can be unloaded during its visit. */
void weft__each_object(weft__object_visitor *visit, void *arg);

#endif
