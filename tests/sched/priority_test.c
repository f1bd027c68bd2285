/* Classes of priority: their order, their threads, and what a background task must not hold. */
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "sched/quota.h"
#include "support/child.h"
#include "support/run.h"

static const weft_priority classes[] = {WEFT_PRIORITY_URGENT, WEFT_PRIORITY_NORMAL,
                                        WEFT_PRIORITY_BACKGROUND};

static weft_task *spawn_as(weft_priority priority, weft_fn *fn, void *arg) {
    return weft_spawn_with(&(weft_task_options){.priority = priority}, fn, arg);
}

static int tell_priority(void *unused) {
    (void)unused;
    return (int)weft_set_priority(WEFT_PRIORITY_INHERIT);
}

static int ask_children(void *unused) {
    WEFT_GROUP(group, 0);
    weft_task *in_group;
    CHECK_OK(weft_group_spawn_with(&group, NULL, tell_priority, NULL, &in_group));
    CHECK_OK(weft_group_join(&group));
    CHECK_EQ(weft_task_result(in_group), tell_priority(unused));
    weft_task_release(in_group);
    return weft_join(weft_spawn(tell_priority, NULL));
}

TASK_TEST(priority, children_inherit_it) {
    CHECK_EQ(ask_children(NULL), WEFT_PRIORITY_NORMAL);
    weft_priority old = WEFT_PRIORITY_NORMAL;
    for (size_t i = 0; i < 3; i++) {
        CHECK_EQ(weft_join(spawn_as(classes[i], ask_children, NULL)), classes[i]);
        CHECK_EQ(weft_set_priority(classes[i]), old);
        CHECK_EQ(ask_children(NULL), classes[i]);
        old = classes[i];
    }
    CHECK(!spawn_as((weft_priority)4, tell_priority, NULL));
}

struct queue_up {
    weft_event gate;
    int last;
};

static void check_order(struct queue_up *line) {
    CHECK_GE(tell_priority(NULL), line->last);
    line->last = tell_priority(NULL);
}

static int start_and_pass_gate(void *arg) {
    struct queue_up *line = arg;
    check_order(line);
    CHECK_OK(weft_event_wait(&line->gate));
    check_order(line);
    return 0;
}

VIRTUAL_TEST(priority, higher_classes_start_and_resume_first) {
    struct queue_up line = {0};
    weft_task *tasks[90];
    for (int i = 0; i < 90; i++)
        tasks[i] = spawn_as(classes[2 - i % 3], start_and_pass_gate, &line);
    settle();
    CHECK_EQ(line.last, WEFT_PRIORITY_BACKGROUND);
    line.last = 0;
    weft_event_set(&line.gate);
    CHECK_OK(weft_gather(tasks, 90, NULL, 0));
}

static atomic_long turns[4];

static int take_turns(void *unused) {
    int own = tell_priority(unused);
    while (turns[WEFT_PRIORITY_BACKGROUND] < 3000) {
        turns[own]++;
        CHECK_OK(weft_yield());
    }
    return 0;
}

VIRTUAL_TEST(priority, each_class_keeps_a_small_share) {
    weft_task *tasks[3];
    for (int i = 0; i < 3; i++) tasks[i] = spawn_as(classes[i], take_turns, NULL);
    CHECK_OK(weft_gather(tasks, 3, NULL, 0));
    CHECK_GE(turns[WEFT_PRIORITY_NORMAL], 2000);
    CHECK_GE(turns[WEFT_PRIORITY_URGENT], 8 * turns[WEFT_PRIORITY_NORMAL]);
}

static int nice_of_thread(void *unused) {
    (void)unused;
    return getpriority(PRIO_PROCESS, (id_t)gettid()) + 20;
}

static bool is_on_background_thread(void) {
    return weft__this_worker()->role == WEFT__BACKGROUND_THREAD;
}

static int move_about(void *unused) {
    int usual = nice_of_thread(unused);
    weft_set_priority(WEFT_PRIORITY_BACKGROUND);
    CHECK(is_on_background_thread());
    CHECK_EQ(nice_of_thread(NULL), WEFT__MAX(usual, WEFT__BACKGROUND_NICE + 20));
    CHECK_EQ(weft_blocking(nice_of_thread, NULL), usual);
    CHECK_OK(weft_sleep(WEFT_US(100)));
    CHECK(is_on_background_thread());

    CHECK_OK(weft_pin());
    pid_t thread = gettid();
    CHECK(!is_on_background_thread());
    CHECK_OK(weft_sleep(WEFT_US(100)));
    CHECK_EQ(weft_join(weft_spawn(tell_priority, NULL)), WEFT_PRIORITY_BACKGROUND);
    CHECK_EQ(gettid(), thread);
    weft_unpin();
    CHECK_OK(weft_yield());
    CHECK(is_on_background_thread());

    weft_set_priority(WEFT_PRIORITY_URGENT);
    CHECK_EQ(nice_of_thread(NULL), usual);
    return 0;
}

Test(priority, a_background_task_has_a_thread_of_its_own_and_hands_its_nice_value_to_none) {
    run_on(2, move_about, NULL);
}

static int hold_locks(void *unused) {
    (void)unused;
    weft_mutex outer = {0}, inner = {0};
    weft_set_priority(WEFT_PRIORITY_BACKGROUND);
    CHECK_OK(weft_mutex_lock(&outer));
    CHECK_OK(weft_mutex_try_lock(&inner));
    CHECK_OK(weft_sleep(WEFT_US(100)));
    CHECK_OK(weft_mutex_unlock(&inner));
    CHECK(!is_on_background_thread());
    CHECK_EQ(ask_children(NULL), WEFT_PRIORITY_BACKGROUND);
    CHECK_OK(weft_mutex_unlock(&outer));
    CHECK(is_on_background_thread());

    weft_op lock = weft_op_lock(&outer);
    CHECK_OK(weft_select(&lock, 1));
    CHECK(!is_on_background_thread());
    CHECK_OK(weft_mutex_unlock(&outer));
    CHECK(is_on_background_thread());
    return 0;
}

Test(priority, a_background_task_is_on_a_worker_while_it_holds_a_lock) {
    run_on(2, hold_locks, NULL);
}

static atomic_int spinning;

static int spin_until_cancelled(void *unused) {
    (void)unused;
    spinning++;
    while (weft_check() == 0) continue;
    return 0;
}

/* More of them than there are background threads at first. */
static int serve_beside_spinners(void *unused) {
    (void)unused;
    WEFT_GROUP(group, 0);
    weft_task_options options = {.priority = WEFT_PRIORITY_BACKGROUND};
    for (int i = 0; i < 3; i++)
        CHECK_OK(weft_group_spawn_with(&group, &options, spin_until_cancelled, NULL, NULL));
    while (spinning < 3) CHECK_OK(weft_sleep(WEFT_MS(5)));
    weft_metrics metrics;
    weft_metrics_get(weft_runtime_current(), &metrics);
    CHECK_GE(metrics.background_threads, 3);
    return 0;
}

Test(priority, background_tasks_that_never_wait_stop_no_class) {
    run_on(2, serve_beside_spinners, NULL);
}

static atomic_bool is_open;

static int open_and_join(void *group) {
    weft_group_open(group, 0);
    is_open = true;
    CHECK_EQ(wait_forever(NULL), -ECANCELED);
    return weft_group_join(group);
}

Test(priority, nor_do_they_if_a_plain_thread_spawns_the_first_into_an_idle_runtime) {
    weft_runtime *runtime;
    CHECK_OK(weft_runtime_start(&runtime, &(weft_config){.workers = 2}));
    weft_group group;
    weft_task *owner = weft_runtime_spawn(runtime, open_and_join, &group);
    while (!is_open || !runtime->monitor_asleep) usleep(1000);
    weft_task_options options = {.priority = WEFT_PRIORITY_BACKGROUND};
    for (int i = 0; i < 3; i++)
        CHECK_OK(weft_group_spawn_with(&group, &options, spin_until_cancelled, NULL, NULL));
    while (spinning < 3) usleep(1000);
    weft_cancel(owner);
    CHECK_OK(weft_join(owner));
    weft_runtime_free(runtime);
}

enum { ITEMS = 200 };

static int pass_items_on(void *arg) {
    weft_queue **queues = arg;
    for (int i = 0, item; i < ITEMS; i++) {
        CHECK_OK(weft_queue_get(queues[0], &item));
        CHECK_OK(weft_queue_put(queues[1], &item));
    }
    return 0;
}

TASK_TEST(priority, items_flow_across_classes) {
    weft_queue *queues[4];
    weft_task *tasks[3];
    for (int i = 0; i < 4; i++) queues[i] = weft_queue_new(sizeof(int), i ? 2 : ITEMS);
    for (int i = 0; i < 3; i++)
        tasks[i] = spawn_as(classes[(i + 1) % 3], pass_items_on, &queues[i]);
    for (int i = 0; i < ITEMS; i++) CHECK_OK(weft_queue_put(queues[0], &i));
    for (int i = 0, item; i < ITEMS; i++) {
        CHECK_OK(weft_queue_get(queues[3], &item));
        CHECK_EQ(item, i);
    }
    CHECK_OK(weft_gather(tasks, 3, NULL, 0));
    for (int i = 0; i < 4; i++) weft_queue_free(queues[i]);
}

static int wait_briefly_then_for_ever(void *unused) {
    {
        WEFT_TIMEOUT(WEFT_US(200));
        CHECK_EQ(wait_forever(unused), -ETIMEDOUT);
    }
    spinning++;
    return wait_forever(unused);
}

TASK_TEST(priority, deadlines_cancels_and_dumps_reach_each_class) {
    spinning = 0;
    weft_task *tasks[3];
    for (int i = 0; i < 3; i++) tasks[i] = spawn_as(classes[i], wait_briefly_then_for_ever, NULL);
    while (spinning < 3) CHECK_OK(weft_sleep(WEFT_US(200)));
    char *text;
    CHECK_GE(weft_dump_text(weft_runtime_current(), &text), 0);
    CHECK_CONTAINS(text, ", urgent\n");
    CHECK_CONTAINS(text, ", background\n");
    free(text);
    for (int i = 0; i < 3; i++) {
        weft_cancel(tasks[i]);
        CHECK_EQ(weft_join(tasks[i]), -ECANCELED);
    }
}

static long sleeps_of_thread(void) {
    struct rusage usage;
    CHECK_OK(getrusage(RUSAGE_THREAD, &usage));
    return usage.ru_nvcsw;
}

/* The loop never waits, so it is one turn, and sleeps only if it is interrupted. */
static int compute_under_a_quota(void *unused) {
    (void)unused;
    weft_set_priority(WEFT_PRIORITY_BACKGROUND);
    weft_runtime_current()->quota = 200;
    CHECK_OK(weft_sleep(WEFT_MS(1))); /* a thread looks at the quota between turns */
    for (long before = sleeps_of_thread(); sleeps_of_thread() < before + 20;)
        (void)weft_now(); /* ThreadSanitizer holds a signal back until such a call */
    return 0;
}

static int is_sigurg_handled(void *unused) {
    (void)unused;
    struct sigaction action;
    CHECK_OK(sigaction(SIGURG, NULL, &action));
    return action.sa_handler != SIG_DFL;
}

Test(priority, a_quota_interrupts_a_long_turn_and_then_gives_its_signal_back) {
    run_on(2, compute_under_a_quota, NULL);
    CHECK(!is_sigurg_handled(NULL));
}

Test(priority, a_forked_child_has_the_signal_of_a_quota_back) {
    weft_runtime *runtime;
    CHECK_OK(weft_runtime_start(&runtime, &(weft_config){.workers = 2}));
    CHECK_OK(weft_join(weft_runtime_spawn(runtime, compute_under_a_quota, NULL)));
    CHECK(is_sigurg_handled(NULL));
    CHECK_OK(run_in_child(is_sigurg_handled, NULL).exit_code);
    weft_runtime_free(runtime);
}

static weft_signals *signals;

static int catch_sigurg_under_a_quota(void *unused) {
    CHECK_OK(compute_under_a_quota(unused));
    CHECK_OK(weft_signals_open(&signals, (const int[]){SIGURG}, 1));
    CHECK_OK(compute_under_a_quota(unused));
    {
        WEFT_TIMEOUT(WEFT_MS(1));
        CHECK_EQ(weft_signals_wait(signals), -ETIMEDOUT);
    }
    CHECK_OK(kill(getpid(), SIGURG));
    CHECK_EQ(weft_signals_wait(signals), SIGURG);
    return 0;
}

Test(priority, a_later_set_of_signals_sees_nothing_of_a_quota) {
    run_on(2, catch_sigurg_under_a_quota, NULL);
    weft_signals_close(signals); /* this puts back a handler that nobody needs now */
    run_on(2, compute_under_a_quota, NULL);
    CHECK(!is_sigurg_handled(NULL));
}

/* The kernel stops a process that uses more than its quota in any period of 100 ms. */
Test(priority, background_work_leaves_the_workers_their_part_of_a_quota) {
    for (unsigned quota = 500; quota <= 8000; quota += 1500) {
        struct weft__quota_account account = {0};
        int64_t used[1001] = {0};
        bool is_spent = false;
        for (int ms = 1; ms <= 1000; ms++) {
            int64_t serving = ms / 150 % 2 ? WEFT_US(quota) * 8 / 10 : 0;
            int64_t computing = is_spent ? 0 : WEFT_MS(WEFT__MAX(quota / 1000, 2U) - 1);
            used[ms] = used[ms - 1] + serving + computing;
            is_spent = weft__quota_is_spent(&account, quota, WEFT_MS(ms), used[ms]);
            if (ms >= 100) CHECK_LE(used[ms] - used[ms - 100], 100 * WEFT_US(quota));
        }
        CHECK_GE(used[1000], 600 * WEFT_US(quota));
    }
}
