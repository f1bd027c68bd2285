/* Three named tasks take a step each second, interleaved. */
#include <stdio.h>
#include <weft/weft.h>

static int factorial(void *arg) {
    const char *name = weft_task_name(weft_self());
    int number = *(int *)arg;
    int product = 1;
    for (int i = 2; i <= number; i++) {
        printf("Task %s: multiplying by %d\n", name, i);
        int error = weft_sleep(WEFT_SECONDS(1));
        if (error) return error;
        product *= i;
    }
    printf("Task %s: %d! = %d\n", name, number, product);
    return product;
}

static int compute_three(void *unused) {
    (void)unused;
    const char *names[3] = {"A", "B", "C"};
    int numbers[3] = {2, 3, 4};
    weft_task *tasks[3];
    for (int i = 0; i < 3; i++)
        tasks[i] = weft_spawn_with(&(weft_task_options){.name = names[i]}, factorial, &numbers[i]);

    int results[3];
    int error = weft_gather(tasks, 3, results, 0);
    printf("Results: %d, %d, %d\n", results[0], results[1], results[2]);
    return error;
}

int main(void) {
    /* On one worker, tasks that are due together take their turns in a fixed order. */
    return weft_run_with(&(weft_config){.workers = 1}, compute_three, NULL) < 0;
}
