/* A lane is a set of threads with a cap, and a shard for each few workers. A shard is a queue of
 * jobs and the threads that serve it now, under the shard's lock. The lane's own lock is taken only
 * when a thread starts or ends, and after a shard's.
 *
 * Growth. A thread is "coming" if it will look at its shard's queue unasked: it is starting, has
 * been woken, or spins after a job. Whoever adds or takes a job calls up more, but only a few
 * come at once. So a burst of short jobs is served by few threads, while jobs that block get one
 * each.
 *
 * Sharing. A shard that needs a thread, has no sleeper and can start none is marked as starved
 * until its queue is empty. Before each job, a thread moves on to the next starved shard, so those
 * take turns. Whoever marks a shard then wakes a sleeper in another. No thread sleeps through a
 * mark, since it reads the marks under its shard's lock, which the marker takes after marking.
 *
 * A job's end. The shard's lock decides between the thread and a waiter that gives up: a queued job
 * is withdrawn, a running one is awaited or abandoned, and a finished one is collected. An
 * abandoned job is its thread's to free. Waking the waiter is a thread's last use of the runtime.
 *
 * A thread's end. One that is idle for long retires, unless it is retained. The pool's end joins
 * all threads but those that are retained or inside an abandoned job. They end by themselves, and
 * the last user of the pool frees it. */
#include "blocking/lane.h"

#include <assert.h>
#include <stdlib.h>
#include <weft/time.h>

#include "base/clock.h"
#include "base/cores.h"
#include "base/spin_wait.h"
#include "base/system.h"
#include "sched/idle.h"
#include "wait/wait.h"

enum {
    MOST_COMING = 4,
    WORKERS_PER_SHARD = 4, /* few enough for one lock, and enough to keep a thread warm */
    MOST_SHARDS = 32,      /* the bits of a mask */
    INTERNAL_THREADS = 64, /* or, if that is more, the next for each worker */
    INTERNAL_THREADS_PER_WORKER = 4,
};

/* Long enough for a task that makes one call after another to come back, which saves a wake. */
#define SPIN_TIME WEFT_US(50)
/* After a longer job a wake matters little, and the core is better left to others. */
#define SHORT_JOB WEFT_US(100)
#define IDLE_TIME WEFT_SECONDS(1)

static const char *const lane_names[WEFT__LANE_COUNT] = {
    [WEFT__LANE_USER] = "user", [WEFT__LANE_FILES] = "files", [WEFT__LANE_NAMES] = "names"};

/* A thread's futex word is CALLED, and RETAINED times the number of those who retain it. */
enum { CALLED = 1, RETAINED = 2 };

struct weft__pool_thread {
    struct weft__shard *shard; /* changed by the thread alone */
    pthread_t id;
    struct weft__link link;      /* in the lane's `threads` */
    struct weft__link idle_link; /* in the shard's `sleepers` */
    _Atomic uint32_t word;
    _Atomic bool is_in_job;
    bool detached; /* the pool was freed without it */
};

struct WEFT__OWN_LINE weft__shard {
    pthread_mutex_t lock; /* held while a thread is made, which is too long to spin */
    struct weft__link *queue;
    struct weft__link *sleepers; /* the latest first, so that the surplus stays idle and ends */
    unsigned coming, running;
    size_t queued;
    uint64_t completed, abandoned;
    bool spinning;
    _Atomic bool has_news; /* ends the spinning */
    struct lane *lane;
};

struct lane {
    struct weft__shard shards[MOST_SHARDS];
    _Atomic uint32_t used, starved; /* masks of shards; a bit changes under its shard's lock */
    _Atomic bool closing;
    enum weft__lane index;
    struct weft__blocking_pool *pool;

    pthread_mutex_t lock;
    struct weft__link *threads;
    _Atomic unsigned thread_count;
    struct weft__pool_thread *retired; /* the last to end; the next joins it */
};

struct weft__blocking_pool {
    struct lane lanes[WEFT__LANE_COUNT];
    _Atomic unsigned users; /* the runtime, and each detached thread */
    _Atomic unsigned cores; /* 0 until a thread has counted them */
};

static unsigned most_threads(const weft_runtime *runtime, enum weft__lane index) {
    if (index == WEFT__LANE_USER) return WEFT_BLOCKING_THREADS;
    return WEFT__MAX(runtime->config.workers * INTERNAL_THREADS_PER_WORKER, INTERNAL_THREADS);
}

static uint32_t bit_of(const struct weft__shard *shard) {
    return UINT32_C(1) << (shard - shard->lane->shards);
}

/* Removes the lowest shard from a mask that is not empty. */
static struct weft__shard *take_shard(struct lane *lane, uint32_t *mask) {
    struct weft__shard *shard = &lane->shards[__builtin_ctz(*mask)];
    *mask &= *mask - 1;
    return shard;
}

static void leave_pool(struct weft__blocking_pool *pool) {
    if (weft__fetch_sub(&pool->users, 1) == 1) free(pool);
}

static void reap(struct weft__pool_thread *thread) {
    if (!thread) return;
    pthread_join(thread->id, NULL);
    free(thread);
}

static void *serve(void *record);

/* Needs the lane's lock too. */
static int start_thread(struct weft__shard *shard) {
    struct lane *lane = shard->lane;
    struct weft__pool_thread *thread = calloc(1, sizeof *thread);
    if (!thread) return -ENOMEM;
    thread->shard = shard;
    /* Users' jobs keep the program's signal mask: their children would inherit a full one. */
    int error = weft__thread_start(&thread->id, lane->index != WEFT__LANE_USER, serve, thread);
    if (error) {
        free(thread);
        return error;
    }
    weft__list_append(&lane->threads, &thread->link);
    weft__tally(&lane->thread_count, 1);
    shard->coming++;
    return 0;
}

/* Unless they say otherwise, the functions from here to `serve` are called, and return, with the
 * shard locked. */

static struct weft__job *first_job(const struct weft__shard *shard) {
    return WEFT__CONTAINER_OF(shard->queue, struct weft__job, link);
}

static int add_thread(struct weft__shard *shard) {
    struct lane *lane = shard->lane;
    unsigned most = most_threads(first_job(shard)->runtime, lane->index);
    if (weft__peek(&lane->thread_count) >= most) return -EAGAIN;
    pthread_mutex_lock(&lane->lock);
    int error = weft__peek(&lane->thread_count) < most ? start_thread(shard) : -EAGAIN;
    pthread_mutex_unlock(&lane->lock);
    return error;
}

/* Returns the futex to wake. */
static _Atomic uint32_t *call_sleeper(struct weft__shard *shard) {
    struct weft__pool_thread *thread =
        WEFT__CONTAINER_OF(shard->sleepers, struct weft__pool_thread, idle_link);
    weft__list_remove(&shard->sleepers, &thread->idle_link);
    weft__fetch_or(&thread->word, CALLED);
    shard->coming++;
    return &thread->word;
}

/* Gets one more thread of the shard's own coming, if the queue needs it, and unlocks the shard.
 * After an error the shard is marked as starved. */
static int call_up_here(struct weft__shard *shard) {
    _Atomic uint32_t *futex = NULL;
    int error = 0;
    if (shard->coming < WEFT__MIN(shard->queued, MOST_COMING)) {
        if (shard->sleepers)
            futex = call_sleeper(shard);
        else
            error = add_thread(shard);
    }
    if (error) weft__fetch_or(&shard->lane->starved, bit_of(shard));
    pthread_mutex_unlock(&shard->lock);
    if (futex) weft__futex_wake(futex);
    return error;
}

/* With no lock held. False if none of the shards in `mask` has a sleeper. */
static bool wake_one_of(struct lane *lane, uint32_t mask) {
    _Atomic uint32_t *futex = NULL;
    while (mask && !futex) {
        struct weft__shard *shard = take_shard(lane, &mask);
        pthread_mutex_lock(&shard->lock);
        if (shard->sleepers) futex = call_sleeper(shard);
        pthread_mutex_unlock(&shard->lock);
    }
    if (futex) weft__futex_wake(futex);
    return futex;
}

/* The same as call_up_here, with the other shards' help. After an error, the queue is left to the
 * threads that are at work, if there are any. */
static int call_up(struct weft__shard *shard) {
    struct lane *lane = shard->lane;
    int error = call_up_here(shard);
    if (!error) return 0;
    uint32_t others = weft__load(&lane->used, seq_cst) & ~bit_of(shard);
    if (!others) return error;
    if (wake_one_of(lane, others)) return 0;
    /* A thread may have retired from one of them just before the mark, and so have made room. */
    pthread_mutex_lock(&shard->lock);
    return call_up_here(shard);
}

static void dequeue(struct weft__shard *shard, struct weft__job *job) {
    weft__list_remove(&shard->queue, &job->link);
    shard->queued--;
    if (!shard->queue && (weft__peek(&shard->lane->starved) & bit_of(shard)))
        weft__fetch_and(&shard->lane->starved, ~bit_of(shard));
}

static bool has_news(void *shard) {
    return weft__peek(&((struct weft__shard *)shard)->has_news);
}

/* It spins even after spins in vain, since a pause then would slow bursts of jobs down. */
static void spin_for_next_job(struct weft__shard *shard) {
    pthread_mutex_unlock(&shard->lock);
    weft__spin_wait_for(SPIN_TIME, has_news, shard);
    pthread_mutex_lock(&shard->lock);
    shard->spinning = false;
}

/* With no lock held. */
static void conclude(struct weft__job *job, bool abandoned) {
    if (abandoned) {
        job->discard(job->arg);
        free(job);
        return;
    }
    weft__latch_set(&job->done);
}

/* Runs the first job. The thread is coming before and after. */
static void run_job(struct weft__shard *shard, struct weft__pool_thread *thread) {
    struct weft__job *job = first_job(shard);
    dequeue(shard, job);
    job->state = WEFT__JOB_RUNNING;
    weft__poke(&thread->is_in_job, true);
    if (job->retained) {
        weft__fetch_add(&thread->word, RETAINED);
        *job->retained = thread;
    }
    shard->running++;
    shard->coming--;
    bool is_last = !shard->queue;
    (void)call_up(shard);

    int64_t began = is_last ? weft__clock() : 0; /* a burst can do without the clock */
    job->result = job->fn(job->arg);
    bool was_long = is_last && weft__clock() - began > SHORT_JOB;

    pthread_mutex_lock(&shard->lock);
    bool abandoned = job->state == WEFT__JOB_ABANDONED;
    job->state = WEFT__JOB_FINISHED;
    weft__poke(&thread->is_in_job, false);
    shard->running--;
    shard->completed++;
    shard->coming++; /* before the wake, so that the task's next call makes no new thread */
    /* On one core, spinning would only keep the task from making that call. */
    bool spins =
        !was_long && !shard->spinning && !shard->queue && weft__peek(&shard->lane->pool->cores) > 1;
    if (spins) {
        shard->spinning = true;
        weft__poke(&shard->has_news, false);
    }
    pthread_mutex_unlock(&shard->lock);

    conclude(job, abandoned);
    pthread_mutex_lock(&shard->lock);
    if (spins) spin_for_next_job(shard);
}

/* Moves the thread to the first starved shard after its own, if there is one, and returns its
 * shard, locked. */
static struct weft__shard *move_to_starved(struct weft__pool_thread *thread) {
    struct weft__shard *from = thread->shard;
    uint32_t own = bit_of(from);
    uint32_t others = weft__load(&from->lane->starved, seq_cst) & ~own;
    if (!others) return from;
    uint32_t later = others & ~(own - 1);
    thread->shard = take_shard(from->lane, later ? &later : &others);
    from->coming--;
    (void)call_up(from);
    pthread_mutex_lock(&thread->shard->lock);
    thread->shard->coming++;
    return thread->shard;
}

/* False if nobody called the thread in time, and nobody retains it. */
static bool sleep_until_called(struct weft__shard *shard, struct weft__pool_thread *thread) {
    shard->coming--;
    weft__fetch_and(&thread->word, ~(uint32_t)CALLED);
    weft__list_prepend(&shard->sleepers, &thread->idle_link);
    pthread_mutex_unlock(&shard->lock);
    int64_t until = weft__clock() + IDLE_TIME;
    for (;;) {
        uint32_t word = weft__peek(&thread->word);
        bool is_late = weft__clock() >= until;
        if ((word & CALLED) || (is_late && word < RETAINED)) break;
        weft__futex_wait(&thread->word, word, is_late ? WEFT_FOREVER : until);
    }
    pthread_mutex_lock(&shard->lock);
    if (weft__peek(&thread->word) & CALLED) return true;
    weft__list_remove(&shard->sleepers, &thread->idle_link);
    return false;
}

/* Leaves the shard unlocked. */
static void retire(struct weft__shard *shard, struct weft__pool_thread *thread) {
    struct lane *lane = shard->lane;
    pthread_mutex_lock(&lane->lock);
    struct weft__pool_thread *previous = lane->retired;
    lane->retired = thread;
    weft__list_remove(&lane->threads, &thread->link);
    weft__poke(&lane->thread_count, weft__peek(&lane->thread_count) - 1);
    pthread_mutex_unlock(&lane->lock);
    pthread_mutex_unlock(&shard->lock);
    reap(previous);
}

/* With no lock held, once the lane is closing. */
static void outlive_pool(struct lane *lane, struct weft__pool_thread *thread) {
    pthread_mutex_lock(&lane->lock);
    bool detached = thread->detached;
    pthread_mutex_unlock(&lane->lock);
    if (!detached) return;
    leave_pool(lane->pool);
    for (;;) {
        uint32_t word = weft__load(&thread->word, seq_cst);
        if (word < RETAINED) break;
        weft__futex_wait(&thread->word, word, WEFT_FOREVER);
    }
    free(thread);
}

static void *serve(void *record) {
    struct weft__pool_thread *thread = record;
    struct weft__shard *shard = thread->shard;
    struct lane *lane = shard->lane;
    weft__thread_name("weft-pool-%s", lane_names[lane->index]);
    if (!weft__peek(&lane->pool->cores)) weft__poke(&lane->pool->cores, weft__usable_cores());

    pthread_mutex_lock(&shard->lock);
    while (!weft__peek(&lane->closing)) {
        shard = move_to_starved(thread);
        if (shard->queue) {
            run_job(shard, thread);
            continue;
        }
        /* The lock was free during a move, so both may be news. A mark is another shard's, since
         * an empty queue has none, and the next round moves there. */
        if (weft__peek(&lane->closing) || weft__load(&lane->starved, seq_cst)) continue;
        if (!sleep_until_called(shard, thread)) {
            retire(shard, thread);
            return NULL;
        }
    }
    pthread_mutex_unlock(&shard->lock);
    outlive_pool(lane, thread);
    return NULL;
}

void weft__blocking_release(struct weft__pool_thread *thread) {
    if (thread && weft__fetch_sub(&thread->word, RETAINED) < 2 * RETAINED)
        weft__futex_wake(&thread->word);
}

static struct weft__shard *own_shard(struct lane *lane, const weft_runtime *runtime) {
    /* Spare workers come after the fixed ones, and use the same shards. */
    unsigned worker = weft__worker_index(weft__this_worker()) % runtime->config.workers;
    return &lane->shards[worker / WORKERS_PER_SHARD % MOST_SHARDS];
}

/* True if the job was withdrawn because no thread exists that would ever run it. */
static bool withdraw_if_threadless(struct weft__job *job) {
    struct weft__shard *shard = job->shard;
    pthread_mutex_lock(&shard->lock);
    bool withdraws = job->state == WEFT__JOB_QUEUED && !weft__peek(&shard->lane->thread_count);
    if (withdraws) dequeue(shard, job);
    pthread_mutex_unlock(&shard->lock);
    return withdraws;
}

int weft__lane_submit(enum weft__lane index, struct weft__job *job) {
    struct lane *lane = &job->runtime->blocking->lanes[index];
    struct weft__shard *shard = own_shard(lane, job->runtime);
    job->shard = shard;
    job->state = WEFT__JOB_QUEUED;
    pthread_mutex_lock(&shard->lock);
    if (!(weft__peek(&lane->used) & bit_of(shard))) weft__fetch_or(&lane->used, bit_of(shard));
    weft__list_append(&shard->queue, &job->link);
    shard->queued++;
    int error = call_up(shard);
    weft__poke(&shard->has_news, true); /* only now, or the spinner would run into the lock */
    return error && withdraw_if_threadless(job) ? error : 0;
}

enum weft__job_state weft__lane_give_up(struct weft__job *job) {
    struct weft__shard *shard = job->shard;
    pthread_mutex_lock(&shard->lock);
    if (job->state == WEFT__JOB_QUEUED) dequeue(shard, job);
    if (job->state == WEFT__JOB_RUNNING && job->discard) {
        job->state = WEFT__JOB_ABANDONED;
        shard->abandoned++;
    }
    enum weft__job_state state = job->state;
    pthread_mutex_unlock(&shard->lock);
    return state;
}

struct weft__lane_counts weft__blocking_counts(weft_runtime *runtime, enum weft__lane index) {
    struct lane *lane = &runtime->blocking->lanes[index];
    struct weft__lane_counts counts = {.name = lane_names[index],
                                       .most_threads = most_threads(runtime, index)};
    for (uint32_t used = weft__peek(&lane->used); used;) {
        struct weft__shard *shard = take_shard(lane, &used);
        pthread_mutex_lock(&shard->lock);
        counts.running += shard->running;
        counts.queued += shard->queued;
        counts.completed += shard->completed;
        counts.abandoned += shard->abandoned;
        pthread_mutex_unlock(&shard->lock);
    }
    counts.threads = weft__peek(&lane->thread_count);
    return counts;
}

struct weft__blocking_pool *weft__blocking_new(void) {
    struct weft__blocking_pool *pool = aligned_alloc(WEFT__CACHE_LINE, sizeof *pool);
    if (!pool) return NULL;
    *pool = (struct weft__blocking_pool){.users = 1};
    for (enum weft__lane index = 0; index < WEFT__LANE_COUNT; index++) {
        struct lane *lane = &pool->lanes[index];
        lane->index = index;
        lane->pool = pool;
        lane->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
        for (int i = 0; i < MOST_SHARDS; i++)
            lane->shards[i] =
                (struct weft__shard){.lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP, .lane = lane};
    }
    return pool;
}

/* With the lane locked: moves the threads that can be joined to `ending`, and detaches the rest. */
static void sort_threads(struct lane *lane, struct weft__link **ending) {
    while (lane->threads) {
        struct weft__pool_thread *thread =
            WEFT__CONTAINER_OF(lane->threads, struct weft__pool_thread, link);
        weft__list_remove(&lane->threads, &thread->link);
        /* No task is left, so a job that still runs is an abandoned one, and may never end. */
        if (weft__peek(&thread->is_in_job) || weft__load(&thread->word, seq_cst) >= RETAINED) {
            thread->detached = true;
            pthread_detach(thread->id);
            weft__fetch_add(&lane->pool->users, 1);
        } else {
            weft__list_append(ending, &thread->link);
        }
    }
}

/* With all shards locked, no thread is on its way to sleep or to retire. */
static void close_lane(struct lane *lane) {
    const uint32_t used = weft__peek(&lane->used);
    struct weft__link *ending = NULL;
    for (uint32_t rest = used; rest;) pthread_mutex_lock(&take_shard(lane, &rest)->lock);
    weft__poke(&lane->closing, true);
    pthread_mutex_lock(&lane->lock);
    sort_threads(lane, &ending);
    pthread_mutex_unlock(&lane->lock);
    for (uint32_t rest = used; rest;) {
        struct weft__shard *shard = take_shard(lane, &rest);
        assert(!shard->queue);
        while (shard->sleepers) weft__futex_wake(call_sleeper(shard));
        pthread_mutex_unlock(&shard->lock);
    }

    while (ending) {
        struct weft__pool_thread *thread =
            WEFT__CONTAINER_OF(ending, struct weft__pool_thread, link);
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
