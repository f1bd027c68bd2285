/* A callback is a task whose whole body is one weft_then. */
#include <weft/callback.h>

#include <stdlib.h>
#include <weft/time.h>

#include "base/clock.h"
#include "task/spawn.h"
#include "wait/wait.h"

struct callback {
    weft_op op;
    weft_step *fn;
    void *arg;
    weft_task *task; /* this and `future`: what `op` waits for, if it is to be kept alive */
    weft_future *future;
};

static int await_op(void *record) {
    struct callback *callback = record;
    return weft_then(callback->op, callback->fn, callback->arg);
}

static int call_now(void *record) {
    struct callback *callback = record;
    return callback->fn(callback->arg, weft_check());
}

static void discard(void *record, int result, bool ran) {
    (void)result, (void)ran;
    struct callback *callback = record;
    weft_task_release(callback->task);
    weft_future_release(callback->future);
    free(callback);
}

static weft_runtime *given_or_own_runtime(weft_runtime *runtime, const char *call) {
    return runtime ? runtime : weft__task_worker(call)->runtime;
}

static weft_task *start(weft_runtime *runtime, weft_fn *body, const struct callback *wanted) {
    struct callback *callback = malloc(sizeof *callback);
    if (!callback) return NULL;
    *callback = *wanted;
    weft_task_retain(callback->task);
    weft_future_retain(callback->future);

    struct weft__spawn spawn = {
        .fn = body, .arg = callback, .at_end = discard, .at_end_arg = callback};
    weft_task *task;
    int error = weft__spawn(runtime, &spawn, &task);
    if (error) discard(callback, error, false);
    return error ? NULL : task;
}

weft_task *weft_call_soon(weft_runtime *runtime, weft_step *fn, void *arg) {
    return start(given_or_own_runtime(runtime, __func__), call_now,
                 &(struct callback){.fn = fn, .arg = arg});
}

weft_task *weft_call_later(weft_runtime *runtime, int64_t delay, weft_step *fn, void *arg) {
    runtime = given_or_own_runtime(runtime, __func__);
    /* Only a runtime's own tasks can read its virtual clock, but that stands still until the
     * callback has begun its wait. */
    weft_op op = runtime->config.virtual_time
                     ? weft_op_sleep(delay)
                     : weft_op_sleep_until(weft__time_add(weft__clock(), delay));
    return weft_call_when(runtime, op, fn, arg);
}

weft_task *weft_call_on_done(weft_runtime *runtime, weft_task *task, weft_step *fn, void *arg) {
    struct callback callback = {.op = weft_op_done(task), .fn = fn, .arg = arg, .task = task};
    return start(given_or_own_runtime(runtime, __func__), await_op, &callback);
}

weft_task *weft_call_on_future(weft_runtime *runtime, weft_future *future, weft_step *fn,
                               void *arg) {
    struct callback callback = {
        .op = weft_op_future(future, NULL), .fn = fn, .arg = arg, .future = future};
    return start(given_or_own_runtime(runtime, __func__), await_op, &callback);
}

weft_task *weft_call_when(weft_runtime *runtime, weft_op op, weft_step *fn, void *arg) {
    struct callback callback = {.op = op, .fn = fn, .arg = arg};
    return start(given_or_own_runtime(runtime, __func__), await_op, &callback);
}
