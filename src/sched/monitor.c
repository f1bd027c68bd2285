/* The I/O thread. It serves the runtime's own poller and, while any worker is awake, looks at all
 * of them on a tick. A worker that has not switched since the last tick is stuck: this thread fires
 * its timers and reaps its ring, and has other workers take its ready tasks. For each one that is
 * stuck asleep in the kernel, a spare thread stands in. */
#include "sched/monitor.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <weft/time.h>

#include "base/clock.h"
#include "base/system.h"
#include "sched/scheduler.h"

#define TICK WEFT_MS(1)
/* With one worker and no spare there is nobody to hand work to; only stalls are watched for. */
#define LONE_TICK WEFT_MS(10)
#define STALL WEFT_MS(100)
#define TIME_SLICE WEFT_US(100)

enum { SPARE_PATIENCE = 10 /* ticks for which a spare is not needed before it is dismissed */ };

struct monitor {
    weft_runtime *runtime;
    int64_t now;
    unsigned surplus_ticks;
    bool warned;
};

/* What one tick has seen. */
struct census {
    unsigned stuck_with_work;
    unsigned blocked; /* stuck, asleep in the kernel */
    unsigned spares;  /* on duty */
    size_t waiting;   /* ready tasks behind blocked workers */
    bool active;
};

/* A short slice lets this thread preempt busy workers on time. Older kernels ignore it. */
static void ask_for_short_slice(void) {
    enum { RESET_ON_FORK = 1 };
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime, deadline, period;
    } attributes = {0};
    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0 ||
        attributes.policy != SCHED_OTHER)
        return;
    attributes.flags = RESET_ON_FORK;
    attributes.runtime = TIME_SLICE;
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}

/* Updates `watch.asleep`. True if the thread has been asleep for the whole of the last tick. */
static bool check_asleep(struct weft__worker *worker) {
    struct weft__watch *watch = &worker->watch;
    int64_t cpu_time = weft__clock_of(weft__peek(&worker->cpu_clock));
    int64_t used = watch->cpu_time ? cpu_time - watch->cpu_time : -1;
    watch->cpu_time = cpu_time;
    if (watch->asleep && used == 0) return true;
    bool was_asleep = watch->asleep;
    watch->asleep = used < TICK / 2 && weft__thread_is_asleep(weft__peek(&worker->thread_id));
    return was_asleep && watch->asleep;
}

/* A thread that the host has kept off its cores, as under a CPU quota, is not its task's fault. */
static bool is_stalled(struct monitor *monitor, struct weft__worker *worker) {
    struct weft__watch *watch = &worker->watch;
    bool is_long = monitor->now - watch->since >= STALL;
    if (watch->first_cpu_time && !is_long) return false;
    int64_t cpu_time = weft__clock_of(weft__peek(&worker->cpu_clock));
    if (!watch->first_cpu_time) watch->first_cpu_time = cpu_time;
    return is_long && (cpu_time - watch->first_cpu_time >= STALL / 4 ||
                       weft__thread_is_asleep(weft__peek(&worker->thread_id)));
}

static void report_stall(struct monitor *monitor, struct weft__worker *worker, weft_task *task) {
    weft_runtime *runtime = monitor->runtime;
    struct weft__watch *watch = &worker->watch;
    /* The task may have ended by now, but no trim unmaps its record while this is held. */
    if (pthread_mutex_trylock(&runtime->heap.lock) != 0) return;
    watch->reported = true;
    bool retained = weft__peek(&worker->current) == task && weft__task_try_retain(task);
    pthread_mutex_unlock(&runtime->heap.lock);
    if (!retained) return;
    if (weft__peek(&worker->switches) == watch->switches) {
        weft__tally(&worker->stalls, 1);
        if (runtime->observer.stall)
            runtime->observer.stall(worker, task, monitor->now - watch->since);
    }
    weft_task_release(task);
}

static void cover_for(struct monitor *monitor, struct weft__worker *worker, struct census *census) {
    weft_runtime *runtime = monitor->runtime;
    weft_task *task = weft__peek(&worker->current);
    bool in_task = task != &worker->home;
    if (in_task && !worker->watch.reported && is_stalled(monitor, worker))
        report_stall(monitor, worker, task);
    if (runtime->config.virtual_time) return;

    /* The task's next wait yields, and the worker reads the clock. */
    if (in_task) weft__poke(&worker->budget, 0);
    bool alone = runtime->worker_count == 1 && !runtime->most_spares;
    bool long_asleep = in_task && !alone && check_asleep(worker);
    struct weft__poller *poller = weft__load(&worker->poller, acquire); /* see `poller` */
    if (poller && in_task) poller->calls->rescue(poller);
    if (alone) return;

    struct weft__tasks due = {0};
    while (weft__wheel_may_be_due(&worker->wheel, monitor->now))
        weft__wheel_expire(&worker->wheel, monitor->now, &due);
    weft__wake_all(&due);
    if (long_asleep) { /* not just for a moment, as on a lock in a page fault */
        census->blocked++;
        census->waiting += weft__deque_size(&worker->deque);
    }
}

static void inspect(struct monitor *monitor, struct weft__worker *worker, struct census *census) {
    enum weft__duty duty = weft__peek(&worker->duty);
    uint64_t switches = weft__peek(&worker->switches);
    bool moved = switches != worker->watch.switches;
    bool stuck = duty == WEFT__AWAKE && !moved;
    census->active |= moved || duty == WEFT__AWAKE;
    census->spares += worker->index >= monitor->runtime->worker_count && duty >= WEFT__AWAKE &&
                      !weft__peek(&worker->pinned_count);
    /* It counts switches to its next tick, which takes too long if its tasks have turned slow. */
    if (duty == WEFT__AWAKE && !monitor->runtime->config.virtual_time)
        weft__poke(&worker->next_tick, 0);
    if (stuck)
        cover_for(monitor, worker, census);
    else
        worker->watch = (struct weft__watch){.switches = switches, .since = monitor->now};

    bool with_work = stuck && weft__deque_size(&worker->deque);
    if (weft__peek(&worker->stuck) != with_work) weft__poke(&worker->stuck, with_work);
    census->stuck_with_work += with_work;
}

static struct weft__worker *find_free_spare(weft_runtime *runtime) {
    unsigned count = weft__slot_count(runtime);
    for (unsigned i = runtime->worker_count; i < count; i++)
        if (weft__peek(&runtime->workers[i]->duty) < WEFT__AWAKE) return runtime->workers[i];
    if (count == runtime->worker_count + runtime->most_spares) return NULL;
    struct weft__worker *spare = weft__worker_new(runtime, count);
    if (!spare) return NULL;
    weft__spin_lock(&runtime->roster);
    weft__poke(&spare->tracer, weft__peek(&runtime->workers[0]->tracer));
    runtime->workers[count] = spare;
    weft__store(&runtime->slot_count, count + 1, release); /* pairs with weft__slot_count */
    weft__spin_unlock(&runtime->roster);
    return spare;
}

static void call_up_spares(struct monitor *monitor, size_t count) {
    for (; count; count--) {
        struct weft__worker *spare = find_free_spare(monitor->runtime);
        if (spare) weft__poke(&spare->dismissed, false);
        if (spare && weft__worker_start(spare) == 0) continue;
        if (!monitor->warned)
            weft__log(WEFT_LOG_WARNING,
                      "tasks are blocking the workers, and no further spare thread can start (the "
                      "cap is %d); move blocking calls to weft_blocking",
                      WEFT__MOST_SPARES);
        monitor->warned = true;
        return;
    }
}

static void dismiss_spares(weft_runtime *runtime, unsigned count) {
    for (unsigned i = weft__slot_count(runtime); count && i-- > runtime->worker_count;) {
        struct weft__worker *spare = runtime->workers[i];
        if (weft__peek(&spare->duty) < WEFT__AWAKE || spare->watch.asleep ||
            weft__peek(&spare->pinned_count))
            continue;
        weft__poke(&spare->dismissed, true);
        weft__idle_mail(spare, NULL);
        count--;
    }
}

static void staff(struct monitor *monitor, struct census *census) {
    weft_runtime *runtime = monitor->runtime;
    size_t waiting = census->waiting + weft__peek(&runtime->idle.inbox_size);
    unsigned on_duty = runtime->worker_count + census->spares;
    bool none_sleeps = weft__peek(&runtime->idle.awake) >= on_duty;
    if (census->blocked > census->spares && waiting && none_sleeps) {
        /* Where many have blocked, the waiting tasks are likely to block too. */
        size_t wanted = WEFT__MAX(census->blocked - census->spares, census->blocked / 2);
        call_up_spares(monitor, WEFT__MIN(wanted, waiting));
    }
    if (census->spares <= census->blocked) {
        monitor->surplus_ticks = 0;
        return;
    }
    census->active = true;
    if (++monitor->surplus_ticks < SPARE_PATIENCE) return;
    monitor->surplus_ticks = 0;
    dismiss_spares(runtime, census->spares - census->blocked);
}

/* Whether anything has happened since the last tick. */
static bool tick(struct monitor *monitor) {
    weft_runtime *runtime = monitor->runtime;
    struct census census = {0};
    for (unsigned i = 0; i < weft__slot_count(runtime); i++)
        inspect(monitor, runtime->workers[i], &census);
    if (weft__peek(&runtime->stuck_count) != census.stuck_with_work)
        weft__poke(&runtime->stuck_count, census.stuck_with_work);
    if (census.stuck_with_work) weft__idle_rouse(runtime);
    if (runtime->most_spares) staff(monitor, &census);
    return census.active;
}

void *weft__monitor_thread(void *arg) {
    weft_runtime *runtime = arg;
    struct weft__poller *poller = runtime->poller;
    struct monitor monitor = {.runtime = runtime};
    int64_t period = runtime->worker_count > 1 || runtime->most_spares ? TICK : LONE_TICK;
    weft__thread_name("weft-io");
    ask_for_short_slice();

    bool asleep = false;
    int64_t next_tick = weft__clock() + period;
    while (!weft__load(&runtime->monitor_exits, seq_cst)) {
        int64_t timeout = asleep ? WEFT_FOREVER : next_tick - weft__clock();
        if (timeout > 0) poller->calls->wait(poller, timeout);
        poller->calls->poll(poller, SIZE_MAX);
        monitor.now = weft__clock();
        if (!asleep && monitor.now < next_tick) continue;
        asleep = !tick(&monitor) && weft__idle_monitor_may_sleep(runtime);
        next_tick = weft__clock() + period;
    }
    for (unsigned i = runtime->worker_count; i < weft__slot_count(runtime); i++)
        weft__worker_join(runtime->workers[i]);
    poller->calls->retire(poller);
    return NULL;
}
