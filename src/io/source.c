/* A source's start, and waking its waiters. */
#include "io/source.h"

#include "io/event.h"

void weft__source_init(struct weft__source *source, int fd) {
    *source = (struct weft__source){.fd = fd, .users = WEFT__ONLY_OWNER, .epoch = 1};
}

void weft__source_hold_op(struct weft__op *op, bool held) {
    (held ? weft__source_hold : weft__source_release)(op->object);
}

void weft__source_wake_first(struct weft__source *source, enum weft__direction direction,
                             struct weft__tasks *woken) {
    struct weft__op *op = weft__waiters_claim(&source->waiters[direction]);
    if (op) weft__op_retry(op, woken);
}

void weft__source_wake_all(struct weft__source *source, enum weft__direction direction,
                           struct weft__tasks *woken) {
    source->epoch++;
    while (source->waiters[direction]) weft__source_wake_first(source, direction, woken);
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
