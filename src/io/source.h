/* A descriptor that tasks wait on. Embed one in the object that owns the descriptor. It belongs to
 * no runtime, and any number of tasks may wait on it in either direction. source.c has the
 * protocol.
 *
 *     static int receive(struct weft__source *source, void *packet) { ...recv()... or -EAGAIN }
 *     static const struct weft__source_op receiving = WEFT__SOURCE_OP("weft_x", WEFT__IN, receive);
 *
 *     weft__source_wait(&receiving, &x->source, packet);     the blocking call
 *     weft__op_new(&receiving.type, &x->source, packet);     the same as a weft_op */
#ifndef WEFT_IO_SOURCE_H
#define WEFT_IO_SOURCE_H

#include "sched/latch.h"

struct weft__hub;
struct weft__event;

enum weft__direction { WEFT__IN, WEFT__OUT };

struct weft__source {
    weft__spin lock; /* guards all but `users` */
    int fd;
    _Atomic uint32_t users; /* the owner, waits under way, and watches */
    bool closed;
    uint8_t readiness[2];
    bool receiving; /* the watch for input will bring bytes */
    uint32_t slots[2];
    struct weft__hub *hubs[2]; /* where each direction is watched, or NULL */
    struct weft__link *waiters[2];
    struct weft__latch *closer;
    /* Unless NULL, it is told of each event in place of the waiters, with the lock held. */
    void (*on_event)(struct weft__source *source, const struct weft__event *event,
                     struct weft__tasks *woken);
};

/* Any thread. It makes no system call and cannot fail. */
void weft__source_init(struct weft__source *source, int fd);

/* Any thread. Fails pending waits with -EBADF, and returns when no task and no ring uses the source
 * or its descriptor: the caller then closes the one and frees the other. Only if some do, it waits,
 * and nothing cuts that short. */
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
bool weft__source_enlist(struct weft__op *op);
void weft__source_withdraw(struct weft__op *op);

#define WEFT__SOURCE_OP(name, direction, attempt)                                                  \
    {                                                                                              \
        {.call = (name),                                                                           \
         .try_now = weft__source_try,                                                              \
         .enlist = weft__source_enlist,                                                            \
         .withdraw = weft__source_withdraw},                                                       \
            direction, attempt                                                                     \
    }

/* Attempts that give 0 once poll(2) finds the descriptor ready, failed or hung up. */
int weft__source_is_readable(struct weft__source *source, void *unused);
int weft__source_is_writable(struct weft__source *source, void *unused);

/* Tasks only. A whole wait: the op's result, -ECANCELED or -ETIMEDOUT. */
int weft__source_wait(const struct weft__source_op *op, struct weft__source *source, void *data);

/* Keep weft__source_close from returning, for a call that spans several waits. */
void weft__source_hold(struct weft__source *source);
void weft__source_release(struct weft__source *source);

#endif
