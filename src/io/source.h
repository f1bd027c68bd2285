/* A descriptor that tasks wait on. Embed one in the object that owns the descriptor. It belongs to
 * no runtime, and any number of tasks may wait on it in either direction. source_wait.c has
 * the protocol.
 *
 *     static int receive(struct weft__source *source, void *packet) { ...recv()... or -EAGAIN }
 *     static const struct weft__source_op receiving = WEFT__SOURCE_OP("weft_x", WEFT__IN, receive);
 *
 *     weft__source_wait(&receiving, &x->source, packet);     the blocking call
 *     weft__op_new(&receiving.type, &x->source, packet);     the same as a weft_op */
#ifndef WEFT_IO_SOURCE_H
#define WEFT_IO_SOURCE_H

#include "sched/class.h"
#include "wait/users.h"

struct weft__hub;
struct weft__event;

enum weft__direction { WEFT__IN, WEFT__OUT };
#define WEFT__BIT(direction) (1U << (direction))

/* What a ring is doing for a source. */
enum { WEFT__NO_REQUEST, WEFT__POLLING, WEFT__RECEIVING };

struct weft__source {
    weft__spin lock; /* guards all but the count of `users` */
    int fd;
    uint32_t epoch; /* counts the times that waiters were told to try again */
    uint32_t set_slot, ring_slot;
    uint8_t set_directions; /* a bit for each that the set watches */
    uint8_t ring_request;   /* on the ring */
    uint8_t remote_waits;   /* waits in a row on other workers than the one that watches it */
    /* A TCP connection that weft made or accepted, and whose descriptor it never gave out. Only
     * such a one goes on a ring, since only its close can use shutdown(2) without harm to others.
     */
    bool is_private : 1;
    bool is_cancelling : 1;     /* Its request was cancelled, and a last event is to come. */
    bool is_leaving : 1;        /* It leaves the ring with that event. */
    bool must_retry : 1;        /* the attempt under way is to be made again, with no wait */
    struct weft__hub *set_hub;  /* whose set it is in, or NULL */
    struct weft__hub *ring_hub; /* whose ring watches its input, or NULL */
    struct weft__link *waiters[2];
    struct weft__users users; /* the owner, waits under way, watches and events */
    /* Unless NULL, it is told of each event in place of the waiters, with the lock held. */
    void (*on_event)(struct weft__source *source, const struct weft__event *event,
                     struct weft__tasks *woken);
};

/* Any thread. It makes no system call and cannot fail. */
void weft__source_init(struct weft__source *source, int fd);

/* Any thread. Fails pending waits with -EBADF, and returns when nothing uses the source or its
 * descriptor's number: the caller then frees the one and closes the other. A ring may hold a
 * private connection's socket until its owner's next poll. Nothing cuts that wait short. */
void weft__source_close(struct weft__source *source);

/* A wait that makes a non-blocking attempt until that gives anything but -EAGAIN, which is then its
 * result. Otherwise it ends with -EBADF, or with the host's refusal to watch the descriptor. The
 * attempt runs in the waiting task with the source locked, so attempts never overlap. */
struct weft__source_op {
    struct weft__op_type type;
    enum weft__direction direction;
    int (*attempt)(struct weft__source *source, void *data);
};

bool weft__source_try(struct weft__op *op);
bool weft__source_try_last(struct weft__op *op);
bool weft__source_enlist(struct weft__op *op);
void weft__source_withdraw(struct weft__op *op);

void weft__source_hold_op(struct weft__op *op, bool held);

#define WEFT__SOURCE_OP(name, direction, attempt)                                                  \
    WEFT__SOURCE_OP_WITH(weft__source_try, weft__source_try_last, weft__may_always_wake, name,     \
                         direction, attempt)
#define WEFT__SOURCE_OP_WITH(try, last, wakes, name, direction, attempt)                           \
    {                                                                                              \
        {.call = (name),                                                                           \
         .try_now = (try),                                                                         \
         .enlist = weft__source_enlist,                                                            \
         .withdraw = weft__source_withdraw,                                                        \
         .hold = weft__source_hold_op,                                                             \
         .try_last = (last),                                                                       \
         .may_wake = (wakes)},                                                                     \
            direction, attempt                                                                     \
    }

/* Attempts that give 0 once poll(2) finds the descriptor ready, failed or hung up. */
int weft__source_is_readable(struct weft__source *source, void *unused);
int weft__source_is_writable(struct weft__source *source, void *unused);

/* Tasks only. A whole wait: the op's result, -ECANCELED or -ETIMEDOUT. */
int weft__source_wait(const struct weft__source_op *op, struct weft__source *source, void *data);

/* Keep weft__source_close from returning, for a call that spans several waits. */
WEFT__INLINE void weft__source_hold(struct weft__source *source) {
    weft__users_add(&source->users);
}

WEFT__INLINE void weft__source_release(struct weft__source *source) {
    weft__users_drop(&source->users);
}

/* Needs the lock. */
WEFT__INLINE bool weft__source_is_closing(const struct weft__source *source) {
    return source->users.closer;
}

WEFT__INLINE bool weft__source_try_lock(struct weft__source *source) {
    return weft__spin_try_lock(&source->lock);
}

WEFT__INLINE void weft__source_lock(struct weft__source *source) {
    weft__spin_lock(&source->lock);
}

/* Marks in the lock's word; contention.c has the protocol. */
enum { WEFT__HELD_LONG = 1 << 1, WEFT__CONTENDED = 1 << 2 };

/* The holder, before a system call or a layer's: other tasks had better park than spin. But only
 * one that spins has the workers make way for a background thread. */
WEFT__INLINE void weft__source_hold_lock_long(struct weft__source *source) {
    if (!(weft__peek(&source->lock) & WEFT__HELD_LONG) && !weft__on_background_thread())
        weft__poke(&source->lock, WEFT__LOCKED | WEFT__HELD_LONG);
}

/* Tasks only, with a hold on the source. Neither a cancel nor the deadline ends it. */
void weft__source_lock_or_park(struct weft__source *source, const char *call);
void weft__source_unlock_marked(struct weft__source *source);

WEFT__INLINE void weft__source_unlock(struct weft__source *source) {
    if (weft__peek(&source->lock) & WEFT__HELD_LONG)
        weft__source_unlock_marked(source);
    else
        weft__spin_unlock_as(&source->lock, 0);
}

/* The rest is for an owner with its own `try_now` and `on_event`, and needs the lock. */

WEFT__INLINE const struct weft__source_op *weft__source_op_of(const struct weft__op *op) {
    return WEFT__CONTAINER_OF(op->type, const struct weft__source_op, type);
}

/* After an attempt that failed: the epoch in which to wait. */
WEFT__INLINE uint32_t weft__source_note_epoch(struct weft__source *source) {
    if (WEFT__LIKELY(!source->must_retry)) return source->epoch;
    source->must_retry = false;
    return source->epoch - 1; /* a stale one makes `enlist` refuse, so the attempt is repeated */
}

/* The end of a `try_now` whose attempt gave `result`. */
WEFT__INLINE bool weft__source_tried(struct weft__op *op, int result) {
    op->result = result == -EAGAIN ? (int)weft__source_note_epoch(op->object) : result;
    return result != -EAGAIN;
}

/* Tells the source's `on_event`, or else the first that waits in each ready direction. */
void weft__source_notify(const struct weft__event *event, struct weft__tasks *woken);

/* Makes the first that waits in `direction` try again. */
void weft__source_wake_first(struct weft__source *source, enum weft__direction direction,
                             struct weft__tasks *woken);

/* Makes all that wait in `direction`, or are about to, try again. */
void weft__source_wake_all(struct weft__source *source, enum weft__direction direction,
                           struct weft__tasks *woken);

#endif
