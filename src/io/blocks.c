#include "io/blocks.h"

#include "sched/scheduler.h"

void *weft__block_new(size_t *size) {
    struct weft__worker *worker = weft__this_worker();
    if (!worker) return weft__buffer_take(NULL, NULL, size);
    return weft__buffer_take(worker->runtime->buffers, worker->buffers, size);
}

void weft__block_free(void *block, size_t size) {
    struct weft__worker *worker = weft__this_worker();
    weft__buffer_give(worker ? worker->buffers : NULL, block, size);
}
