/* Tasks in the order of their arrival, with no limit and no allocation. The first few stand in an
 * array, so that their stacks can be fetched ahead of their turns. The rest are linked through
 * their records, and one moves up for each that leaves. */
#ifndef WEFT_SCHED_FIFO_H
#define WEFT_SCHED_FIFO_H

#include "context/stack.h"
#include "sched/task.h"

enum { WEFT__WINDOW = 64 };

/* All zero is empty. `rest` is empty unless the window is full. */
struct weft__fifo {
    uint32_t head, tail; /* positions, which wrap around */
    struct weft__tasks rest;
    weft_task *window[WEFT__WINDOW];
};

WEFT__INLINE bool weft__fifo_is_empty(const struct weft__fifo *fifo) {
    return fifo->head == fifo->tail;
}

WEFT__INLINE size_t weft__fifo_count(const struct weft__fifo *fifo) {
    return fifo->tail - fifo->head + fifo->rest.count;
}

/* The position that `head` has once all that are here now have left. */
WEFT__INLINE uint32_t weft__fifo_end(const struct weft__fifo *fifo) {
    return fifo->tail + (uint32_t)fifo->rest.count;
}

WEFT__INLINE bool weft__fifo_has_passed(const struct weft__fifo *fifo, uint32_t end) {
    return weft__fifo_is_empty(fifo) || (int32_t)(fifo->head - end) >= 0;
}

WEFT__INLINE weft_task *weft__fifo_first(const struct weft__fifo *fifo) {
    assert(!weft__fifo_is_empty(fifo));
    return fifo->window[fifo->head % WEFT__WINDOW];
}

WEFT__INLINE void weft__fifo_push(struct weft__fifo *fifo, weft_task *task) {
    if (fifo->tail - fifo->head < WEFT__WINDOW)
        fifo->window[fifo->tail++ % WEFT__WINDOW] = task;
    else
        weft__tasks_push(&fifo->rest, task);
}

WEFT__INLINE weft_task *weft__fifo_pop(struct weft__fifo *fifo) {
    weft_task *task = weft__fifo_first(fifo);
    fifo->head++;
    if (fifo->rest.count) {
        fifo->window[fifo->tail++ % WEFT__WINDOW] = weft__tasks_pop(&fifo->rest);
        __builtin_prefetch(fifo->rest.first, 1);
        __builtin_prefetch(&fifo->rest.first->next, 1);
    }
    return task;
}

/* With thousands of tasks, each is out of the cache and the TLB when its turn comes. Only for one
 * that no other worker can take. A wait has more frames to return through than a yield. */
WEFT__INLINE void weft__task_prefetch(const weft_task *task, bool waited) {
    enum { YIELD_LINES = 5, WAIT_LINES = 9 };
    /* Acquire: pairs with weft__arrive. */
    if (weft__load(&task->place, acquire) != WEFT__ON_STACK) return;
    const char *sp = task->sp;
#pragma GCC unroll 9
    for (size_t line = 0; line < WAIT_LINES; line++) {
        if (line == YIELD_LINES && !waited) return;
        __builtin_prefetch(sp + 64 * line, 1);
    }
    for (size_t at = 0; at < sizeof *task->stack; at += 64)
        __builtin_prefetch((char *)task->stack + at, 1);
}

WEFT__INLINE void weft__fifo_prefetch(const struct weft__fifo *fifo, bool waited) {
    enum { AHEAD = 12 };
    if (fifo->tail - fifo->head > 2 * AHEAD)
        weft__task_prefetch(fifo->window[(fifo->head + AHEAD) % WEFT__WINDOW], waited);
}

/* Puts `tasks` before all that are here, and empties the list. Those keep their positions. */
void weft__fifo_prepend(struct weft__fifo *fifo, struct weft__tasks *tasks);

/* Looks at up to `reach` tasks from the front, and moves up to `most` to `taken`. It leaves those
 * that are pinned or have one of the `refused` traits, in their order and at no later position. */
void weft__fifo_sift(struct weft__fifo *fifo, size_t reach, size_t most, unsigned refused,
                     struct weft__tasks *taken);

#endif
