/* The caller's side of a job: submitting it, waiting for it, and giving up. */
#include "blocking/blocking.h"

#include <stdlib.h>
#include <weft/runtime.h>
#include <weft/time.h>

#include "blocking/lane.h"
#include "context/float_mode.h"
#include "sched/class.h"
#include "sched/scheduler.h"
#include "task/local.h"
#include "wait/wait.h"

static int run_in_lane(enum weft__lane lane, const char *call, struct weft__job *job,
                       bool *abandoned) {
    int error = weft__lane_submit(lane, job);
    if (error) return error;
    const struct weft__op_type done_op = WEFT__LATCH_OP(call);
    error = weft__wait_parked(&done_op, &job->done, NULL);
    if (!error) return 0;
    enum weft__job_state state = weft__lane_give_up(job);
    if (state == WEFT__JOB_RUNNING || state == WEFT__JOB_FINISHED)
        return weft__wait_shielded(&done_op, &job->done, NULL);
    *abandoned = state == WEFT__JOB_ABANDONED;
    return error;
}

/* 0 once the job has run. After an error the job is the caller's, unless it was `abandoned`. */
static int perform(enum weft__lane lane, const char *call, struct weft__job *job, bool *abandoned) {
    int error = weft__wait_begin(call, WEFT__SYSTEM_CALL_COST);
    if (error) return error;
    weft_runtime *runtime = weft_runtime_current();
    if (!runtime) {
        job->result = job->fn(job->arg);
        return 0;
    }
    job->runtime = runtime;
    /* Virtual time stands still while a task waits for a job. */
    bool stops_clock = runtime->config.virtual_time;
    if (stops_clock) weft__fetch_add(&runtime->outside_jobs, 1);
    weft__foreground_begin(); /* a lane has locks, and starts threads */
    error = run_in_lane(lane, call, job, abandoned);
    weft__foreground_end();
    if (stops_clock) weft__fetch_sub(&runtime->outside_jobs, 1);
    return error;
}

int weft__blocking_retaining(enum weft__lane lane, const char *call, weft_fn *fn, void *arg,
                             struct weft__pool_thread **thread) {
    struct weft__job job = {.fn = fn, .arg = arg, .retained = thread};
    int error = perform(lane, call, &job, &(bool){false});
    return error ? error : job.result;
}

int weft__blocking(enum weft__lane lane, const char *call, weft_fn *fn, void *arg) {
    return weft__blocking_retaining(lane, call, fn, arg, NULL);
}

/* A job of the user's, with what it takes from the task that waits for it. */
struct user_job {
    weft_fn *fn;
    void *arg;
    weft_task *task;
    struct weft__float_mode mode;
};

static int run_user_job(void *arg) {
    const struct user_job *job = arg;
    if (!job->task) return job->fn(job->arg); /* it is on the caller's thread */
    struct weft__float_mode own_mode;
    weft__float_mode_save(&own_mode);
    weft__act_for(job->task);
    weft__float_mode_load(&job->mode);
    int result = job->fn(job->arg);
    weft__float_mode_load(&own_mode);
    weft__act_for(NULL);
    return result;
}

static int block_for_user(enum weft__lane lane, const char *call, weft_fn *fn, void *arg) {
    struct user_job job = {.fn = fn, .arg = arg, .task = weft_self()};
    weft__float_mode_save(&job.mode);
    return weft__blocking(lane, call, run_user_job, &job);
}

int weft_blocking(weft_fn *fn, void *arg) {
    return block_for_user(WEFT__LANE_USER, __func__, fn, arg);
}

int weft_blocking_brief(weft_fn *fn, void *arg) {
    return block_for_user(WEFT__LANE_FILES, __func__, fn, arg);
}

int weft__blocking_shielded(enum weft__lane lane, const char *call, weft_fn *fn, void *arg) {
    WEFT_SHIELD();
    struct weft__job job = {.fn = fn, .arg = arg};
    return perform(lane, call, &job, &(bool){false}) ? fn(arg) : job.result;
}

int weft__blocking_abandonable(enum weft__lane lane, const char *call, weft_fn *fn, void *arg,
                               void (*discard)(void *arg), int *result) {
    struct weft__job *job = malloc(sizeof *job);
    if (!job) {
        discard(arg);
        return -ENOMEM;
    }
    *job = (struct weft__job){.fn = fn, .arg = arg, .discard = discard};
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
