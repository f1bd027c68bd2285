/* A runtime's hubs: choosing the backend, which hub serves whom, and one-shot requests. */
#include "io/io.h"

#include "base/clock.h"
#include "base/valgrind.h"
#include "io/hub.h"
#include "wait/wait.h"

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

int weft__io_start(weft_runtime *runtime) {
    weft_backend wanted = runtime->config.backend;
    /* Valgrind does not see what a ring writes, and would take all that is read for undefined. */
    if (wanted == WEFT_BACKEND_AUTO && RUNNING_ON_VALGRIND) wanted = WEFT_BACKEND_EPOLL;
    weft_backend backend = WEFT_BACKEND_URING;
    struct weft__hub *hub = NULL;
    int error = 0;
    if (wanted != WEFT_BACKEND_EPOLL)
        error = weft__hub_open(&hub, &weft__uring_backend, runtime, NULL);
    if (wanted == WEFT_BACKEND_EPOLL || (wanted == WEFT_BACKEND_AUTO && error)) {
        backend = WEFT_BACKEND_EPOLL;
        error = weft__hub_open(&hub, &weft__epoll_backend, runtime, NULL);
    }
    if (error) {
        bool is_uring = backend == WEFT_BACKEND_URING;
        weft__log(WEFT_LOG_ERROR, "cannot set up %s: %s%s", is_uring ? "io_uring" : "epoll",
                  weft__error_text(error), is_uring || error == -EMFILE ? likely_cause(error) : "");
        return error;
    }
    /* A standing watch costs less than a request for each read, and any thread can serve it. */
    hub->workers_backend = wanted == WEFT_BACKEND_URING ? hub->backend : &weft__epoll_backend;
    runtime->config.backend = backend;
    runtime->poller = &hub->poller;
    return 0;
}

static struct weft__hub *next_hub(struct weft__hub *hub) {
    return weft__load(&hub->others, acquire); /* pairs with the change in give_hub */
}

void weft__io_free(weft_runtime *runtime) {
    for (struct weft__hub *hub = weft__hub_of(runtime->poller), *next; hub; hub = next) {
        next = next_hub(hub);
        weft__hub_close(hub);
    }
    runtime->poller = NULL;
}

bool weft__io_is_all_on_rings(weft_runtime *runtime) {
    return runtime->config.io == WEFT_IO_THREAD ||
           weft__hub_of(runtime->poller)->workers_backend == &weft__uring_backend;
}

struct weft__io_counts weft__io_counts(weft_runtime *runtime) {
    struct weft__io_counts counts = {0};
    for (struct weft__hub *hub = weft__hub_of(runtime->poller); hub; hub = next_hub(hub)) {
        counts.completed_by_io_thread += weft__peek(hub->owner ? &hub->rescued : &hub->completed);
        counts.completed += weft__peek(&hub->completed);
        counts.submitted += weft__peek(&hub->submitted);
    }
    return counts;
}

/* A worker that the host refuses a hub shares the I/O thread's, and asks again later. */
static WEFT__COLD struct weft__hub *give_hub(struct weft__worker *worker,
                                             struct weft__hub *shared) {
    int64_t refused_at = weft__peek(&shared->refused_at);
    if (refused_at && weft__clock() - refused_at < REFUSAL_HOLDS) return shared;
    struct weft__hub *hub;
    if (weft__hub_open(&hub, shared->workers_backend, worker->runtime, worker) != 0) {
        weft__poke(&shared->refused_at, weft__clock());
        return shared;
    }
    struct weft__hub *first = next_hub(shared);
    do weft__poke(&hub->others, first);
    while (!weft__cas(&shared->others, &first, hub));
    weft__store(&worker->poller, &hub->poller, release); /* pairs with the monitor and wakers */
    return hub;
}

struct weft__hub *weft__hub_for_watches(void) {
    struct weft__worker *worker = weft__this_worker();
    if (!worker) return NULL;
    weft_runtime *runtime = worker->runtime;
    struct weft__hub *shared = weft__hub_of(runtime->poller);
    if (weft__peek(&shared->diverted_until)) return shared;
    struct weft__poller *own = weft__peek(&worker->poller);
    if (WEFT__LIKELY(own)) return weft__hub_of(own);
    /* A virtual clock jumps once the worker has polled in vain, so it must see all sockets. */
    bool shares = runtime->config.io == WEFT_IO_THREAD && !runtime->config.virtual_time;
    if (shares || worker->index >= runtime->worker_count) return shared;
    return give_hub(worker, shared);
}

void weft__io_excuse_stall(bool excused) {
    struct weft__hub *hub = weft__own_hub();
    if (hub) weft__poke(&hub->is_excused, excused);
}

static int run_request(struct weft__hub *hub, const struct io_uring_sqe *sqe, const char *call) {
    const struct weft__op_type awaiting = WEFT__LATCH_OP(call);
    struct weft__request request = {.sqe = sqe};
    int index = weft__uring_queue(hub, &request, WEFT__REQUEST);
    if (index < 0) return WEFT__NOT_REQUESTED;
    int error = weft__wait_parked(&awaiting, &request.done, NULL);
    if (!error) return request.result;
    weft__uring_cancel(hub, (uint32_t)index, &request);
    weft__wait_shielded(&awaiting, &request.done, NULL);
    return request.result == -ECANCELED || request.result == -EINTR ? error : request.result;
}

int weft__io_request(const struct io_uring_sqe *sqe, const char *call) {
    weft_runtime *runtime = weft__task_worker(call)->runtime;
    if (runtime->config.backend != WEFT_BACKEND_URING) return WEFT__NOT_REQUESTED;
    int error = weft__wait_begin(call, WEFT__SYSTEM_CALL_COST);
    if (error) return error;
    bool stops_clock = runtime->config.virtual_time;
    if (stops_clock) weft__fetch_add(&runtime->outside_jobs, 1);
    int result = run_request(weft__hub_of(runtime->poller), sqe, call);
    if (stops_clock) weft__fetch_sub(&runtime->outside_jobs, 1);
    return result;
}
