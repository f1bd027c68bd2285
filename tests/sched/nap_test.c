/* Which workers count as napping. The tests play the workers, and so own their records. */
#include "base/clock.h"
#include "sched/nap.h"
#include "sched/scheduler.h"
#include "support/run.h"

static weft_runtime runtime;
static struct weft__worker first, second;
static struct weft__poller poller;
static weft_task task = {.place = WEFT__ON_STACK};

static void set_up(void) {
    static struct weft__worker *workers[] = {&first, &second};
    runtime.workers = workers;
    runtime.slot_count = runtime.worker_count = 2;
    for (unsigned i = 0; i < 2; i++) {
        weft__deque_init(&workers[i]->deque);
        workers[i]->runtime = &runtime;
        workers[i]->index = i;
        workers[i]->poller = &poller;
        workers[i]->kept = 1;
        workers[i]->pace.began = weft__clock() + WEFT_SECONDS(3600); /* never long ago */
    }
}

TestSuite(nap, .init = set_up);

static void sleep_often(struct weft__worker *worker, int times, unsigned turns, int64_t length) {
    while (times--) {
        worker->pace.switches += turns;
        weft__nap_count(worker, worker->pace.began - length);
    }
}

static bool hands_on(struct weft__worker *worker) {
    CHECK(weft__deque_push(&worker->deque, &task));
    bool merged = weft__nap_merge(worker);
    CHECK(weft__deque_pop(merged ? &first.deque : &worker->deque, false) == &task);
    return merged;
}

Test(nap, the_later_of_two_nappers_hands_its_tasks_on) {
    sleep_often(&first, 32, 2, WEFT_US(50));
    sleep_often(&second, 31, 2, WEFT_US(50));
    CHECK(!hands_on(&first) && !hands_on(&second));
    sleep_often(&second, 1, 2, WEFT_US(50));
    CHECK(hands_on(&second));
    CHECK(!hands_on(&second));
}

Test(nap, a_long_sleep_or_much_work_breaks_the_habit) {
    sleep_often(&first, 32, 2, WEFT_US(50));
    sleep_often(&second, 32, 2, WEFT_US(50));
    sleep_often(&second, 1, 2, WEFT_MS(1));
    CHECK(!hands_on(&second));
    sleep_often(&second, 32, 50, WEFT_US(50));
    CHECK(!hands_on(&second));
    second.kept = 0;
    sleep_often(&second, 32, 1, WEFT_US(50));
    CHECK(!hands_on(&second));
}

Test(nap, one_that_has_stopped_napping_is_given_nothing) {
    first.pace.began = weft__clock() - WEFT_MS(1);
    sleep_often(&first, 32, 2, WEFT_US(50));
    sleep_often(&second, 32, 2, WEFT_US(50));
    CHECK(!hands_on(&second));
}
