/* Run a task, sleep, and return a result. */
#include <stdio.h>
#include <weft/weft.h>

static int greet(void *name) {
    puts("Hello ...");
    int error = weft_sleep(WEFT_MS(100)); /* the thread is free for other tasks meanwhile */
    if (error) return error;
    printf("... %s!\n", (char *)name);
    return 42;
}

int main(void) {
    char name[] = "world";
    int result = weft_run(greet, name);
    printf("The task returned %d.\n", result);
    return result < 0;
}
