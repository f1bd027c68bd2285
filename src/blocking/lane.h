/* The pool's inside: jobs, and the lanes that run them. lane.c has the protocol. */
#ifndef WEFT_BLOCKING_LANE_H
#define WEFT_BLOCKING_LANE_H

#include "blocking/blocking.h"
#include "wait/latch.h"

enum weft__job_state {
    WEFT__JOB_QUEUED,
    WEFT__JOB_RUNNING,
    WEFT__JOB_FINISHED,
    WEFT__JOB_ABANDONED
};

struct weft__job {
    weft_fn *fn;
    void *arg;
    void (*discard)(void *arg); /* only for a job that may be abandoned, which is on the heap */
    struct weft__pool_thread **retained; /* unless NULL, it gets the job's thread, retained */
    weft_runtime *runtime;
    int result;
    struct weft__latch done;

    /* The lane's own. */
    struct weft__shard *shard;
    struct weft__link link;
    enum weft__job_state state;
};

/* Tasks only. Queues the job, whose `done` is set once it has run. Fails only if the lane has no
 * thread and cannot get one. */
int weft__lane_submit(enum weft__lane index, struct weft__job *job);

/* For a waiter that gives up. Returns the state in which that leaves the job: one that is still
 * queued is withdrawn, and a running one is abandoned if it has a `discard`. `done` is set later
 * only for one that is running or finished. */
enum weft__job_state weft__lane_give_up(struct weft__job *job);

#endif
