#include "os/collection.h"

#include <limits.h>
#include <stdlib.h>

#include "base/compiler.h"

enum { FIRST_CAPACITY = 16 * 1024 };

bool weft__collection_make_room(struct weft__collection *bytes, size_t expected) {
    if (bytes->size < bytes->capacity) return true;
    size_t most = WEFT__MIN(bytes->limit, (size_t)SSIZE_MAX - 2) + 1;
    size_t wanted = expected > bytes->size ? expected + 1 : 2 * bytes->size;
    size_t capacity = WEFT__MIN(WEFT__MAX(wanted, (size_t)FIRST_CAPACITY), most);
    char *data = realloc(bytes->data, capacity + 1);
    if (!data) return false;
    bytes->data = data;
    bytes->capacity = capacity;
    return true;
}

bool weft__collection_add(struct weft__collection *bytes, size_t count) {
    bool fits = count <= bytes->limit - bytes->size;
    bytes->size = fits ? bytes->size + count : bytes->limit;
    return fits;
}

char *weft__collection_finish(struct weft__collection *bytes) {
    char *data = realloc(bytes->data, bytes->size + 1);
    if (!data) data = bytes->data;
    if (data) data[bytes->size] = '\0';
    return data;
}
