#include "wait/users.h"

#include "wait/wait.h"

/* A record may outlive its close, and a call that comes late must not take itself for the last
 * again, so the count never rests at zero. */
static bool drop_is_last(struct weft__users *users) {
    enum { CLOSED = 1 << 30 };
    uint32_t count = weft__peek(&users->count);
    while (!weft__cas(&users->count, &count, count == 1 ? CLOSED : count - 1)) continue;
    return count == 1;
}

void weft__users_drop(struct weft__users *users) {
    if (drop_is_last(users)) weft__latch_set(users->closer);
}

void weft__users_drop_into(struct weft__users *users, struct weft__tasks *woken) {
    if (drop_is_last(users)) weft__latch_set_into(users->closer, woken);
}

void weft__users_await(struct weft__users *users, const char *call) {
    struct weft__op_type closing = WEFT__LATCH_OP(call);
    closing.may_wake = weft__may_always_wake; /* a user may be a poller, even another runtime's */
    if (!drop_is_last(users)) weft__wait_shielded(&closing, users->closer, NULL);
    users->closer = NULL;
}
