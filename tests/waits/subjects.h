/* Each kind of op, with the steps that let ops_test.c treat all of them alike. */
#ifndef WEFT_TESTS_SUBJECTS_H
#define WEFT_TESTS_SUBJECTS_H

#include <weft/weft.h>

/* What an op waits on. It starts as all zero, and each kind uses a few fields. */
struct props {
    weft_event event;
    weft_interval interval;
    weft_task *task;
    weft_queue *queue;
    weft_mutex mutex;
    weft_semaphore semaphore;
    weft_rwlock rwlock;
    weft_once once;
    weft_batch batch;
    weft_broadcast *broadcast;
    weft_subscriber *subscriber;
    weft_snapshot *snapshot;
    weft_limiter *limiter;
    weft_pool *pool;
    weft_future *future;
    weft_stream *stream, *accepted;
    weft_listener *listener;
    weft_udp *udp;
    weft_datagram datagram;
    weft_signals *signals;
    weft_process *process;
    int far_end; /* of `stream` or `udp` */
    int item;
    void *value;
};

struct subject {
    const char *name;
    int result;
    /* Makes an op that is not ready for five seconds at least. */
    weft_op (*set_up)(struct props *props);
    void (*make_ready)(struct props *props);
    /* If set, the waiter calls it once the op has taken effect. */
    void (*give_back)(struct props *props);
    /* If set, checks after `make_ready` that the op took effect or took nothing, and cleans up. */
    void (*tear_down)(struct props *props, bool took_effect);
};

/* Up to an entry with no name. */
extern const struct subject subjects[];

#endif
