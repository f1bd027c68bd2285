/* A worker's thread, and the loop on its home stack. */
#include "sched/worker.h"

#include <sys/mman.h>
#include <unistd.h>
#include <weft/time.h>

#include "base/roots.h"
#include "base/system.h"
#include "context/crash.h"
#include "sched/run.h"
#include "sched/scheduler.h"
#include "sched/steal.h"
#include "sched/supply.h"
#include "sched/tick.h"

/* Where a virtual clock starts: the same in every run, and large enough to subtract from. */
#define VIRTUAL_EPOCH WEFT_SECONDS(1000000)

enum { CROWDED_TICKS = 3 };

extern _Thread_local struct weft__worker *weft__worker_of_thread;
__attribute__((used)) _Thread_local struct weft__worker *weft__worker_of_thread;

#ifdef WEFT__WORKER_BY_CALL
WEFT__NOINLINE struct weft__worker *weft__this_worker(void) {
    __asm__ volatile("");
    return weft__worker_of_thread;
}
#endif

/* For a task whose turn has begun already. `current` says why this takes the lock. */
static void make_current(struct weft__worker *worker, weft_task *task) {
    weft__biased_enter(&worker->deque.lock);
    weft__poke(&worker->current, task);
    weft__biased_exit(&worker->deque.lock);
}

/* Runs the current task. */
static void run(struct weft__worker *worker, weft_task *task, struct weft__stack *stack) {
    enum weft__place place;
    for (unsigned rounds = 0; (place = weft__place_of(task)) > WEFT__ON_STACK;)
        weft__backoff(&rounds);
    if (place != WEFT__ON_STACK && !stack) {
        weft__poke(&worker->current, &worker->home); /* it may starve, and go to another worker */
        if (!(stack = weft__find_stack(worker, task))) return;
        make_current(worker, task);
    }
    weft__run_from_home(worker, stack);
    if (!worker->stack) return;
    weft__depot_give(worker->stack->depot, worker->stack);
    worker->stack = NULL;
    weft__trace(worker, WEFT__TRACE_RUN, NULL);
}

static void run_pending(struct weft__worker *worker) {
    for (weft_task *task; (task = worker->pending);) {
        worker->pending = NULL;
        make_current(worker, task);
        run(worker, task, NULL);
    }
}

/* Runs tasks up to the next tick. False if there was none. */
static bool run_some(struct weft__worker *worker) {
    struct weft__stack *stack = NULL;
    weft_task *task = NULL;
    if (WEFT__UNLIKELY(weft__peek(&worker->runtime->has_starved))) {
        weft__poke(&worker->next_tick, 0); /* so that each freed stack goes to them */
        task = weft__feed_starved(worker, &stack);
    }
    if (task) {
        weft__biased_enter(&worker->deque.lock);
        weft__begin_turn(worker, task);
        weft__biased_exit(&worker->deque.lock);
    } else {
        stack = NULL;
        if (!(task = weft__tick_pick(worker))) return false;
    }
    if (worker->searching) weft__idle_end_search(worker, weft__deque_size(&worker->deque));
    run(worker, task, stack);
    run_pending(worker);
    return true;
}

static int64_t next_deadline(struct weft__worker *worker) {
    int64_t timer =
        weft__peek(&worker->wheel.count) ? weft__wheel_next(&worker->wheel) : WEFT_FOREVER;
    int64_t starved = weft__starved_deadline(worker->runtime);
    return WEFT__MIN(timer, starved);
}

static bool is_busy(struct weft__poller *poller) {
    return poller && poller->calls->is_busy(poller);
}

/* Every task waits. False if only something outside can change that. */
static bool pass_virtual_time(struct weft__worker *worker) {
    weft_runtime *runtime = worker->runtime;
    /* In this order: what stops being outstanding has woken its task by then. */
    if (weft__load(&runtime->outside_jobs, seq_cst)) return false;
    bool expects_io = is_busy(weft__peek(&worker->poller)) || is_busy(runtime->poller);
    if (weft__load(&runtime->idle.inbox_size, seq_cst)) return true;

    int64_t next = next_deadline(worker);
    if (next != WEFT_FOREVER) {
        worker->now = WEFT__MAX(worker->now, next);
        return true;
    }
    if (expects_io || !runtime->ends_on_deadlock) return false;
    return weft__scheduler_end_deadlock(runtime);
}

static void fall_silent(struct weft__worker *worker) {
    weft__biased_resign(&worker->deque.lock);
    weft__biased_resign(&worker->tenant->lock);
}

/* False when it is time to exit. */
static bool sleep_until_needed(struct weft__worker *worker, bool rest) {
    weft_runtime *runtime = worker->runtime;
    int64_t deadline = worker->pace.trim_at;
    if (!runtime->config.virtual_time) {
        int64_t next = next_deadline(worker);
        deadline = WEFT__MIN(deadline, next);
    } else if (pass_virtual_time(worker)) {
        return true;
    }
    if (deadline <= worker->pace.ended) return true;
    fall_silent(worker);
    weft__tally(&worker->counts.busy_time, worker->pace.ended - worker->pace.began);
    bool stays = weft__idle_sleep(worker, deadline, rest);
    weft__tick_restart(worker);
    return stays;
}

static bool await_work(struct weft__worker *worker) {
    enum weft__search search = weft__search(worker);
    if (search == WEFT__FOUND_WORK) return true;
    bool had_mail = worker->pace.had_mail;
    worker->pace.had_mail = false;
    if (had_mail && search == WEFT__FOUND_NOTHING && weft__idle_linger(worker)) return true;
    return sleep_until_needed(worker, search == WEFT__NOT_WORTH_IT);
}

static bool is_in_the_way(struct weft__worker *worker) {
    if (WEFT__LIKELY(worker->pace.crowded_ticks < CROWDED_TICKS)) return false;
    worker->pace.crowded_ticks = 0;
    return weft__retreat(worker);
}

/* A spare hands on all that it holds. False when its thread is to end. */
static bool step_aside(struct weft__worker *spare) {
    weft_runtime *runtime = spare->runtime;
    weft__poke(&spare->dismissed, false);
    if (weft__peek(&spare->pinned_count)) return true;

    struct weft__tasks tasks = {0};
    fall_silent(spare);
    weft__biased_enter(&spare->deque.lock);
    for (weft_task *task; (task = weft__deque_pop(&spare->deque, false));)
        weft__tasks_push(&tasks, task);
    weft__deque_shrink(&spare->deque);
    weft__biased_exit(&spare->deque.lock);
    if (tasks.count) weft__idle_inject(runtime, &tasks);

    struct weft__worker *heir = runtime->workers[spare->index % runtime->worker_count];
    weft__wheel_move(&spare->wheel, &heir->wheel);
    weft__give_caches_back(spare);
    weft__idle_mail(heir, NULL);
    bool stays = weft__idle_lie_dormant(spare);
    weft__tick_restart(spare);
    return stays;
}

static void work(struct weft__worker *worker) {
    weft__tick_restart(worker);
    for (bool stays = true; stays;) {
        weft__tick(worker);
        if (WEFT__UNLIKELY(weft__peek(&worker->dismissed)))
            stays = step_aside(worker);
        else if (is_in_the_way(worker))
            stays = sleep_until_needed(worker, true);
        else
            stays = run_some(worker) || await_work(worker);
    }
}

void weft__worker_run(struct weft__worker *worker) {
    weft__worker_of_thread = worker;
    weft__carrier_init(&worker->carrier);
    weft__poke(&worker->thread_id, gettid());
    clockid_t clock;
    if (pthread_getcpuclockid(pthread_self(), &clock) == 0) weft__poke(&worker->cpu_clock, clock);
    weft__stack_of_thread(&worker->home_stack);
    bool lends_signal_stack = weft__signal_stack_use(worker->signal_stack);
    sigset_t earlier_mask;
    pthread_sigmask(SIG_SETMASK, &worker->runtime->signal_mask, &earlier_mask);

    work(worker);

    struct weft__poller *poller = weft__peek(&worker->poller);
    if (poller) poller->calls->retire(poller);
    pthread_sigmask(SIG_SETMASK, &earlier_mask, NULL);
    if (lends_signal_stack) weft__signal_stack_stop_using();
    weft__worker_of_thread = NULL;
}

static void *worker_thread(void *arg) {
    struct weft__worker *worker = arg;
    bool spare = worker->index >= worker->runtime->worker_count;
    weft__thread_name(spare ? "weft-spare-%u" : "weft-%u", worker->index);
    weft__worker_run(worker);
    return NULL;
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
}

static void watch_process(void) {
    static const struct weft__crash_witness witness = {occupant, exception_escaped};
    weft__crash_watch(&witness);
    pthread_atfork(NULL, NULL, forget_worker);
}

struct weft__worker *weft__worker_new(weft_runtime *runtime, unsigned index) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_process);

    struct weft__worker *worker = weft__map(sizeof *worker, 1);
    if (!worker) return NULL;
    weft__root_add(worker, sizeof *worker);
    weft__deque_init(&worker->deque);
    worker->tenant = weft__tenant_take();
    worker->signal_stack = weft__signal_stack_new();
    if (!worker->tenant || !worker->signal_stack) {
        weft__worker_free(worker);
        return NULL;
    }
    worker->runtime = runtime;
    worker->index = worker->pin_cursor = index;
    worker->is_fixed = index < runtime->worker_count;
    worker->random = runtime->config.shuffle * 0x9e3779b97f4a7c15U + index;
    worker->now = runtime->config.virtual_time ? VIRTUAL_EPOCH : 0;
    worker->occupant = &worker->home;
    worker->home.deadline = WEFT_FOREVER;
    worker->home.stack = &worker->home_stack;
    weft__poke(&worker->current, &worker->home);
    worker->kept = 1;
    worker->pace.interval = 1;
    worker->pace.trim_at = WEFT_FOREVER;
    return worker;
}

int weft__worker_start(struct weft__worker *worker) {
    if (!weft__idle_call_up(worker)) return 0;
    weft__worker_join(worker);
    int error = weft__thread_start(&worker->thread, true, worker_thread, worker);
    worker->has_thread = !error;
    if (error) weft__idle_stand_down(worker);
    return error;
}

void weft__worker_join(struct weft__worker *worker) {
    if (worker->has_thread) pthread_join(worker->thread, NULL);
    worker->has_thread = false;
}

void weft__worker_free(struct weft__worker *worker) {
    weft__deque_destroy(&worker->deque);
    if (worker->tenant) weft__tenant_give_back(worker->tenant);
    weft__signal_stack_free(worker->signal_stack);
    weft__root_remove(worker, sizeof *worker);
    munmap(worker, sizeof *worker);
}
