/* Cancel a sleeper, which cleans up before it ends. */
#include <stdio.h>
#include <string.h>
#include <weft/weft.h>

static int sleeper(void *started) {
    puts("sleeper: going to sleep for an hour");
    weft_event_set(started);
    int error = weft_sleep(WEFT_SECONDS(3600));
    printf("sleeper: woken early: %s\n", strerror(-error));

    /* Every wait of a cancelled task fails, so a clean-up that waits needs a shield. */
    WEFT_SHIELD();
    if (weft_sleep(WEFT_MS(10)) == 0) puts("sleeper: cleaned up");
    return error;
}

static int cancel_sleeper(void *unused) {
    (void)unused;
    weft_event started = {0};
    weft_task *task = weft_spawn(sleeper, &started);
    if (!task) return -ENOMEM;
    weft_event_wait(&started);

    puts("main: cancelling");
    weft_cancel(task);
    printf("main: the sleeper ended with: %s\n", strerror(-weft_join(task)));
    return 0;
}

int main(void) {
    return weft_run(cancel_sleeper, NULL) < 0;
}
