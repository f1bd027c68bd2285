/* A source's start, and waking its waiters. */
#include "io/source.h"

#include "io/event.h"

void weft__source_init(struct weft__source *source, int fd) {
    *source = (struct weft__source){.fd = fd, .users = WEFT__ONLY_OWNER, .epoch = 1};
}

void weft__source_hold_op(struct weft__op *op, bool held) {
    (held ? weft__source_hold : weft__source_release)(op->object);
}

static bool is_background(struct weft__op *op) {
    return weft__traits_of(weft__op_task(op)) & WEFT__BACKGROUND;
}

void weft__source_wake_first(struct weft__source *source, enum weft__direction direction,
                             struct weft__tasks *woken) {
    struct weft__link **waiters = &source->waiters[direction];
    struct weft__op *first = weft__waiters_claim(waiters);
    if (!first) return;
    weft__op_retry(first, woken);
    if (WEFT__LIKELY(!is_background(first))) return;
    /* It may be long in coming, so the other classes must not count on it to wake the next. */
    for (struct weft__link *at = *waiters; at; at = weft__list_next(*waiters, at)) {
        struct weft__op *op = weft__op_of(at);
        if (is_background(op) || !weft__task_claim(weft__op_task(op))) continue;
        weft__list_remove(waiters, at);
        weft__op_retry(op, woken);
        return;
    }
}

void weft__source_wake_all(struct weft__source *source, enum weft__direction direction,
                           struct weft__tasks *woken) {
    source->epoch++;
    for (struct weft__op *op; (op = weft__waiters_claim(&source->waiters[direction]));)
        weft__op_retry(op, woken);
}

void weft__source_notify(const struct weft__event *event, struct weft__tasks *woken) {
    struct weft__source *source = event->source;
    source->epoch++;
    if (source->on_event) {
        source->on_event(source, event, woken);
        return;
    }
    for (enum weft__direction direction = WEFT__IN; direction <= WEFT__OUT; direction++)
        if (event->ready[direction]) weft__source_wake_first(source, direction, woken);
}
