#include <stdatomic.h>

#include "faults/programs.h"

enum { CROWD = 600 /* more than a worker's first deque holds */, ITEMS = 200 };

static int give_seven(void *unused) {
    (void)unused;
    return 7;
}

static int nap(void *unused) {
    (void)unused;
    return weft_sleep(WEFT_US(50));
}

static int pass_on(void *unused, int result) {
    (void)unused;
    return result;
}

static int nap_without_stack(void *unused) {
    WEFT_TIMEOUT(WEFT_SECONDS(1000));
    return weft_then(weft_op_sleep(WEFT_US(50)), pass_on, unused);
}

static int select_without_stack(void *ops) {
    return weft_then_select(ops, 2, pass_on, NULL);
}

static int keep_locals(void *unused) {
    static const weft_local keys[10] = {[8].inherited = true, [9].inherited = true};
    for (size_t i = 0; i < 10; i++) TRY(weft_local_set(&keys[i], sample + i));
    for (size_t i = 0; i < 10; i++) CHECK(weft_local_get(&keys[i]) == sample + i);
    return nap(unused);
}

static int count_run(void *count) {
    ++*(atomic_int *)count;
    return 0;
}

static int spawn_crowd(void) {
    atomic_int count = 0;
    WEFT_GROUP(group, 0);
    for (int i = 0; i < CROWD; i++) TRY(weft_group_spawn(&group, count_run, &count));
    TRY(weft_group_join(&group));
    CHECK_EQ(count, CROWD);
    return 0;
}

static int wait_for_many(void) {
    enum { COUNT = 80 };
    weft_task *tasks[COUNT];
    int results[COUNT];
    for (size_t i = 0; i < COUNT; i++) tasks[i] = weft_spawn(i ? give_seven : nap, NULL);
    ssize_t first = weft_wait(tasks, COUNT, WEFT_ALL_COMPLETED);
    TRY(weft_gather(tasks, COUNT, results, 0));
    for (size_t i = 1; i < COUNT; i++) CHECK_EQ(results[i], 7);
    return (int)first;
}

int use_tasks(void *unused) {
    CHECK_EQ(TRY(weft_join(weft_spawn(give_seven, unused))), 7);
    const weft_task_options odd = {
        .name = "odd", .stack_size = 1 << 20, .pinned = true, .priority = WEFT_PRIORITY_BACKGROUND};
    TRY(weft_join(weft_spawn_with(&odd, keep_locals, NULL)));
    TRY(weft_join(weft_spawn(nap_without_stack, NULL)));

    weft_event never = {0};
    weft_op ops[] = {weft_op_event(&never), weft_op_sleep(WEFT_US(50))};
    CHECK_EQ(TRY(weft_select(ops, 2)), 1);
    CHECK_EQ(TRY(weft_join(weft_spawn(select_without_stack, ops))), 1);

    TRY(spawn_crowd());
    TRY(wait_for_many());
    weft_detach(weft_call_later(NULL, WEFT_SECONDS(1000), pass_on, NULL));
    return 0;
}

static int compare(const void *left, const void *right) {
    return *(const int *)left - *(const int *)right;
}

static int put_all(void *queue) {
    for (int i = 0; i < ITEMS; i++) TRY(weft_queue_put(queue, &i));
    weft_queue_close(queue);
    return 0;
}

static int pass_items(weft_queue *made) {
    OWNED(queue) queue = made;
    if (!queue) return -ENOMEM;
    WEFT_GROUP(group, 0);
    TRY(weft_group_spawn(&group, put_all, queue));
    int count = 0;
    for (int item; weft_queue_get(queue, &item) == 0; count++) CHECK_EQ(item, count);
    TRY(weft_group_join(&group));
    CHECK_EQ(count, ITEMS);
    return 0;
}

static int resolve(void *future, int result) {
    char *value = result ? NULL : strdup("value");
    return weft_future_resolve(future, value ? 0 : -ENOMEM, value);
}

struct meeting {
    weft_mutex mutex;
    weft_semaphore permit;
    weft_barrier barrier;
    int count;
};

static int meet(void *arg) {
    struct meeting *meeting = arg;
    TRY(weft_semaphore_acquire(&meeting->permit));
    weft_semaphore_release(&meeting->permit);
    TRY(weft_mutex_lock(&meeting->mutex));
    meeting->count++;
    weft_mutex_unlock(&meeting->mutex);
    return weft_barrier_wait(&meeting->barrier);
}

int use_primitives(void *unused) {
    TRY(pass_items(weft_queue_new(sizeof(int), WEFT_UNBOUNDED)));
    TRY(pass_items(weft_queue_new(sizeof(int), WEFT_RENDEZVOUS)));
    TRY(pass_items(weft_queue_new_priority(sizeof(int), ITEMS / 2, compare)));

    OWNED(future) future = weft_future_new(free);
    if (!future) return -ENOMEM;
    TRY(weft_join(weft_call_soon(NULL, resolve, future)));
    TRY(weft_join(weft_call_on_future(NULL, future, pass_on, unused)));

    struct meeting meeting = {0};
    weft_semaphore_init(&meeting.permit, 1, 1);
    weft_barrier_init(&meeting.barrier, 3);
    WEFT_GROUP(group, 0);
    for (int i = 0; i < 3; i++) TRY(weft_group_spawn(&group, meet, &meeting));
    TRY(weft_group_join(&group));
    CHECK_EQ(meeting.count, 3);
    return 0;
}

static int spawn_from_outside(void *runtime) {
    return weft_join(weft_runtime_spawn(runtime, give_seven, NULL));
}

int use_threads(void *unused) {
    CHECK_EQ(TRY(weft_blocking(spawn_from_outside, weft_runtime_current())), 7);
    OWNED(runtime) other = NULL;
    TRY(weft_runtime_start(&other, &(weft_config){.workers = 3}));
    CHECK_EQ(TRY(spawn_from_outside(other)), 7);
    return weft_run_with(&(weft_config){.virtual_time = true}, nap_without_stack, unused);
}

static int wait_for_event(void *event) {
    return weft_event_wait(event);
}

int use_reports(void *unused) {
    (void)unused;
    weft_runtime *runtime = weft_runtime_current();
    TRY(weft_trace_start(runtime, 64));
    weft_event never = {0};
    WEFT_GROUP(group, 0);
    TRY(weft_group_spawn_with(&group, &(weft_task_options){.name = "waiter"}, wait_for_event,
                              &never, NULL));
    TRY(weft_sleep(WEFT_US(50)));
    TRY(weft_trace_stop(runtime, "trace"));

    OWNED(text) metrics = NULL;
    TRY(weft_metrics_text(runtime, &metrics));
    CHECK_CONTAINS(metrics, "weft_tasks");
    OWNED(text) dump = NULL;
    TRY(weft_dump_text(runtime, &dump));
    CHECK_CONTAINS(dump, "waiter");
    TRY(weft_dump_on_signal(SIGUSR2));
    return weft_dump_on_signal(0);
}
