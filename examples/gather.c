/* Gathered tasks end in any order, and report in the order of the arguments. */
#include <stdio.h>
#include <weft/weft.h>

static int wait_for(void *arg) {
    int seconds = *(int *)arg;
    int error = weft_sleep(WEFT_SECONDS(seconds));
    if (error) return error;
    printf("The wait of %d s is over\n", seconds);
    return seconds;
}

static int gather_three(void *unused) {
    (void)unused;
    int64_t start = weft_now();
    int seconds[3] = {2, 3, 1}; /* the tasks may borrow these: the gather outlasts them */
    weft_task *tasks[3];
    for (int i = 0; i < 3; i++) tasks[i] = weft_spawn(wait_for, &seconds[i]);

    int results[3];
    int error = weft_gather(tasks, 3, results, 0);
    printf("Results: %d, %d, %d, after %d s\n", results[0], results[1], results[2],
           (int)((weft_now() - start) / WEFT_SECONDS(1)));
    return error;
}

int main(void) {
    return weft_run(gather_three, NULL) < 0;
}
