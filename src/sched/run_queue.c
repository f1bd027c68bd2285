#include "sched/run_queue.h"

enum { NORMAL_LEVEL = 1 };

void weft__run_queue_init(struct weft__run_queue *queue, unsigned number) {
    queue->level = &queue->levels[NORMAL_LEVEL];
    queue->origin = WEFT__ORIGINS;
    queue->only_class = WEFT__NORMAL;
    for (unsigned i = 0; i < WEFT__CLASSES; i++)
        weft__level_init(&queue->levels[i], number * WEFT__CLASSES + i);
}

struct weft__level *weft__run_queue_rare_level(struct weft__run_queue *queue, unsigned traits) {
    struct weft__level *level = weft__run_queue_level_of(queue, traits);
    queue->only_class = 0;
    queue->has_seen_urgent |= traits & WEFT__URGENT;
    if (level < queue->level) queue->origin = WEFT__ORIGINS;
    return level;
}

/* The levels that may have tasks are those from the first to the last. */
static struct weft__level *first_level(struct weft__run_queue *queue) {
    return &queue->levels[queue->only_class ? NORMAL_LEVEL : 0];
}

static struct weft__level *last_level(struct weft__run_queue *queue) {
    return &queue->levels[queue->only_class ? NORMAL_LEVEL : WEFT__CLASSES - 1];
}

void weft__run_queue_wake_joiners(struct weft__run_queue *queue) {
    while (queue->joiners) {
        weft_task *task = queue->joiners;
        queue->joiners = task->next;
        weft__fifo_push(&queue->level->woken, task);
    }
}

void weft__run_queue_publish_backlog(struct weft__run_queue *queue) {
    int64_t backlog = 0;
    for (struct weft__level *level = first_level(queue); level <= last_level(queue); level++)
        backlog += weft__level_backlog(level, queue->clock - queue->last_charge);
    weft__poke(&queue->backlog, backlog);
}

static void charge_classes(struct weft__run_queue *queue, int64_t elapsed) {
    struct weft__level *served = queue->level;
    if (queue->out_of_turn)
        served->passed_over -= (WEFT__CLASS_SHARE - 1) * elapsed;
    else
        served->passed_over = 0;
    for (struct weft__level *level = served + 1; level <= last_level(queue); level++) {
        level->passed_over += elapsed;
        if (!weft__level_has_tasks(level)) level->passed_over = WEFT__MIN(level->passed_over, 0);
    }
}

void weft__run_queue_charge(struct weft__run_queue *queue, int64_t elapsed, uint64_t turns) {
    assert(weft__run_queue_is_locked(queue) && turns > 0 && elapsed >= 0);
    weft__level_charge(queue->level, queue->charged, elapsed, turns);
    weft__run_queue_wake_joiners(queue);
    queue->clock += elapsed;
    queue->last_charge = elapsed;
    queue->origin = WEFT__ORIGINS;
    if (queue->charged == WEFT__FROM_SPAWN) {
        queue->sample.elapsed += elapsed;
        queue->sample.turns += turns;
    }
    if (!queue->only_class) charge_classes(queue, elapsed);
}

/* The queue is not empty. */
static void choose_level(struct weft__run_queue *queue) {
    assert(!queue->joiners);
    struct weft__level *highest = first_level(queue);
    while (!weft__level_has_tasks(highest)) highest++;
    queue->level = highest;
    for (struct weft__level *level = last_level(queue); level > highest; level--)
        if (level->passed_over >= WEFT__CLASS_DELAY && weft__level_has_tasks(level))
            queue->level = level;
    queue->out_of_turn = queue->level != highest;
}

weft_task *weft__run_queue_begin(struct weft__run_queue *queue, unsigned *stride) {
    weft_task *task = NULL;
    *stride = 0;
    if (weft__run_queue_size(queue)) {
        choose_level(queue);
        queue->origin = queue->charged = (uint8_t)weft__level_choose(queue->level);
        *stride = queue->level->accounts[queue->origin].stride;
        task = weft__run_queue_pop(queue);
    }
    weft__run_queue_publish_backlog(queue);
    return task;
}

weft_task *weft__run_queue_begin_any(struct weft__run_queue *queue, uint64_t random) {
    choose_level(queue);
    weft__level_shuffle(queue->level, random);
    queue->origin = queue->charged = WEFT__FROM_WAKE;
    return weft__run_queue_pop(queue);
}

int64_t weft__run_queue_sample_delay(struct weft__run_queue *queue, int64_t now) {
    struct weft__probe *probe = &queue->probe;
    struct weft__fifo *last = probe->fifo;
    if (last && !weft__fifo_has_passed(last, probe->end)) return -1;
    int64_t delay = last ? now - probe->began : -1;
    struct weft__level *level = queue->level;
    bool yielded = last == &level->woken || weft__fifo_is_empty(&level->woken);
    struct weft__fifo *fifo =
        yielded && !weft__fifo_is_empty(&level->yielded) ? &level->yielded : &level->woken;
    *probe =
        (struct weft__probe){weft__fifo_is_empty(fifo) ? NULL : fifo, weft__fifo_end(fifo), now};
    return delay;
}

size_t weft__run_queue_room(struct weft__run_queue *queue, size_t wanted, size_t last_batch) {
    if (queue->has_seen_urgent) return SIZE_MAX;
    const struct weft__fifo *woken = &queue->levels[NORMAL_LEVEL].woken;
    size_t room = wanted - WEFT__MIN(weft__fifo_count(woken), wanted);
    /* Tasks that wake each other must not keep I/O out. With two turns for each task that it has
     * added, it does not make the queue grow. */
    if (!room && woken->head - queue->room_given_at >= 2 * last_batch) room = 1;
    if (room) queue->room_given_at = woken->head;
    return room;
}
