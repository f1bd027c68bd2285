#include "support/run.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

void run_on(unsigned workers, weft_fn *fn, void *arg) {
    (void)snprintf(check_runtime, sizeof check_runtime, "[workers: %u]", workers);
    CHECK_OK(weft_run_with(&(weft_config){.workers = workers}, fn, arg));
}

void run_on_each(weft_fn *fn, void *arg) {
    run_on(1, fn, arg);
    run_on(2, fn, arg);
    run_on(getenv("WEFT_WORKERS") ? 0 : 8, fn, arg);
}

void run_shuffled(uint64_t seed, weft_fn *fn, void *arg) {
    (void)snprintf(check_runtime, sizeof check_runtime, "[virtual, shuffle: %" PRIu64 "]", seed);
    CHECK_OK(weft_run_with(&(weft_config){.virtual_time = true, .shuffle = seed}, fn, arg));
}

void run_virtual(weft_fn *fn, void *arg) {
    run_shuffled(0, fn, arg);
}

void settle(void) {
    WEFT_SHIELD();
    CHECK_OK(weft_sleep(1));
}

int wait_forever(void *unused) {
    (void)unused;
    return weft_sleep(WEFT_FOREVER);
}
