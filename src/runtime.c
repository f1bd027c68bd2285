/* Starts the layers, plugs them together, and stops them. */
#include <weft/runtime.h>

#include <weft/time.h>

#include "base/log.h"
#include "config.h"
#include "inspect/inspect.h"
#include "io/io.h"
#include "lifecycle.h"
#include "sched/class.h"
#include "sched/loop.h"
#include "task/spawn.h"
#include "wait/latch.h"
#include "wait/wait.h"

static const struct weft__op_type ended_op = WEFT__LATCH_OP("weft_runtime_stop");

static int cannot_start(int error, const char *what) {
    weft__log(WEFT_LOG_ERROR, "a runtime cannot start: %s: %s", what, weft__error_text(error));
    return error;
}

static void join_and_free(weft_runtime *runtime) {
    weft__scheduler_join(runtime);
    weft__inspect_free(runtime);
    weft__io_free(runtime);
    weft__scheduler_free(runtime);
}

/* Everything but the threads. */
static int assemble(weft_runtime **out, const weft_config *given) {
    weft_config config;
    bool lone_worker;
    int error = weft__config_resolve(given, &config, &lone_worker);
    if (error) return error;
    weft_runtime *runtime = weft__scheduler_new(&config, !lone_worker);
    if (!runtime) return cannot_start(-ENOMEM, "no memory for its workers");
    if ((error = weft__io_start(runtime))) {
        weft__scheduler_free(runtime);
        return error;
    }
    if ((error = weft__inspect_start(runtime))) {
        weft__io_free(runtime);
        weft__scheduler_free(runtime);
        return cannot_start(error, "no memory for its reports");
    }
    *out = runtime;
    return 0;
}

static int start_threads(weft_runtime *runtime, bool with_caller) {
    weft__foreground_begin();
    int error = weft__scheduler_start(runtime, with_caller);
    weft__foreground_end();
    if (!error) return 0;
    weft__scheduler_drain(runtime);
    join_and_free(runtime);
    return cannot_start(error, "no thread for it under the limits on processes and memory");
}

int weft_runtime_start(weft_runtime **out, const weft_config *config) {
    weft_runtime *runtime;
    *out = NULL;
    int error = assemble(&runtime, config);
    if (!error) error = start_threads(runtime, false);
    if (!error) *out = runtime;
    return error;
}

static int await_end(weft_runtime *runtime, int64_t patience) {
    WEFT_SHIELD();
    WEFT_TIMEOUT(patience);
    return weft__wait(&ended_op, &runtime->ended, NULL);
}

int weft_runtime_stop(weft_runtime *runtime, int64_t grace) {
    if (runtime == weft_runtime_current())
        return weft__mistake(-EDEADLK, __func__, "a task cannot wait for its own runtime to stop");
    weft__io_note_stop(runtime);
    weft__scheduler_drain(runtime);
    if (await_end(runtime, grace) != 0) {
        weft__scheduler_cancel(runtime);
        await_end(runtime, WEFT_FOREVER);
    }
    weft__scheduler_join(runtime);
    return 0;
}

void weft_runtime_free(weft_runtime *runtime) {
    if (!runtime) return;
    if (runtime == weft_runtime_current())
        weft__misuse(__func__, "a task cannot free its own runtime");
    weft_runtime_stop(runtime, 0);
    join_and_free(runtime);
}

/* On the worker, so that under virtual time nothing happens between main's end and the cancel. */
static void stop_after_main(void *arg, int result, bool ran) {
    (void)result;
    (void)ran;
    weft__scheduler_drain(arg);
    weft__scheduler_cancel(arg);
}

int weft_run_with(const weft_config *config, weft_fn *main, void *arg) {
    weft_runtime *runtime;
    int result = assemble(&runtime, config);
    if (result) return result;
    runtime->ends_on_deadlock = true;
    bool with_caller = !weft__this_worker();
    if ((result = start_threads(runtime, with_caller))) return result;

    weft_task *task = NULL;
    struct weft__spawn spawn = {.fn = main,
                                .arg = arg,
                                .options = &(weft_task_options){.name = "main"},
                                .at_end = stop_after_main,
                                .at_end_arg = runtime};
    if ((result = weft__spawn(runtime, &spawn, &task))) {
        cannot_start(result, "no memory for its first task");
        weft__scheduler_drain(runtime);
    }
    if (with_caller) weft__worker_run(runtime->workers[0]);
    await_end(runtime, WEFT_FOREVER);
    if (task && weft_task_done(task)) result = weft_join(task);
    if (runtime->deadlocked) result = -EDEADLK;
    join_and_free(runtime);
    return result;
}

int weft_run(weft_fn *main, void *arg) {
    return weft_run_with(NULL, main, arg);
}
