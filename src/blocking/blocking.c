/* A lane is a queue of jobs and the threads that serve it, all under the lane's lock.
 *
 * Growth. A thread is "coming" if it will look at the queue unasked: it is starting, has been
 * woken, or lingers after a job. Whoever adds or takes a job calls up more, but only a few come at
 * once. So a burst of short jobs is served by few threads, while jobs that block get a thread each.
 *
 * A job's end. The lock decides between the thread and a waiter that gives up: a queued job is
 * withdrawn, a running one is awaited or abandoned, and a finished one is collected. An abandoned
 * job is its thread's to free, and that thread touches the runtime no more. Every other thread is
 * joined before the runtime goes, and the last user of the pool frees it. */
#include "blocking/blocking.h"

#include <stdlib.h>
#include <weft/time.h>

#include "base/clock.h"
#include "base/cores.h"
#include "base/system.h"
#include "sched/scheduler.h"
#include "wait/wait.h"

enum { MOST_COMING = 4, MOST_INTERNAL_THREADS = 64 };

/* Long enough for a task that makes one call after another to come back, which saves a wake. */
#define LINGER_TIME WEFT_US(50)
/* After a longer job a wake matters little, and the core is better left to others. */
#define SHORT_JOB WEFT_US(100)
#define IDLE_TIME WEFT_SECONDS(1)

static const struct weft__lane_counts empty_lanes[WEFT__LANE_COUNT] = {
    [WEFT__LANE_USER] = {.name = "user", .most_threads = WEFT_BLOCKING_THREADS},
    [WEFT__LANE_FILES] = {.name = "files", .most_threads = MOST_INTERNAL_THREADS},
    [WEFT__LANE_NAMES] = {.name = "names", .most_threads = MOST_INTERNAL_THREADS}};

enum job_state { QUEUED, RUNNING, FINISHED, ABANDONED };

struct job {
    weft_fn *fn;
    void *arg;
    void (*discard)(void *arg); /* only for a job that may be abandoned, which is on the heap */
    weft_runtime *runtime;
    struct weft__link link;
    enum job_state state;
    int result;
    struct weft__latch done;
};

struct thread {
    struct lane *lane;
    pthread_t id;
    struct weft__link link;      /* in `threads` */
    struct weft__link idle_link; /* in `sleepers` */
    _Atomic uint32_t called;     /* its futex */
    struct job *job;             /* from when it takes one until that has finished */
    bool detached;               /* the pool was freed without it */
};

struct WEFT__OWN_LINE lane {
    pthread_mutex_t lock; /* held while a thread is made, which is too long to spin */
    struct weft__link *queue;
    struct weft__link *threads;
    struct weft__link *sleepers; /* the latest first, so that the surplus stays idle and ends */
    struct thread *retired;      /* the last to end; the next joins it */
    unsigned coming;
    bool lingering, closing;
    _Atomic bool has_news; /* ends the lingering */
    struct weft__lane_counts counts;
    struct weft__blocking_pool *pool;
};

struct weft__blocking_pool {
    struct lane lanes[WEFT__LANE_COUNT];
    _Atomic unsigned users; /* the runtime, and each detached thread */
    _Atomic unsigned cores; /* 0 until a thread has counted them */
};

static void leave_pool(struct weft__blocking_pool *pool) {
    if (weft__fetch_sub(&pool->users, 1) > 1) return;
    for (int i = 0; i < WEFT__LANE_COUNT; i++) pthread_mutex_destroy(&pool->lanes[i].lock);
    free(pool);
}

static void reap(struct thread *thread) {
    if (!thread) return;
    pthread_join(thread->id, NULL);
    free(thread);
}

/* Virtual time stands still from a job's submission until its waiter is awake. */
static void hold_clock(weft_runtime *runtime) {
    if (runtime->config.virtual_time) weft__fetch_add(&runtime->outside_jobs, 1);
}

static void release_clock(weft_runtime *runtime) {
    if (!runtime->config.virtual_time) return;
    weft__fetch_sub(&runtime->outside_jobs, 1);
    weft__idle_rouse(runtime);
}

static void *serve(void *record);

/* The functions from here to `serve` are called, and return, with the lane locked. */

static int add_thread(struct lane *lane) {
    struct thread *thread = calloc(1, sizeof *thread);
    if (!thread) return -ENOMEM;
    thread->lane = lane;
    /* Users' jobs keep the program's signal mask: their children would inherit a full one. */
    bool quiet = lane != &lane->pool->lanes[WEFT__LANE_USER];
    int error = weft__thread_start(&thread->id, quiet, serve, thread);
    if (error) {
        free(thread);
        return error;
    }
    weft__list_append(&lane->threads, &thread->link);
    lane->counts.threads++;
    lane->coming++;
    return 0;
}

/* Returns the futex to wake. */
static _Atomic uint32_t *call_sleeper(struct lane *lane) {
    struct thread *thread = WEFT__CONTAINER_OF(lane->sleepers, struct thread, idle_link);
    weft__list_remove(&lane->sleepers, &thread->idle_link);
    weft__poke(&thread->called, 1);
    lane->coming++;
    return &thread->called;
}

/* Gets one more thread coming if the queue needs it. `*futex` may be set, for `unlock_and_wake`. */
static int call_up(struct lane *lane, _Atomic uint32_t **futex) {
    if (lane->coming >= WEFT__MIN(lane->counts.queued, MOST_COMING)) return 0;
    if (lane->sleepers)
        *futex = call_sleeper(lane);
    else if (lane->counts.threads < lane->counts.most_threads)
        return add_thread(lane);
    return 0;
}

static void unlock_and_wake(struct lane *lane, _Atomic uint32_t *futex) {
    pthread_mutex_unlock(&lane->lock);
    if (futex) weft__futex_wake(futex);
}

static void dequeue(struct lane *lane, struct job *job) {
    weft__list_remove(&lane->queue, &job->link);
    lane->counts.queued--;
}

/* Not weft__linger, whose shorter spin and pauses after a miss slow bursts of jobs down. */
static void linger(struct lane *lane) {
    pthread_mutex_unlock(&lane->lock);
    int64_t until = weft__clock() + LINGER_TIME;
    while (!weft__peek(&lane->has_news) && weft__clock() < until) weft__backoff(&(unsigned){0});
    pthread_mutex_lock(&lane->lock);
    lane->lingering = false;
}

/* Runs the first job. The thread is coming before and after. */
static void run_job(struct lane *lane, struct thread *thread) {
    struct job *job = thread->job = WEFT__CONTAINER_OF(lane->queue, struct job, link);
    dequeue(lane, job);
    job->state = RUNNING;
    lane->counts.running++;
    lane->coming--;
    _Atomic uint32_t *futex = NULL;
    (void)call_up(lane, &futex); /* without another thread, this one gets to the rest later */
    bool is_last = !lane->queue;
    unlock_and_wake(lane, futex);

    int64_t began = is_last ? weft__clock() : 0; /* a burst can do without the clock */
    job->result = job->fn(job->arg);
    bool was_long = is_last && weft__clock() - began > SHORT_JOB;

    pthread_mutex_lock(&lane->lock);
    bool abandoned = job->state == ABANDONED;
    job->state = FINISHED;
    thread->job = NULL;
    lane->counts.running--;
    lane->counts.completed++;
    lane->coming++; /* before the wake, so that the task's next call makes no new thread */
    /* On one core, spinning would only keep the task from making that call. */
    bool lingers =
        !was_long && !lane->lingering && !lane->queue && weft__peek(&lane->pool->cores) > 1;
    if (lingers) {
        lane->lingering = true;
        weft__poke(&lane->has_news, false);
    }
    pthread_mutex_unlock(&lane->lock);

    if (abandoned) {
        job->discard(job->arg);
        free(job);
    } else {
        weft_runtime *runtime = job->runtime;
        weft__latch_set(&job->done);
        release_clock(runtime);
    }
    pthread_mutex_lock(&lane->lock);
    if (lingers) linger(lane);
}

/* False if nobody called the thread in time. */
static bool sleep_until_called(struct lane *lane, struct thread *thread) {
    lane->coming--;
    weft__poke(&thread->called, 0);
    weft__list_prepend(&lane->sleepers, &thread->idle_link);
    pthread_mutex_unlock(&lane->lock);
    int64_t until = weft__clock() + IDLE_TIME;
    while (!weft__peek(&thread->called) && weft__clock() < until)
        weft__futex_wait(&thread->called, 0, until);
    pthread_mutex_lock(&lane->lock);
    if (weft__peek(&thread->called)) return true;
    weft__list_remove(&lane->sleepers, &thread->idle_link);
    return false;
}

/* Leaves the lane unlocked. */
static void retire(struct lane *lane, struct thread *thread) {
    struct thread *previous = lane->retired;
    lane->retired = thread;
    weft__list_remove(&lane->threads, &thread->link);
    lane->counts.threads--;
    pthread_mutex_unlock(&lane->lock);
    reap(previous);
}

static void *serve(void *record) {
    struct thread *thread = record;
    struct lane *lane = thread->lane;
    weft__thread_name("weft-pool-%s", lane->counts.name);
    if (!weft__peek(&lane->pool->cores)) weft__poke(&lane->pool->cores, weft__usable_cores());

    pthread_mutex_lock(&lane->lock);
    while (!lane->closing) {
        if (lane->queue) {
            run_job(lane, thread);
        } else if (!sleep_until_called(lane, thread)) {
            retire(lane, thread);
            return NULL;
        }
    }
    pthread_mutex_unlock(&lane->lock);
    if (thread->detached) {
        free(thread);
        leave_pool(lane->pool);
    }
    return NULL;
}

/* Fails only if the lane has no thread and cannot get one. */
static int submit(struct lane *lane, struct job *job) {
    _Atomic uint32_t *futex = NULL;
    pthread_mutex_lock(&lane->lock);
    weft__list_append(&lane->queue, &job->link);
    lane->counts.queued++;
    int error = call_up(lane, &futex);
    if (lane->counts.threads) error = 0;
    if (error)
        dequeue(lane, job);
    else
        hold_clock(job->runtime);
    unlock_and_wake(lane, futex);
    weft__poke(&lane->has_news, true); /* only now, or the lingerer would run into the lock */
    return error;
}

/* For a waiter that gives up. Returns the state in which it leaves the job; QUEUED is withdrawn. */
static enum job_state give_up(struct lane *lane, struct job *job) {
    pthread_mutex_lock(&lane->lock);
    if (job->state == QUEUED) dequeue(lane, job);
    if (job->state == RUNNING && job->discard) {
        job->state = ABANDONED;
        lane->counts.abandoned++;
    }
    enum job_state state = job->state;
    pthread_mutex_unlock(&lane->lock);
    return state;
}

/* 0 once the job has run. After an error the job is the caller's, unless it was `abandoned`. */
static int perform(enum weft__lane index, const char *call, struct job *job, bool *abandoned) {
    int error = weft__wait_begin(call, WEFT__SYSTEM_CALL_COST);
    if (error) return error;
    weft_runtime *runtime = job->runtime = weft_runtime_current();
    if (!runtime) {
        job->result = job->fn(job->arg);
        return 0;
    }
    struct lane *lane = &runtime->blocking->lanes[index];
    error = submit(lane, job);
    if (error) return error;

    const struct weft__op_type done_op = WEFT__LATCH_OP(call);
    error = weft__wait_parked(&done_op, &job->done, NULL);
    if (!error) return 0;
    enum job_state state = give_up(lane, job);
    if (state == RUNNING || state == FINISHED)
        return weft__wait_shielded(&done_op, &job->done, NULL);
    *abandoned = state == ABANDONED;
    release_clock(runtime);
    return error;
}

int weft__blocking(enum weft__lane lane, const char *call, weft_fn *fn, void *arg) {
    struct job job = {.fn = fn, .arg = arg};
    int error = perform(lane, call, &job, &(bool){false});
    return error ? error : job.result;
}

int weft_blocking(weft_fn *fn, void *arg) {
    return weft__blocking(WEFT__LANE_USER, __func__, fn, arg);
}

int weft_blocking_brief(weft_fn *fn, void *arg) {
    return weft__blocking(WEFT__LANE_FILES, __func__, fn, arg);
}

int weft__blocking_shielded(enum weft__lane lane, const char *call, weft_fn *fn, void *arg) {
    WEFT_SHIELD();
    struct job job = {.fn = fn, .arg = arg};
    return perform(lane, call, &job, &(bool){false}) ? fn(arg) : job.result;
}

int weft__blocking_abandonable(enum weft__lane lane, const char *call, weft_fn *fn, void *arg,
                               void (*discard)(void *arg), int *result) {
    struct job *job = malloc(sizeof *job);
    if (!job) {
        discard(arg);
        return -ENOMEM;
    }
    *job = (struct job){.fn = fn, .arg = arg, .discard = discard};
    bool abandoned = false;
    int error = perform(lane, call, job, &abandoned);
    if (abandoned) return error;
    if (error)
        discard(arg);
    else
        *result = job->result;
    free(job);
    return error;
}

struct weft__lane_counts weft__blocking_counts(weft_runtime *runtime, enum weft__lane lane) {
    struct lane *self = &runtime->blocking->lanes[lane];
    pthread_mutex_lock(&self->lock);
    struct weft__lane_counts counts = self->counts;
    pthread_mutex_unlock(&self->lock);
    return counts;
}

struct weft__blocking_pool *weft__blocking_new(void) {
    struct weft__blocking_pool *pool = aligned_alloc(WEFT__CACHE_LINE, sizeof *pool);
    if (!pool) return NULL;
    *pool = (struct weft__blocking_pool){.users = 1};
    for (int i = 0; i < WEFT__LANE_COUNT; i++)
        pool->lanes[i] = (struct lane){
            .lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP, .counts = empty_lanes[i], .pool = pool};
    return pool;
}

static void close_lane(struct lane *lane) {
    struct weft__link *ending = NULL;
    pthread_mutex_lock(&lane->lock);
    lane->closing = true;
    while (lane->sleepers) weft__futex_wake(call_sleeper(lane));
    while (lane->threads) {
        struct thread *thread = WEFT__CONTAINER_OF(lane->threads, struct thread, link);
        weft__list_remove(&lane->threads, &thread->link);
        if (!thread->job) {
            weft__list_append(&ending, &thread->link);
            continue;
        }
        /* No task is left, so its job is an abandoned one. */
        thread->detached = true;
        pthread_detach(thread->id);
        weft__fetch_add(&lane->pool->users, 1);
    }
    pthread_mutex_unlock(&lane->lock);

    while (ending) {
        struct thread *thread = WEFT__CONTAINER_OF(ending, struct thread, link);
        weft__list_remove(&ending, &thread->link);
        reap(thread);
    }
    reap(lane->retired);
}

void weft__blocking_free(struct weft__blocking_pool *pool) {
    if (!pool) return;
    for (int i = 0; i < WEFT__LANE_COUNT; i++) close_lane(&pool->lanes[i]);
    leave_pool(pool);
}
