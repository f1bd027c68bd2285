/* The phases that need only the scheduler: spawn, yield and sleep. */
#include "phase.h"

#include <inttypes.h>

enum { BROODS = 20, BROOD_SIZE = 5, YIELDS = 20 * SAMPLE_EVERY, SLEEPS = 20 };

static int answer(void *arg) {
    return (int)(scramble((uintptr_t)arg) >> 33);
}

static int spawn_broods(struct run *run, size_t id) {
    for (size_t brood = 0; brood < BROODS; brood++) {
        uintptr_t first = (id * BROODS + brood) * BROOD_SIZE;
        weft_task *children[BROOD_SIZE];
        int results[BROOD_SIZE];
        int64_t began = weft_now();
        for (size_t i = 0; i < BROOD_SIZE; i++)
            children[i] = weft_spawn(answer, (void *)(first + i));
        for (size_t i = 0; i < BROOD_SIZE; i++) results[i] = weft_join(children[i]);
        histogram_add(&run->latencies, weft_now() - began);
        for (size_t i = 0; i < BROOD_SIZE; i++) {
            if (results[i] < 0) return fail_call(run, "weft_join", results[i]);
            uint64_t expected = (uint64_t)answer((void *)(first + i));
            TRY(run, expect(run, "a child's result", (uint64_t)results[i], expected));
        }
    }
    return 0;
}

int run_spawn(struct run *run) {
    return run_crowd(run, &(struct crowd){run->tasks, spawn_broods, BROODS * BROOD_SIZE, BROODS});
}

static int yield_often(struct run *run, size_t id) {
    weft_task *self = weft_self();
    volatile uint64_t on_stack = scramble(id);
    for (size_t i = 0; i < YIELDS; i++) {
        bool timed = (i + id) % SAMPLE_EVERY == 0;
        int64_t began = timed ? weft_now() : 0;
        TRY(run, weft_yield());
        if (timed) histogram_add(&run->latencies, weft_now() - began);
        if (weft_self() != self) return fail(run, "a task came back from a yield as another");
        on_stack += i;
    }
    return expect(run, "a sum on a task's stack", on_stack,
                  scramble(id) + YIELDS * (YIELDS - 1) / 2);
}

int run_yield(struct run *run) {
    return run_crowd(run, &(struct crowd){run->tasks, yield_often, YIELDS, YIELDS / SAMPLE_EVERY});
}

static int sleep_often(struct run *run, size_t id) {
    for (size_t i = 0; i < SLEEPS; i++) {
        int64_t nap = WEFT_MS(5) + (int64_t)(scramble(id * SLEEPS + i) % WEFT_MS(10));
        int64_t began = weft_now();
        TRY(run, weft_sleep(nap));
        int64_t late = weft_now() - began - nap;
        if (late < 0) return fail(run, "a sleep was %" PRId64 " ns short", -late);
        histogram_add(&run->latencies, late);
    }
    return 0;
}

int run_sleep(struct run *run) {
    return run_crowd(run, &(struct crowd){run->tasks, sleep_often, SLEEPS, SLEEPS});
}
