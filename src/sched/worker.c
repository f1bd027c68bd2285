/* Making and freeing workers, and finding the calling thread's. */
#include "sched/worker.h"

#include <sys/mman.h>

#include "base/affinity.h"
#include "base/roots.h"
#include "base/system.h"
#include "context/crash.h"
#include "sched/scheduler.h"

/* Where a virtual clock starts: the same in every run, and large enough to subtract from. */
#define VIRTUAL_EPOCH WEFT_SECONDS(1000000)

extern _Thread_local struct weft__worker *weft__worker_of_thread;
__attribute__((used)) _Thread_local struct weft__worker *weft__worker_of_thread;

#ifdef WEFT__WORKER_BY_CALL
WEFT__NOINLINE struct weft__worker *weft__this_worker(void) {
    __asm__ volatile("");
    return weft__worker_of_thread;
}
#endif

void weft__worker_bind(struct weft__worker *worker) {
    weft__worker_of_thread = worker;
}

static const char *occupant(const struct weft__stack **stack) {
    struct weft__worker *worker = weft__this_worker();
    weft_task *task = worker ? worker->occupant : NULL;
    if (!task || task == &worker->home) return NULL;
    *stack = task->stack;
    return weft_task_name(task);
}

static void exception_escaped(void) {
    weft__log(WEFT_LOG_FATAL, "an exception escaped from %s", weft__task_label(weft_self()).text);
}

/* The child of a fork has none of the runtime's other threads. Its one thread is a plain one. */
static void forget_worker(void) {
    weft__worker_of_thread = NULL;
    weft__unpin_thread();
}

static void watch_process(void) {
    static const struct weft__crash_witness witness = {occupant, exception_escaped};
    weft__crash_watch(&witness);
    pthread_atfork(NULL, NULL, forget_worker);
}

struct weft__worker *weft__worker_new(weft_runtime *runtime, unsigned index, enum weft__role role) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_process);

    struct weft__worker *worker = weft__map(sizeof *worker, 1);
    if (!worker) return NULL;
    weft__root_add(worker, sizeof *worker);
    weft__run_queue_init(&worker->queue, index);
    worker->tenant = weft__tenant_take();
    worker->signal_stack = weft__signal_stack_new();
    if (!worker->tenant || !worker->signal_stack) {
        weft__worker_free(worker);
        return NULL;
    }
    worker->runtime = runtime;
    worker->stack_entry = runtime->upcalls->stack_entry;
    worker->index = worker->cursor = index;
    worker->role = role;
    worker->crew = role == WEFT__BACKGROUND_THREAD ? &runtime->background : &runtime->foreground;
    weft__poke(&worker->refused, runtime->has_helpers ? WEFT__BACKGROUND : 0);
    /* With nobody to hear an offer, one stands for ever. */
    weft__poke(&worker->remote.offered, !runtime->has_helpers);
    worker->random = runtime->config.shuffle * 0x9e3779b97f4a7c15U + index;
    worker->now = runtime->config.virtual_time ? VIRTUAL_EPOCH : 0;
    worker->occupant = &worker->home;
    worker->home.deadline = WEFT_FOREVER;
    worker->home.stack = &worker->home_stack;
    weft__poke(&worker->current, &worker->home);
    worker->trim.at = WEFT_FOREVER;
    return worker;
}

void weft__worker_free(struct weft__worker *worker) {
    if (worker->tenant) weft__tenant_give_back(worker->tenant);
    weft__signal_stack_free(worker->signal_stack);
    weft__root_remove(worker, sizeof *worker);
    munmap(worker, sizeof *worker);
}
