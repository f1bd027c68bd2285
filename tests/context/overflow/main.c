/* Overflows a task's stack in a process of its own, for where the suite cannot fork one. */
#include <weft/weft.h>

static volatile bool go_deeper = true;

static __attribute__((noinline)) int recurse(void *arg) {
    volatile int depth = go_deeper ? recurse(arg) : 0;
    return depth + 1;
}

static int start(void *arg) {
    return weft_join(weft_spawn_with(&(weft_task_options){.name = "culprit"}, recurse, arg));
}

int main(void) {
    return weft_run(start, NULL);
}
