/* Ask three mirrors, take the fastest answer, and cancel the others. */
#include <stdio.h>
#include <weft/weft.h>

struct mirror {
    const char *name;
    int64_t delay;
};

static int ask(void *mirror) {
    return weft_sleep(((struct mirror *)mirror)->delay);
}

static int race(void *unused) {
    (void)unused;
    struct mirror mirrors[3] = {
        {"far", WEFT_SECONDS(20)}, {"near", WEFT_MS(100)}, {"busy", WEFT_SECONDS(10)}};
    weft_task *tasks[3];
    weft_op ops[3];
    for (int i = 0; i < 3; i++) {
        tasks[i] = weft_spawn(ask, &mirrors[i]);
        ops[i] = weft_op_done(tasks[i]);
    }

    int fastest = weft_select(ops, 3);
    if (fastest >= 0) printf("The fastest is %s\n", mirrors[fastest].name);

    /* A select only waits: the losers run on until they are cancelled. */
    for (int i = 0; i < 3; i++) {
        weft_cancel(tasks[i]);
        printf("%s: %s\n", mirrors[i].name, weft_join(tasks[i]) == 0 ? "answered" : "cancelled");
    }
    return fastest;
}

int main(void) {
    return weft_run(race, NULL) < 0;
}
