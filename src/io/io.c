/* A runtime's hubs: choosing the backend, which hub serves whom, and one-shot requests. */
#include "io/io.h"

#include "base/clock.h"
#include "base/valgrind.h"
#include "io/polls.h"
#include "io/ring.h"
#include "io/threads.h"
#include "wait/wait.h"

/* A worker that the host refuses a hub uses the I/O thread's, and asks again after this. */
#define REFUSAL_HOLDS WEFT_SECONDS(1)

static const char *likely_cause(int error) {
    switch (error) {
    case -EPERM:
    case -EACCES:
        return " (a seccomp filter, as in Docker, or the sysctl kernel.io_uring_disabled)";
    case -ENOSYS:
    case -EINVAL:
        return " (a seccomp filter, or a kernel that lacks it or is older than 5.15)";
    case -ENOMEM:
        return " (the limit on locked memory, RLIMIT_MEMLOCK, counts rings)";
    case -EMFILE:
        return " (the limit on descriptors, RLIMIT_NOFILE)";
    default:
        return "";
    }
}

static int add_shared_ring(struct weft__hub *hub, weft_config *config) {
    bool is_required = config->backend == WEFT_BACKEND_URING;
    int error = weft__ring_attach_new(hub, is_required);
    if (error) return error;
    /* Before Linux 6.1 nobody could cover for a worker's ring. */
    if (!hub->ring->uring->buffer_ring && !config->virtual_time) config->io = WEFT_IO_THREAD;
    hub->files_on_ring = is_required || config->io == WEFT_IO_THREAD;
    return 0;
}

/* A virtual clock jumps once the worker has polled in vain, so the worker must see all that is
 * watched, and cannot make do with the I/O thread's hub. */
static int reserve_worker_hub(struct weft__hub *first) {
    int error = weft__hub_open(&first->reserved, first->runtime, first->runtime->workers[0]);
    return error ? error : weft__polls_open(first->reserved);
}

int weft__io_start(weft_runtime *runtime) {
    weft_config *config = &runtime->config;
    struct weft__hub *hub;
    int error = weft__hub_open(&hub, runtime, NULL);
    if (!error && config->virtual_time) {
        error = reserve_worker_hub(hub);
        if (error) weft__hub_close(hub);
    }
    if (error) {
        weft__log(WEFT_LOG_ERROR, "cannot set up epoll: %s%s", weft__error_text(error),
                  error == -EMFILE ? likely_cause(error) : "");
        return error;
    }
    /* Valgrind does not see what a ring writes, and would take all that is read for undefined. */
    if (config->backend == WEFT_BACKEND_AUTO && RUNNING_ON_VALGRIND)
        config->backend = WEFT_BACKEND_EPOLL;
    if (config->backend != WEFT_BACKEND_EPOLL) error = add_shared_ring(hub, config);
    if (error && config->backend == WEFT_BACKEND_URING) {
        weft__log(WEFT_LOG_ERROR, "cannot set up io_uring: %s%s", weft__error_text(error),
                  likely_cause(error));
        weft__hub_close(hub);
        return error;
    }
    config->backend = hub->ring ? WEFT_BACKEND_URING : WEFT_BACKEND_EPOLL;
    runtime->poller = &hub->poller;
    weft__io_threads_start(hub);
    return 0;
}

static struct weft__hub *next_hub(struct weft__hub *hub) {
    return weft__load(&hub->next_hub, acquire); /* pairs with weft__hub_list */
}

void weft__io_free(weft_runtime *runtime) {
    weft__io_threads_stop(weft__hub_of(runtime->poller)); /* if the start failed */
    for (struct weft__hub *hub = weft__hub_of(runtime->poller), *next; hub; hub = next) {
        next = next_hub(hub);
        weft__hub_close(hub);
    }
    runtime->poller = NULL;
}

bool weft__io_is_all_on_rings(weft_runtime *runtime) {
    return weft__hub_of(runtime->poller)->files_on_ring;
}

void weft__io_note_stop(weft_runtime *runtime) {
    if (runtime->config.virtual_time) return; /* its runs must not depend on the real clock */
    weft__cas(&weft__hub_of(runtime->poller)->stop_began, &(int64_t){0}, weft__clock());
}

int64_t weft__io_stopping_for(weft_runtime *runtime) {
    int64_t began = weft__load(&weft__hub_of(runtime->poller)->stop_began, seq_cst);
    return began ? weft__clock() - began : 0;
}

struct weft__io_counts weft__io_counts(weft_runtime *runtime) {
    struct weft__io_counts counts = {0};
    for (struct weft__hub *hub = weft__hub_of(runtime->poller); hub; hub = next_hub(hub)) {
        counts.completed_by_io_thread += weft__peek(hub->owner ? &hub->rescued : &hub->completed);
        counts.completed += weft__peek(&hub->completed);
        counts.submitted += weft__peek(&hub->slots.taken);
    }
    return counts;
}

/* If the host refuses it one, the hub's set serves all. */
static void try_to_add_own_ring(struct weft__hub *hub) {
    struct weft__uring *uring;
    if (hub->runtime->config.backend == WEFT_BACKEND_URING && weft__uring_of_thread(&uring) == 0)
        weft__ring_attach(hub, uring);
}

/* NULL if the host refuses. */
static WEFT__COLD struct weft__hub *open_worker_hub(struct weft__worker *worker) {
    struct weft__hub *first = weft__hub_of(weft__worker_runtime(worker)->poller);
    int64_t refused_at = weft__peek(&first->refused_at);
    if (refused_at && weft__clock() - refused_at < REFUSAL_HOLDS) return NULL;
    struct weft__hub *hub = first->reserved;
    if (hub) {
        first->reserved = NULL;
    } else if (weft__hub_open(&hub, first->runtime, worker) != 0) {
        weft__poke(&first->refused_at, weft__clock());
        return NULL;
    }
    try_to_add_own_ring(hub);
    weft__hub_list(first, hub);
    weft__worker_set_poller(worker, &hub->poller);
    return hub;
}

struct weft__hub *weft__hub_for_watches(void) {
    struct weft__worker *worker = weft__this_worker();
    if (!worker) return NULL;
    struct weft__poller *own = weft__worker_poller(worker);
    if (WEFT__LIKELY(own)) return weft__hub_of(own);
    weft_runtime *runtime = weft__worker_runtime(worker);
    bool shares = runtime->config.io == WEFT_IO_THREAD && !runtime->config.virtual_time;
    struct weft__hub *hub =
        !shares && weft__worker_is_fixed(worker) ? open_worker_hub(worker) : NULL;
    return hub ? hub : weft__io_hub_of(worker);
}

static int run_request(struct weft__hub *hub, const struct io_uring_sqe *sqe, const char *call) {
    const struct weft__op_type awaiting = WEFT__LATCH_OP(call);
    struct weft__request request = {.sqe = sqe};
    int index = weft__ring_start_request(hub, &request);
    if (index < 0) return WEFT__NOT_REQUESTED;
    int error = weft__wait_parked(&awaiting, &request.done, NULL);
    if (!error) return request.result;
    weft__ring_cancel_request(hub, (uint32_t)index, &request);
    weft__wait_shielded(&awaiting, &request.done, NULL);
    return request.result == -ECANCELED || request.result == -EINTR ? error : request.result;
}

int weft__io_request(const struct io_uring_sqe *sqe, const char *call) {
    weft_runtime *runtime = weft__worker_runtime(weft__task_worker(call));
    if (runtime->config.backend != WEFT_BACKEND_URING) return WEFT__NOT_REQUESTED;
    int error = weft__wait_begin(call, WEFT__SYSTEM_CALL_COST);
    if (error) return error;
    bool stops_clock = runtime->config.virtual_time;
    if (stops_clock) weft__fetch_add(&runtime->outside_jobs, 1);
    int result = run_request(weft__io_hub_of(weft__this_worker()), sqe, call);
    if (stops_clock) weft__fetch_sub(&runtime->outside_jobs, 1);
    return result;
}
