/* Three waits of a second take three seconds in sequence, and one as tasks. */
#include <stdio.h>
#include <weft/weft.h>

static int wait_a_second(void *unused) {
    (void)unused;
    return weft_sleep(WEFT_SECONDS(1));
}

static int seconds_since(int64_t start) {
    return (int)((weft_now() - start) / WEFT_SECONDS(1));
}

static int compare(void *unused) {
    int64_t start = weft_now();
    for (int i = 0; i < 3; i++) wait_a_second(unused);
    printf("In sequence: %d s\n", seconds_since(start));

    start = weft_now();
    weft_task *tasks[3];
    for (int i = 0; i < 3; i++) tasks[i] = weft_spawn(wait_a_second, NULL);
    int error = weft_gather(tasks, 3, NULL, 0);
    printf("Together: %d s\n", seconds_since(start));
    return error;
}

int main(void) {
    return weft_run(compare, NULL) < 0;
}
