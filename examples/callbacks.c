/* Callbacks: soon, later, when a task is done, and one that is cancelled. */
#include <stdio.h>
#include <weft/weft.h>

static int say(void *what, int result) {
    if (result == -ECANCELED)
        printf("%s: cancelled\n", (char *)what);
    else
        printf("%s: %d\n", (char *)what, result);
    return 0;
}

static int compute(void *unused) {
    (void)unused;
    int error = weft_sleep(WEFT_MS(50));
    return error ? error : 42;
}

int main(void) {
    weft_runtime *runtime;
    if (weft_runtime_start(&runtime, NULL) < 0) return 1;
    char names[][8] = {"soon", "later", "done", "never"};

    /* This is a plain thread. Each handle is a task's: join it, or detach it and go on. */
    weft_task *never = weft_call_later(runtime, WEFT_SECONDS(3600), say, names[3]);
    weft_join(weft_call_soon(runtime, say, names[0]));
    weft_join(weft_call_later(runtime, WEFT_MS(50), say, names[1]));

    weft_task *task = weft_runtime_spawn(runtime, compute, NULL);
    weft_task *done = weft_call_on_done(runtime, task, say, names[2]);
    weft_detach(task);
    weft_join(done);

    weft_cancel(never);
    weft_join(never);
    weft_runtime_free(runtime);
    return 0;
}
