#include "support/logs.h"
#include "support/run.h"

struct monitor {
    weft_mutex mutex;
    weft_cond changed;
    int turn, players;
};

/* The unlock succeeds only if the wait returned holding the mutex. */
static int wait_once(void *arg) {
    struct monitor *monitor = arg;
    CHECK_OK(weft_mutex_lock(&monitor->mutex));
    int result = weft_cond_wait(&monitor->changed, &monitor->mutex);
    CHECK_OK(weft_mutex_unlock(&monitor->mutex));
    return result;
}

VIRTUAL_TEST(cond, wakes_the_first_count_in_order) {
    struct monitor monitor = {0};
    weft_cond_notify_all(&monitor.changed);
    weft_task *waiters[5];
    for (int i = 0; i < 5; i++) waiters[i] = weft_spawn(wait_once, &monitor);
    settle();
    weft_cond_notify(&monitor.changed, 0);
    weft_cond_notify(&monitor.changed, 2);
    settle();
    for (int i = 0; i < 5; i++) CHECK_EQ(weft_task_done(waiters[i]), i < 2);
    weft_cond_notify_all(&monitor.changed);
    CHECK_OK(weft_gather(waiters, 5, NULL, 0));
}

VIRTUAL_TEST(cond, a_cancelled_waiter_uses_up_no_notification) {
    struct monitor monitor = {0};
    weft_task *first = weft_spawn(wait_once, &monitor);
    weft_task *second = weft_spawn(wait_once, &monitor);
    settle();
    weft_cancel(first);
    weft_cond_notify(&monitor.changed, 1);
    CHECK_EQ(weft_join(first), -ECANCELED);
    CHECK_OK(weft_join(second));
}

VIRTUAL_TEST(cond, a_cancelled_waiter_returns_only_with_the_mutex) {
    for (int notified = 0; notified < 2; notified++) {
        struct monitor monitor = {0};
        weft_task *waiter = weft_spawn(wait_once, &monitor);
        settle();
        CHECK_OK(weft_mutex_lock(&monitor.mutex));
        weft_cond_notify(&monitor.changed, (size_t)notified);
        settle();
        weft_cancel(waiter);
        settle();
        CHECK(!weft_task_done(waiter));
        CHECK_OK(weft_mutex_unlock(&monitor.mutex));
        CHECK_EQ(weft_join(waiter), notified ? 0 : -ECANCELED);
    }
}

VIRTUAL_TEST(cond, a_timeout_leaves_the_mutex_held_and_the_deadline_in_force) {
    struct monitor monitor = {0};
    int64_t start = weft_now();
    CHECK_OK(weft_mutex_lock(&monitor.mutex));
    WEFT_TIMEOUT(WEFT_SECONDS(5));
    CHECK_EQ(weft_cond_wait(&monitor.changed, &monitor.mutex), -ETIMEDOUT);
    CHECK_EQ(weft_cond_wait(&monitor.changed, &monitor.mutex), -ETIMEDOUT);
    CHECK_EQ(weft_now() - start, WEFT_SECONDS(5));
    CHECK_OK(weft_mutex_unlock(&monitor.mutex));
}

VIRTUAL_TEST(cond, waiting_without_the_mutex_is_refused) {
    struct monitor monitor = {0};
    logs_capture();
    CHECK_EQ(weft_cond_wait(&monitor.changed, &monitor.mutex), -EPERM);
    CHECK_LOGGED("weft_cond_wait", "does not hold");
}

enum { PLAYERS = 4, TURNS = 300 };

static int take_turns(void *arg) {
    struct monitor *monitor = arg;
    CHECK_OK(weft_mutex_lock(&monitor->mutex));
    int me = monitor->players++;
    for (int i = 0; i < TURNS; i++) {
        while (monitor->turn % PLAYERS != me)
            CHECK_OK(weft_cond_wait(&monitor->changed, &monitor->mutex));
        monitor->turn++;
        weft_cond_notify_all(&monitor->changed);
    }
    return weft_mutex_unlock(&monitor->mutex);
}

TASK_TEST(cond, no_notification_is_missed) {
    struct monitor monitor = {0};
    WEFT_GROUP(players, 0);
    for (int i = 0; i < PLAYERS; i++) CHECK_OK(weft_group_spawn(&players, take_turns, &monitor));
    CHECK_OK(weft_group_join(&players));
    CHECK_EQ(monitor.turn, PLAYERS * TURNS);
}
