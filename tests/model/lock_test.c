/* The run queue behind its biased lock, and the lease, with threads in the place of workers. */
#include <stdlib.h>

#include "base/system.h"
#include "model/model.h"
#include "model/stage.h"
#include "sched/loot.h"

enum { TASKS = 3 };

struct race_for_tasks {
    struct weft__run_queue queue;
    weft_task tasks[TASKS]; /* `result` counts how often each was taken */
};

static void steal(void *arg) {
    struct race_for_tasks *race = arg;
    struct weft__loot loot = {0};
    weft__biased_visit(weft__run_queue_lock_of(&race->queue));
    weft__run_queue_steal(&race->queue, &(struct weft__steal){.parts = 2}, &loot);
    weft__biased_depart(weft__run_queue_lock_of(&race->queue));
    for (int origin = 0; origin < WEFT__ORIGINS; origin++)
        while (loot.tasks[origin].count) weft__tasks_pop(&loot.tasks[origin])->result++;
}

static bool pop(struct weft__run_queue *queue) {
    weft__run_queue_lock(queue);
    weft_task *task = weft__run_queue_begin(queue, &(unsigned){0});
    weft__run_queue_unlock(queue);
    if (task) task->result++;
    return task != NULL;
}

/* The variant's bits say whether the lock starts with the bias, and whether that changes. */
MODEL_TEST(run_queue, each_task_goes_to_the_owner_or_to_one_thief, 3, 3, 3, 3) {
    struct race_for_tasks *race = weft__map(sizeof *race, 0);
    struct weft__run_queue *queue = &race->queue;
    struct weft__biased_lock *lock = weft__run_queue_lock_of(queue);
    weft__run_queue_init(queue, 0);
    for (int i = 0; i < TASKS; i++)
        weft__poke(&race->tasks[i].traits, i == 2 ? WEFT__NORMAL | WEFT__NEW : WEFT__NORMAL);
    weft__run_queue_push_woken(queue, &race->tasks[0]);
    if (variant & 1) take_bias(lock);
    model_begin();
    pthread_t thieves[] = {model_start(steal, race), model_start(steal, race)};

    weft__run_queue_lock(queue);
    weft__run_queue_push_woken(queue, &race->tasks[1]);
    weft__run_queue_push_new(queue, NULL, &race->tasks[2]);
    weft__run_queue_unlock(queue);
    if (variant == 2) take_bias(lock);
    if (variant == 3) weft__biased_resign(lock);
    pop(queue);

    for (int i = 0; i < 2; i++) model_join(thieves[i]);
    while (pop(queue)) continue;
    for (int i = 0; i < TASKS; i++) EXPECT_EQ(race->tasks[i].result, 1);
    EXPECT_EQ(weft__run_queue_size(queue), 0);
}

struct counter {
    struct weft__lease lease;
    int left;
};

struct user {
    struct counter *counter;
    struct weft__tenant *tenant;
    bool tries;
    int frees;
};

/* Whoever takes the last turn frees the lock at once. */
static void count_down(void *arg) {
    struct user *user = arg;
    struct counter *counter = user->counter;
    if (!user->tries || !weft__lease_try_lock(&counter->lease, user->tenant))
        weft__lease_lock(&counter->lease, user->tenant);
    bool is_last = --counter->left == 0;
    weft__lease_unlock(&counter->lease);
    if (is_last) free(counter);
    user->frees += is_last;
}

/* The variant's bits say whether the tenant has the bias, and whether it has the lease already. */
MODEL_TEST(lease, excludes_its_tenant_and_strangers_and_may_be_freed_at_once, 3, 3, 3, 3) {
    struct counter *counter = calloc(1, sizeof *counter);
    struct user users[] = {{counter, weft__tenant_take()},
                           {counter, weft__tenant_take(), .tries = true},
                           {counter, NULL}};
    counter->left = 4;
    take_lease(&counter->lease, users[0].tenant);
    if (variant & 1) take_bias(&users[0].tenant->lock);
    if (variant & 2) {
        weft__poke(&counter->lease.tenant, NULL);
        counter->lease.streak--;
    }
    model_begin();
    pthread_t others[] = {model_start(count_down, &users[1]), model_start(count_down, &users[2])};
    count_down(&users[0]);
    count_down(&users[0]);
    for (int i = 0; i < 2; i++) model_join(others[i]);
    EXPECT_EQ(users[0].frees + users[1].frees + users[2].frees, 1);
}
