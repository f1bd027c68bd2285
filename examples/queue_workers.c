/* Three workers drain a queue of 20 random sleeps. It runs on a virtual clock, so it ends at once
 * and always prints the same. With the argument "real" it takes its time. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <weft/weft.h>

static int work(void *queue) {
    for (;;) {
        int milliseconds;
        int error = weft_queue_get(queue, &milliseconds);
        if (!error) error = weft_sleep(WEFT_MS(milliseconds));
        if (error) return error;
        printf("%s slept for %d ms\n", weft_task_name(weft_self()), milliseconds);
        weft_queue_task_done(queue);
    }
}

static int drain(void *queue) {
    unsigned short seed[3] = {1, 2, 3};
    int total = 0;
    for (int i = 0; i < 20; i++) {
        int milliseconds = 50 + (int)(nrand48(seed) % 950);
        int error = weft_queue_put(queue, &milliseconds);
        if (error) return error;
        total += milliseconds;
    }

    int64_t start = weft_now();
    const char *names[3] = {"worker-1", "worker-2", "worker-3"};
    WEFT_GROUP(workers, 0);
    for (int i = 0; i < 3; i++) {
        weft_task_options options = {.name = names[i]};
        int error = weft_group_spawn_with(&workers, &options, work, queue, NULL);
        if (error) return error;
    }
    int error = weft_queue_join(queue);
    if (error) return error;
    printf("%d ms of sleep took %d ms\n", total, (int)((weft_now() - start) / WEFT_MS(1)));

    weft_group_cancel(&workers);
    return weft_group_join(&workers);
}

int main(int argc, char **argv) {
    weft_config config = {.virtual_time = argc < 2 || strcmp(argv[1], "real") != 0};
    weft_queue *queue = weft_queue_new(sizeof(int), WEFT_UNBOUNDED);
    int result = queue ? weft_run_with(&config, drain, queue) : -ENOMEM;
    weft_queue_free(queue);
    return result < 0;
}
