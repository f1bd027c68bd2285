#include <alloca.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include "base/compiler.h"
#include "helpers.h"
#include "support/logs.h"
#include "support/run.h"

static weft_mutex accounts_lock;

FRAME static int inner_step(void) {
    return keep(weft_mutex_lock(&accounts_lock));
}

FRAME static int outer_step(size_t size) {
    volatile char *scratch = alloca(size); /* so that this frame is found by its frame pointer */
    scratch[0] = 0;
    return keep(inner_step());
}

FRAME static int transfer(void *unused) {
    (void)unused;
    WEFT_TIMEOUT(WEFT_SECONDS(30));
    return keep(outer_step((size_t)keep(100)));
}

VIRTUAL_TEST(dump, shows_name_wait_deadline_group_and_backtrace) {
    CHECK_OK(weft_mutex_lock(&accounts_lock));
    weft_group group;
    weft_group_open(&group, 0);
    CHECK_OK(
        weft_group_spawn_with(&group, &(weft_task_options){.name = "payer"}, transfer, NULL, NULL));
    CHECK_OK(weft_sleep(WEFT_SECONDS(5)));

    char *text = dump_now();
    CHECK_CONTAINS(text, ": 2 tasks");
    CHECK_IN_ORDER(text, "\"payer\": waiting in weft_mutex_lock on accounts_lock\n",
                   "  function: transfer\n", "  deadline: in 25 s\n", "  group: 0x", "\"main\" (",
                   "    inner_step (inspect_test+0x", "    outer_step (", "    transfer (");
    CHECK_THAT(!strstr(text, "run_tasks") && !strstr(text, "..."), "no clean end in:\n%s", text);
    free(text);
    weft_group_close(&group);
    weft_mutex_unlock(&accounts_lock);
}

static int sleep_for(void *seconds) {
    return weft_sleep(WEFT_SECONDS((intptr_t)seconds));
}

VIRTUAL_TEST(dump, folds_tasks_that_differ_in_name_and_time) {
    weft_group group;
    weft_group_open(&group, 0);
    for (intptr_t i = 1; i <= 20; i++) {
        char name[16];
        snprintf(name, sizeof name, "peer-%d", (int)i);
        CHECK_OK(weft_group_spawn_with(&group, &(weft_task_options){.name = name}, sleep_for,
                                       (void *)(i + 1), NULL));
    }
    CHECK_OK(weft_sleep(WEFT_SECONDS(1)));
    char *text = dump_now();
    CHECK_IN_ORDER(text, "\n20 tasks \"peer-", " and 12 more: waiting in weft_sleep\n",
                   "  wake: in 1 s to 20 s\n");
    free(text);
    weft_group_close(&group);
}

static weft_event never;

static int after_wait(void *unused, int result) {
    (void)unused;
    return result;
}

static int wait_without_stack(void *unused) {
    WEFT_TIMEOUT(WEFT_MS(1500));
    return weft_then(weft_op_event(&never), after_wait, unused);
}

static int select_event_or_sleep(void *unused) {
    (void)unused;
    weft_op ops[] = {weft_op_event(&never), weft_op_sleep(WEFT_SECONDS(7)), weft_op_event(&never)};
    return weft_select(ops, 3);
}

static int sleep_shielded(void *unused) {
    (void)unused;
    WEFT_SHIELD();
    return weft_sleep(WEFT_SECONDS(1));
}

VIRTUAL_TEST(dump, tells_each_kind_of_wait) {
    weft_task *tasks[] = {weft_spawn(wait_without_stack, NULL),
                          weft_spawn(select_event_or_sleep, NULL),
                          weft_spawn_with(&(weft_task_options){.pinned = true}, sleep_shielded, 0)};
    settle();
    weft_cancel(tasks[2]);
    char *text = dump_now();
    CHECK_CONTAINS(text, ": waiting in weft_event_wait on never, with no stack\n"
                         "  next step: after_wait\n  deadline: in 1.5 s\n");
    CHECK_CONTAINS(text, ": waiting in weft_event_wait or weft_sleep\n"
                         "  function: select_event_or_sleep\n  wake: in 7 s\n");
    CHECK_CONTAINS(text, ": waiting in weft_sleep, cancelled, shielded, pinned\n");
    free(text);
    weft_gather(tasks, 3, NULL, WEFT_KEEP_GOING);
}

VIRTUAL_TEST(dump, keeps_odd_names_as_text) {
    weft_task *task = weft_spawn_with(&(weft_task_options){.name = ODD_NAME}, wait_forever, NULL);
    settle();
    const char *shown = "\"a\\\"b\\\\c\\x0a\\x1b%s\\xff\\xc2\\x85\xc3\xa9\"";
    char *text = dump_now();
    CHECK_CONTAINS(text, shown);
    free(text);
    logs_capture();
    CHECK_OK(weft_dump(weft_runtime_current()));
    CHECK_LOGGED(shown);
    weft_cancel(task);
    weft_join(task);
}

enum { MANY = WEFT__TSAN || WEFT__ASAN ? 500 : 10000 };

static int dump_many(void *unused) {
    weft_group group;
    weft_group_open(&group, 0);
    for (int i = 0; i < MANY; i++) CHECK_OK(weft_group_spawn(&group, wait_forever, unused));
    settle();
    char *text = dump_now();
    char expected[64];
    snprintf(expected, sizeof expected, "\n%d tasks: waiting in ", MANY);
    CHECK_CONTAINS(text, expected);
    CHECK_LE(count_of(text, "\n"), 40);
    free(text);
    weft_group_close(&group);
    return 0;
}

Test(dump, fits_many_tasks_on_a_screen) {
    run_virtual(dump_many, NULL);
}

static int wait_on_child(void *unused) {
    return weft_join(weft_spawn_with(&(weft_task_options){.name = "child"}, wait_forever, unused));
}

Test(dump, follows_a_deadlock_under_virtual_time) {
    logs_capture();
    CHECK_EQ(weft_run_with(&(weft_config){.virtual_time = true}, wait_on_child, NULL), -EDEADLK);
    CHECK_LOGGED("dump of runtime", "2 tasks, 2 waiting");
    CHECK_LOGGED("\"main\": waiting in weft_join on 0x");
    CHECK_LOGGED("\"child\": waiting in ");
}

static int yield_until_released(void *stuck) {
    while (!atomic_load(&((struct stuck *)stuck)->released)) weft_yield();
    return 0;
}

static int hold_up_others(void *stuck) {
    weft_task *ready = weft_spawn(yield_until_released, stuck);
    weft_yield();
    weft_task *unstarted = weft_spawn(yield_until_released, stuck);
    compute_until_released(stuck);
    return weft_join(ready) | weft_join(unstarted);
}

Test(dump, shows_what_a_stuck_worker_holds_up) {
    need_samples();
    logs_capture();
    weft_runtime *runtime = start_runtime(1);
    struct stuck stuck;
    weft_task *task = stuck_start(&stuck, runtime, hold_up_others);
    char *text = dump_showing(runtime, "computing");
    CHECK_IN_ORDER(text, "3 tasks, 1 running, 1 ready, 1 not started\n",
                   ": running on worker 0, computing\n", "    compute_until_released (",
                   "    hold_up_others (", ": ready\n", "    yield_until_released (",
                   ": not started\n  function: yield_until_released\n");
    free(text);
    stuck_end(&stuck, task);
    weft_runtime_free(runtime);
}

Test(dump, shows_a_task_that_sleeps_in_the_kernel) {
    need_samples();
    logs_capture();
    weft_runtime *runtime = start_runtime(2);
    struct stuck stuck;
    weft_task *task = stuck_start(&stuck, runtime, block_until_released);
    char *text = dump_showing(runtime, "asleep in the kernel");
    CHECK_IN_ORDER(text, "poll (", "    poll_with_big_frame (", "    block_until_released (");
    CHECK_THAT(!strstr(text, "leave_stale_frames"), "a stale frame in:\n%s", text);
    free(text);
    stuck_end(&stuck, task);
    weft_runtime_free(runtime);
}

static int churn(void *depth) {
    if (!depth) return (uintptr_t)weft_self() % 3 ? weft_sleep(1000) : wait_without_stack(NULL);
    weft_group group;
    weft_group_open(&group, WEFT_KEEP_GOING);
    for (int i = 0; i < 4; i++)
        CHECK_OK(weft_group_spawn_with(&group, &(weft_task_options){.name = "churn"}, churn,
                                       (void *)((uintptr_t)depth - 1), NULL));
    weft_yield();
    weft_group_close(&group);
    return 0;
}

static int churn_until_cancelled(void *unused) {
    (void)unused;
    while (!weft_check()) churn((void *)3);
    return 0;
}

static int dump_often(void *unused) {
    (void)unused;
    for (int i = 0; i < 10; i++) {
        char *text = dump_now();
        CHECK_CONTAINS(text, "function: churn_until_cancelled\n");
        free(text);
    }
    return 0;
}

TASK_TEST(dump, races_with_tasks_that_come_and_go_and_with_other_dumps) {
    weft_task *churner = weft_spawn(churn_until_cancelled, NULL);
    weft_task *dumpers[] = {weft_spawn(dump_often, NULL), weft_spawn(dump_often, NULL)};
    CHECK_OK(weft_gather(dumpers, 2, NULL, 0));
    weft_cancel(churner);
    CHECK_OK(weft_join(churner));
}

Test(dump_signal, works_with_all_workers_stuck_and_covers_each_runtime) {
    logs_capture();
    CHECK_OK(weft_dump_on_signal(SIGUSR1));
    weft_runtime *runtimes[] = {start_runtime(2), start_runtime(1)};
    struct stuck stuck[3];
    weft_task *tasks[] = {stuck_start(&stuck[0], runtimes[0], compute_until_released),
                          stuck_start(&stuck[1], runtimes[0], compute_until_released),
                          stuck_start(&stuck[2], runtimes[1], block_until_released)};
    raise(SIGUSR1);
    await_logged("  function: compute_until_released", 2);
    await_logged("  function: block_until_released", 1);
    for (size_t i = 0; i < 3; i++) stuck_end(&stuck[i], tasks[i]);
    weft_runtime_free(runtimes[0]);
    weft_runtime_free(runtimes[1]);
    CHECK_OK(weft_dump_on_signal(0));
    CHECK_EQ(LOGS_COUNT("dump of runtime"), 2);
}

static void own_handler(int number) {
    (void)number;
}

Test(dump_signal, takes_only_a_free_signal_and_gives_it_back) {
    signal(SIGUSR1, own_handler);
    signal(SIGQUIT, SIG_IGN); /* as a shell does for a job in the background */
    CHECK_OK(weft_dump_on_signal(0));
    CHECK_OK(weft_dump_on_signal(SIGQUIT));
    CHECK_OK(weft_dump_on_signal(SIGQUIT));
    CHECK_EQ(weft_dump_on_signal(SIGUSR1), -EBUSY);
    CHECK_EQ(weft_dump_on_signal(SIGKILL), -EINVAL);
    CHECK_EQ(weft_dump_on_signal(SIGSEGV), -EINVAL);
    CHECK_EQ(weft_dump_on_signal(-1), -EINVAL);
    CHECK_EQ(weft_dump_on_signal(1000), -EINVAL);
    CHECK(handler_of(SIGUSR1) == own_handler);
    CHECK(handler_of(SIGQUIT) != SIG_IGN);

    CHECK_OK(weft_dump_on_signal(SIGUSR2));
    CHECK(handler_of(SIGQUIT) == SIG_IGN);
    CHECK_OK(weft_dump_on_signal(0));
    CHECK(handler_of(SIGUSR2) == SIG_DFL);
}

#if !WEFT__ASAN && !WEFT__TSAN /* which must be told of each stack */
static void sleep_a_while(void) {
    CHECK_OK(weft_sleep(WEFT_SECONDS(2)));
}

/* Nothing can be read above the stack's top. */
static int sleep_on_a_foreign_stack(void *unused) {
    (void)unused;
    const size_t size = 65536;
    char *stack = mmap(NULL, 2 * size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK_OK(mprotect(stack, size, PROT_READ | PROT_WRITE));
    ucontext_t home;
    ucontext_t away;
    CHECK_OK(getcontext(&away));
    away.uc_stack = (stack_t){.ss_sp = stack, .ss_size = size};
    away.uc_link = &home;
    makecontext(&away, sleep_a_while, 0);
    CHECK_OK(swapcontext(&home, &away));
    return munmap(stack, 2 * size);
}

VIRTUAL_TEST(dump, shows_a_task_that_waits_on_a_foreign_stack) {
    weft_task *task =
        weft_spawn_with(&(weft_task_options){.name = "guest"}, sleep_on_a_foreign_stack, NULL);
    CHECK_OK(weft_sleep(WEFT_SECONDS(1)));
    char *text = dump_now();
    CHECK_CONTAINS(text, "\"guest\": waiting in weft_sleep\n");
    free(text);
    CHECK_OK(weft_join(task));
}
#endif
