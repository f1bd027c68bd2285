/* Every ready task runs within a bounded delay, and on one worker in a known order. */
#include <stdatomic.h>

#include "sched/scheduler.h"
#include "support/rng.h"
#include "support/run.h"

static int take_ticket(void *arg) {
    return (*(int *)arg)++;
}

struct family {
    int spawned, started;
    struct rng rng;
    int depth;
};

struct child {
    struct family *family;
    int number;
};

static int raise_family(struct family *family);

static int check_birth_order(void *arg) {
    struct child *child = arg;
    struct family *family = child->family;
    CHECK_EQ(child->number, family->started++);
    if (!family->depth) return 0;
    return raise_family(
        &(struct family){.rng = {rng_below(&family->rng, 1U << 30)}, .depth = family->depth - 1});
}

static int raise_family(struct family *family) {
    enum { CHILDREN = 12 };
    struct child children[CHILDREN];
    weft_task *tasks[CHILDREN];
    int joined = 0;
    for (int i = 0; i < CHILDREN; i++) {
        children[i] = (struct child){family, family->spawned++};
        tasks[i] = weft_spawn(check_birth_order, &children[i]);
        uint64_t choice = rng_below(&family->rng, 12);
        if (choice == 0) CHECK_OK(weft_yield());
        if (choice == 1 || choice == 2) CHECK_OK(weft_join(tasks[joined++]));
    }
    while (joined < CHILDREN) CHECK_OK(weft_join(tasks[joined++]));
    return 0;
}

static int raise_families(void *arg) {
    (void)arg;
    for (uint64_t seed = 1; seed <= 3; seed++)
        CHECK_OK(raise_family(&(struct family){.rng = {seed}, .depth = 3}));
    return 0;
}

Test(order, children_start_in_the_order_of_spawning) {
    run_on(1, raise_families, NULL);
    run_virtual(raise_families, NULL);
}

static int nest_deeply(void *arg) {
    int depth = (int)(intptr_t)arg;
    if (!depth) return 0;
    int tickets = 0;
    weft_task *tasks[] = {weft_spawn(take_ticket, &tickets),
                          weft_spawn(nest_deeply, (void *)(intptr_t)(depth - 1)),
                          weft_spawn(take_ticket, &tickets), NULL};
    CHECK_EQ(weft_join(tasks[0]), 0);
    tasks[3] = weft_spawn(take_ticket, &tickets);
    CHECK_EQ(weft_join(tasks[3]), 2);
    CHECK_EQ(weft_join(tasks[2]), 1);
    return weft_join(tasks[1]);
}

Test(order, holds_with_more_parents_than_families) {
    run_on(1, nest_deeply, (void *)(3 * WEFT__FAMILIES));
}

VIRTUAL_TEST(order, a_yield_lets_all_of_ones_children_start) {
    int tickets = 0;
    for (int i = 0; i < 1000; i++) weft_detach(weft_spawn(take_ticket, &tickets));
    CHECK_OK(weft_yield());
    CHECK_EQ(tickets, 1000);
}

struct gate {
    weft_event event;
    int waited, woken;
};

static int pass_gate(void *arg) {
    struct gate *gate = arg;
    int place = gate->waited++;
    CHECK_OK(weft_event_wait(&gate->event));
    CHECK_EQ(gate->woken++, place);
    return 0;
}

VIRTUAL_TEST(order, tasks_woken_together_run_in_the_order_they_waited) {
    for (int count = 1; count < 1000; count = 3 * count - 1) {
        struct gate gate = {0};
        WEFT_GROUP(group, 0);
        for (int i = 0; i < count; i++) CHECK_OK(weft_group_spawn(&group, pass_gate, &gate));
        settle();
        weft_event_set(&gate.event);
        CHECK_OK(weft_group_join(&group));
        CHECK_EQ(gate.woken, count);
    }
}

/* Each kind of hog runs until the flag is set, so a test that starves the setter never ends. */
static atomic_bool served;

static int echo_items(void *arg) {
    weft_queue **queues = arg;
    for (int item; weft_queue_get(queues[0], &item) == 0;)
        if (weft_queue_put(queues[1], &item)) break;
    return 0;
}

static int hog_by_ping_pong(void *arg) {
    (void)arg;
    weft_queue *queues[] = {weft_queue_new(sizeof(int), 1), weft_queue_new(sizeof(int), 1)};
    weft_task *partner = weft_spawn(echo_items, queues);
    for (int item = 0; !served;) {
        CHECK_OK(weft_queue_put(queues[0], &item));
        CHECK_OK(weft_queue_get(queues[1], &item));
    }
    weft_queue_close(queues[0]);
    CHECK_OK(weft_join(partner));
    for (int i = 0; i < 2; i++) weft_queue_free(queues[i]);
    return 0;
}

static int hog_by_spawning(void *arg) {
    if (!served) weft_detach(weft_spawn(hog_by_spawning, arg));
    return 0;
}

static int hog_by_never_parking(void *arg) {
    (void)arg;
    weft_event set = {0};
    weft_event_set(&set);
    while (!served) CHECK_OK(weft_event_wait(&set));
    return 0;
}

static int hog_without_a_stack(void *arg, int result) {
    (void)result;
    return served ? 0 : weft_then(weft_op_sleep(0), hog_without_a_stack, arg);
}

static int begin_hog_without_a_stack(void *arg) {
    return hog_without_a_stack(arg, 0);
}

static int nap_and_yield(void *arg) {
    (void)arg;
    CHECK_OK(weft_sleep(WEFT_US(100)));
    return weft_yield();
}

static int serve_beside_hogs(void *arg) {
    (void)arg;
    weft_fn *hogs[] = {hog_by_ping_pong, hog_by_spawning, hog_by_never_parking,
                       begin_hog_without_a_stack};
    for (size_t i = 0; i < sizeof hogs / sizeof *hogs; i++) {
        served = false;
        weft_task *hog = weft_spawn(hogs[i], NULL);
        weft_task *victims[500];
        for (int j = 0; j < 500; j++) victims[j] = weft_spawn(nap_and_yield, NULL);
        CHECK_OK(weft_gather(victims, 500, NULL, 0));
        served = true;
        CHECK_OK(weft_join(hog));
    }
    return 0;
}

Test(order, no_hog_starves_new_sleeping_or_yielding_tasks) {
    run_on_each(serve_beside_hogs, NULL);
}

static int grow_tree(void *arg) {
    int depth = (int)(intptr_t)arg;
    if (!depth) return 1;
    weft_task *tasks[10];
    for (int i = 0; i < 10; i++) tasks[i] = weft_spawn(grow_tree, (void *)(intptr_t)(depth - 1));
    int leaves = 0;
    for (int i = 0; i < 10; i++) leaves += weft_join(tasks[i]);
    return leaves;
}

VIRTUAL_TEST(order, a_tree_runs_depth_first) {
    CHECK_EQ(grow_tree((void *)5), 100000);
    /* Breadth first it would take 11,111. */
    CHECK_LE(weft__slab_items_taken(&weft_runtime_current()->stacks[0]), 200);
}

TASK_TEST(order, a_tree_adds_up_on_any_number_of_workers) {
    CHECK_EQ(grow_tree((void *)4), 10000);
}
