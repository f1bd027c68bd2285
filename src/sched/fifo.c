#include "sched/fifo.h"

/* The first of `tasks` gets the position `head`. */
static void put_in_front(struct weft__fifo *fifo, struct weft__tasks *tasks, uint32_t head) {
    if (!tasks->count) return;
    while (fifo->head != fifo->tail)
        weft__tasks_push(tasks, fifo->window[fifo->head++ % WEFT__WINDOW]);
    weft__tasks_splice(tasks, &fifo->rest);
    fifo->head = fifo->tail = head;
    while (tasks->count && fifo->tail - head < WEFT__WINDOW)
        weft__fifo_push(fifo, weft__tasks_pop(tasks));
    weft__tasks_splice(&fifo->rest, tasks);
}

void weft__fifo_prepend(struct weft__fifo *fifo, struct weft__tasks *tasks) {
    put_in_front(fifo, tasks, fifo->head - (uint32_t)tasks->count);
}

void weft__fifo_sift(struct weft__fifo *fifo, size_t reach, size_t most, unsigned refused,
                     struct weft__tasks *taken) {
    for (uint32_t at = fifo->head; at != fifo->tail && at - fifo->head < most; at++)
        __builtin_prefetch(fifo->window[at % WEFT__WINDOW], 1);
    struct weft__tasks left = {0};
    uint32_t head = fifo->head;
    for (; reach && taken->count < most && !weft__fifo_is_empty(fifo); reach--) {
        weft_task *task = weft__fifo_pop(fifo);
        weft__tasks_push(weft__task_may_move(task, refused) ? taken : &left, task);
        if (!left.count) head++;
    }
    put_in_front(fifo, &left, head);
}
