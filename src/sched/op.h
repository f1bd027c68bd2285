/* One wait, as a primitive sees it. wait/steps.h has the protocol that drives these steps. */
#ifndef WEFT_SCHED_OP_H
#define WEFT_SCHED_OP_H

#include <weft/common.h>

#include "base/list.h"
#include "base/spin.h"

struct weft__op;

struct weft__op_type {
    const char *call; /* the public call that waits so, for messages and dumps */

    /* Takes effect if that needs no wait: sets `result` and returns true. An op that was woken with
     * weft__op_retry is always tried next, still in that state. */
    bool (*try_now)(struct weft__op *op);

    /* Takes the primitive's lock, with an atomic step or else a fence. If the op could take effect
     * now, returns false and changes nothing. Else calls weft__waiters_add and returns true. */
    bool (*enlist)(struct weft__op *op);

    /* Undoes `enlist`, starting with weft__waiters_leave. Until that returns true, the primitive
     * may have been freed: take addresses inside it, but read nothing. */
    void (*withdraw)(struct weft__op *op);

    /* Only for an op that waits for the clock, which has no `enlist` or `withdraw`: the time at
     * which it is ready. Asked once per wait; `try_now` is called once that time has come. */
    int64_t (*due)(struct weft__op *op);

    /* Only for a primitive that may be freed while it is waited on: weft_select and weft_then call
     * it with true before they can yield, and with false when they are done with the op. The
     * first may choose the `object`. */
    void (*hold)(struct weft__op *op, bool held);

    /* Only for a primitive that may be freed once it has woken its waiters, though a wait may come
     * back to it: one that has other ops, or one that is retried in vain. Such a wait calls this
     * with true while the primitive is surely alive, and with false at its end. Unlike `hold`, it
     * costs nothing if the wait never parks. */
    void (*retain)(struct weft__op *op, bool retained);

    /* Only for an op that a poller wakes, whose news may be late: `try_now` for a wait that has
     * parked and that the clock is about to end. It sees all that the kernel had before the call.
     */
    bool (*try_last)(struct weft__op *op);

    /* Only for an op that the kernel or a thread of the library's may wake, with no task's doing:
     * whether that could still happen, or has. The worker asks it of a parked task under virtual
     * time, before it reports a deadlock. */
    bool (*may_wake)(struct weft__op *op);

    /* It takes a lock, so a background task waits for it as a normal one: see class.h. */
    bool locks;
    /* It waits for tasks to end, so its task stays a part of the recursion: see forest.h. */
    bool joins;
};

enum weft__op_state {
    WEFT__OP_IDLE,    /* in no list */
    WEFT__OP_LISTED,  /* in its primitive's list */
    WEFT__OP_LEAVING, /* listed, and its task is reaching for the primitive's lock */
    WEFT__OP_RETRY,   /* woken to try again */
    WEFT__OP_DONE     /* its waker made it take effect */
};

/* The real layout of weft_op. The four bytes after `result` are padding there, which a copy may
 * drop, so each wait sets them. */
struct WEFT__OVERLAY weft__op {
    int result;
    _Atomic uint8_t state;
    bool embedded; /* it lies inside its task's record, and `task` is not valid */
    bool retried;  /* it was woken in vain during this wait, and goes back to the front */
    bool scoped;   /* embedded, and the wait's deadline and shield are in the task's extras */
    const struct weft__op_type *type;
    void *object; /* the primitive */
    union {
        void *data;
        int64_t number;
    };
    union {
        struct weft__link link;
        int64_t due;
    };
    weft_task *task;
};

_Static_assert(sizeof(struct weft__op) <= sizeof(weft_op), "weft_op holds a weft__op");

/* A flag to wait for; see wait/latch.h. All zero is clear. Whoever sees it set may free it. */
struct WEFT__OVERLAY weft__latch {
    weft__spin word;
    struct weft__link *waiters;
};

/* The `data` of an op that is to have this `number`. */
WEFT__INLINE void *weft__number_as_data(int64_t number) {
    return (struct weft__op){.number = number}.data;
}

/* For the public weft_op_* calls. */
WEFT__INLINE weft_op weft__op_new(const struct weft__op_type *type, void *object, void *data) {
    weft_op public = {0};
    struct weft__op *op = (struct weft__op *)&public;
    op->type = type;
    op->object = object;
    op->data = data;
    return public;
}

WEFT__INLINE struct weft__op *weft__op_of(struct weft__link *link) {
    return WEFT__CONTAINER_OF(link, struct weft__op, link);
}

#endif
