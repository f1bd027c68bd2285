#include <weft/event.h>

#include "wait/latch.h"
#include "wait/wait.h"

_Static_assert(sizeof(struct weft__latch) <= sizeof(weft_event), "weft_event holds a latch");

static const struct weft__op_type event_op = WEFT__LATCH_OP("weft_event_wait");

int weft_event_wait(weft_event *event) {
    return weft__wait(&event_op, event, NULL);
}

void weft_event_set(weft_event *event) {
    weft__latch_set((struct weft__latch *)event);
}

void weft_event_clear(weft_event *event) {
    weft__latch_clear((struct weft__latch *)event);
}

bool weft_event_is_set(const weft_event *event) {
    return weft__latch_is_set((const struct weft__latch *)event);
}

weft_op weft_op_event(weft_event *event) {
    return weft__op_new(&event_op, event, NULL);
}
