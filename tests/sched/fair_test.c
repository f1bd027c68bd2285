/* Time is shared between origins and between trees, and a recursion holds few stacks. */
#include <stdatomic.h>

#include "support/run.h"

static int do_nothing(void *unused) {
    (void)unused;
    return 0;
}

static int fan_out(int count, weft_fn *fn, void *arg) {
    WEFT_GROUP(group, 0);
    for (int i = 0; i < count; i++) CHECK_OK(weft_group_spawn(&group, fn, arg));
    return weft_group_join(&group);
}

static int count_yields(void *count) {
    while (weft_yield() == 0) ++*(long *)count;
    return 0;
}

VIRTUAL_TEST(fair, a_fan_out_gets_as_much_time_as_all_that_yield_together) {
    long yields = 0;
    WEFT_GROUP(group, 0);
    for (int i = 0; i < 500; i++) CHECK_OK(weft_group_spawn(&group, count_yields, &yields));
    CHECK_OK(weft_yield());
    yields = 0;
    CHECK_OK(fan_out(1000, do_nothing, NULL));
    CHECK_GE(yields, 400);
    CHECK_LE(yields, 1100);
}

static long requests;

static int make_requests(void *count) {
    for (; requests < 4000; requests++) {
        CHECK_OK(fan_out(20, do_nothing, NULL));
        ++*(long *)count;
    }
    return 0;
}

VIRTUAL_TEST(fair, clients_whose_requests_fan_out_get_equal_service) {
    enum { CLIENTS = 50 };
    long counts[CLIENTS] = {0};
    WEFT_GROUP(group, 0);
    for (int i = 0; i < CLIENTS; i++) CHECK_OK(weft_group_spawn(&group, make_requests, &counts[i]));
    CHECK_OK(weft_group_join(&group));
    for (int i = 0; i < CLIENTS; i++)
        for (int j = 0; j < CLIENTS; j++) CHECK_LE(counts[i], 2 * counts[j]);
}

struct overrun {
    int64_t deadline;
    int late_starts;
};

static int check_and_compute(void *arg) {
    struct overrun *overrun = arg;
    int error = weft_check();
    if (error) return error;
    int64_t start = weft_now();
    overrun->late_starts += start > overrun->deadline;
    while (weft_now() < start + WEFT_MS(1)) continue;
    return 0;
}

static int time_out_over_children(void *unused) {
    (void)unused;
    struct overrun overrun = {weft_now() + WEFT_MS(5)};
    WEFT_DEADLINE(overrun.deadline);
    CHECK_EQ(fan_out(200, check_and_compute, &overrun), -ETIMEDOUT);
    /* The parent's own turn, in which it spawned them, may have put its origin in debt. */
    CHECK_LE(overrun.late_starts, 50);
    return 0;
}

Test(fair, a_deadline_is_not_kept_waiting_by_unstarted_children) {
    run_on(1, time_out_over_children, NULL);
}

static atomic_int with_stacks, most_with_stacks;

static int fib(intptr_t n);

static int fib_task(void *n) {
    int count = ++with_stacks;
    if (count > most_with_stacks) most_with_stacks = count;
    int result = fib((intptr_t)n);
    with_stacks--;
    return result;
}

static int fib(intptr_t n) {
    if (n < 2) return (int)n;
    weft_task *child = weft_spawn(fib_task, (void *)(n - 1));
    int smaller = fib(n - 2);
    return weft_join(child) + smaller;
}

enum { DEPTH = 24 };

static int recurse(void *most) {
    most_with_stacks = 0;
    CHECK_EQ(fib(DEPTH), 46368);
    CHECK_LE(most_with_stacks, (intptr_t)most);
    return 0;
}

Test(fair, a_recursion_holds_stacks_by_its_depth) {
    run_virtual(recurse, (void *)(8 * DEPTH));
    /* A thread that is stuck may lose each of its families to another. Breadth first takes 28,000.
     */
    run_on(2, recurse, (void *)(4 * DEPTH * DEPTH));
}

static bool has_begun;

static int begin(void *unused) {
    (void)unused;
    has_begun = true;
    return 0;
}

/* Each level leaves a child unstarted beneath the next. */
static int recurse_until_begun(void *depth) {
    while (!depth && !has_begun) CHECK_OK(weft_join(weft_spawn(do_nothing, NULL)));
    if (!depth) return 0;
    weft_task *tasks[] = {weft_spawn(recurse_until_begun, (void *)((intptr_t)depth - 1)),
                          weft_spawn(do_nothing, NULL)};
    return weft_gather(tasks, 2, NULL, 0);
}

VIRTUAL_TEST(fair, no_recursion_starves_an_older_parents_child) {
    weft_task *tasks[] = {weft_spawn(recurse_until_begun, (void *)20), weft_spawn(begin, NULL)};
    CHECK_OK(weft_gather(tasks, 2, NULL, 0));
}

static int compute_until_told(void *running) {
    *(atomic_bool *)running = true;
    int error;
    while ((error = weft_check()) == 0) continue;
    return error;
}

static enum { BY_JOIN, BY_GATHER, BY_GROUP } way;

static int join_within(int64_t timeout, void *running) {
    WEFT_GROUP(group, 0);
    weft_task *child = way == BY_GROUP ? NULL : weft_spawn(compute_until_told, running);
    if (!child) CHECK_OK(weft_group_spawn(&group, compute_until_told, running));
    WEFT_TIMEOUT(timeout);
    if (!child) return weft_group_join(&group);
    return way == BY_JOIN ? weft_join(child) : weft_gather(&child, 1, NULL, 0);
}

static int join_under_deadline(void *running) {
    return join_within(WEFT_MS(2), running);
}

static int join_for_ever(void *running) {
    return join_within(WEFT_FOREVER, running);
}

struct parent {
    weft_fn *fn;
    atomic_bool running;
};

/* After many short children, so that the parent's own runs within its stretch. */
static int warm_up_and_join(void *arg) {
    struct parent *parent = arg;
    CHECK_EQ(fib(12), 144);
    weft_task *tasks[40];
    for (int i = 0; i < 39; i++) tasks[i] = weft_spawn(do_nothing, NULL);
    tasks[39] = weft_spawn(parent->fn, &parent->running);
    return weft_gather(tasks, 40, NULL, 0);
}

static int reach_children(void *unused) {
    (void)unused;
    for (int i = 0; i < 5; i++) {
        CHECK_EQ(warm_up_and_join(&(struct parent){join_under_deadline}), -ETIMEDOUT);
        struct parent parent = {join_for_ever};
        weft_task *task = weft_spawn(warm_up_and_join, &parent);
        while (!parent.running) CHECK_OK(weft_sleep(WEFT_US(200)));
        weft_cancel(task);
        CHECK_EQ(weft_join(task), -ECANCELED);
    }
    return 0;
}

Test(fair, a_joiners_deadline_and_cancel_reach_a_child_that_it_runs_directly) {
    for (way = BY_JOIN; way <= BY_GROUP; way++) run_on(2, reach_children, NULL);
}
