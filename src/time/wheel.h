/* One worker's timers: a hierarchical wheel whose lowest level is one nanosecond wide, so that they
 * fire in exactly the order of their deadlines. Arming and disarming take constant time. */
#ifndef WEFT_TIME_WHEEL_H
#define WEFT_TIME_WHEEL_H

#include <weft/time.h>

#include "base/list.h"
#include "base/spin.h"

enum { WEFT__WHEEL_LEVELS = 11, WEFT__WHEEL_SLOTS = 64 };

/* Ends a task's wait at a time. */
struct WEFT__OVERLAY weft__timer {
    struct weft__link link;
    int64_t deadline;
    weft_task *task;
    _Atomic(struct weft__wheel *) wheel; /* NULL unless armed */
};

/* All zero is empty. */
struct weft__wheel {
    weft__spin lock;
    _Atomic size_t count;
    _Atomic int64_t soonest; /* no timer is due before it */
    int64_t base;            /* a timer's level is that of the highest digit where it differs */
    uint64_t occupied[WEFT__WHEEL_LEVELS];
    struct weft__wheel_slot {
        struct weft__link *timers;
        int64_t soonest; /* of all that it has held since it was empty */
    } slots[WEFT__WHEEL_LEVELS][WEFT__WHEEL_SLOTS];
};

/* Any thread, all of these. `now` is a time that has come. */
void weft__wheel_arm(struct weft__wheel *wheel, struct weft__timer *timer, int64_t now);
/* False if it has fired. Either way the wheel is done with it. */
bool weft__wheel_disarm(struct weft__timer *timer);
/* Calls `fire`, with the wheel locked, for timers that are due, up to some hundreds. */
void weft__wheel_expire(struct weft__wheel *wheel, int64_t now,
                        void (*fire)(struct weft__timer *timer, void *arg), void *arg);
/* When to call weft__wheel_expire next; WEFT_FOREVER if there is no timer. */
int64_t weft__wheel_next(struct weft__wheel *wheel);
/* Moves all timers. No two threads may move in opposite directions. */
void weft__wheel_move(struct weft__wheel *from, struct weft__wheel *to);

static inline bool weft__wheel_is_locked(struct weft__wheel *wheel) {
    return weft__peek(&wheel->lock) & WEFT__LOCKED;
}

/* A hint that takes no lock: no timer is due before this. */
static inline int64_t weft__wheel_soonest(struct weft__wheel *wheel) {
    return weft__peek(&wheel->count) ? weft__peek(&wheel->soonest) : WEFT_FOREVER;
}

static inline bool weft__wheel_may_be_due(struct weft__wheel *wheel, int64_t now) {
    return weft__wheel_soonest(wheel) <= now;
}

#endif
