/* The claim that ends a wait: a waker against a cancel, a deadline and another arm. In the pairs,
 * bit 0 of the variant says which of the two leads. */
#include <stdlib.h>

#include "model/stage.h"
#include "sync/mutex.h"

struct scene {
    int variant;
    weft_task *waiter, *other;
    weft_queue *queue;
    weft_mutex mutex;
    weft_event *event;
    weft_op ops[2];
    pthread_t thread;
    long item; /* a word, for which the queue has its shortest paths */
    int outcome, count;
};

static struct scene *scene_new(int variant, size_t capacity) {
    struct scene *scene = malloc(sizeof *scene);
    *scene = (struct scene){variant, .queue = weft_queue_new(sizeof(long), capacity),
                            .event = calloc(1, sizeof(weft_event))};
    return scene;
}

static void meet_as(const struct scene *scene, int role) {
    meet((scene->variant & 1) == role);
}

static int cancel_waiter(void *arg) {
    weft_cancel(((struct scene *)arg)->waiter);
    return 0;
}

static int park_for_good(void *arg) {
    struct scene *scene = arg;
    scene->waiter = weft_self();
    take_fast_paths(scene->queue);
    meet_as(scene, 0);
    weft_op ops[] = {weft_op_get(scene->queue, &scene->item), weft_op_event(scene->event),
                     weft_op_sleep(WEFT_FOREVER)};
    EXPECT_EQ(weft_select(&ops[scene->variant / 2], 1), -ECANCELED);
    return 0;
}

static int meet_and_cancel(void *arg) {
    meet_as(arg, 1);
    return cancel_waiter(arg);
}

/* Under a lease, under a spin lock, and under no lock at all. */
MODEL_TEST(wait, a_cancel_is_never_lost_to_a_park, 2, 2, 2, 2, 2, 2) {
    run_pair(WEFT_BACKEND_EPOLL, park_for_good, meet_and_cancel, scene_new(variant, 1));
}

static int note_outcome(void *arg, int outcome) {
    struct scene *scene = arg;
    scene->outcome = outcome;
    scene->ops[0] = scene->ops[1] = (weft_op){0}; /* nobody may touch them now */
    return 0;
}

static int select_item_or_event(void *arg) {
    struct scene *scene = arg;
    scene->waiter = weft_self();
    scene->ops[0] = weft_op_get(scene->queue, &scene->item);
    scene->ops[1] = weft_op_event(scene->event);
    take_fast_paths(scene->queue);
    meet_as(scene, 0);
    WEFT_TIMEOUT(WEFT_US(100));
    if (scene->variant & 2) return weft_then_select(scene->ops, 2, note_outcome, scene);
    return note_outcome(scene, weft_select(scene->ops, 2));
}

static int set_event(void *arg) {
    weft_event_set(((struct scene *)arg)->event);
    return 0;
}

static int put_beside_a_rival(void *arg) {
    struct scene *scene = arg;
    meet_as(scene, 1);
    scene->thread = start_thread(scene->variant & 4 ? cancel_waiter : set_event, scene);
    EXPECT_EQ(weft_queue_put(scene->queue, &(long){7}), 0);
    model_join(scene->thread); /* while the waiter's handle is valid */
    return 0;
}

/* With and without a stack; the rival sets the event, or cancels. */
MODEL_TEST(wait, an_item_goes_to_the_select_only_if_it_wins, 2, 1, 1, 1, 1, 1, 2, 1) {
    struct scene *scene = scene_new(variant, 1);
    run_pair(WEFT_BACKEND_EPOLL, select_item_or_event, put_beside_a_rival, scene);
    int outcome = scene->outcome;
    EXPECT(outcome == 0 || outcome == -ETIMEDOUT || outcome == (variant & 4 ? -ECANCELED : 1));
    EXPECT_EQ(scene->item, outcome == 0 ? 7 : 0);
    EXPECT_EQ(weft_queue_size(scene->queue), outcome != 0);
}

static int count_under_mutex(void *arg) {
    struct scene *scene = arg;
    int error = weft_mutex_lock(&scene->mutex);
    if (error) return error;
    scene->count++;
    return weft_mutex_unlock(&scene->mutex);
}

static int unlock_and_overtake(void *arg) {
    struct scene *scene = arg;
    EXPECT_EQ(weft_mutex_lock(&scene->mutex), 0);
    scene->waiter = spawn_parked(count_under_mutex, scene);
    scene->other = spawn_parked(count_under_mutex, scene);
    if (scene->variant & 2) take_fast_paths(&((struct weft__mutex *)&scene->mutex)->lease);
    meet_as(scene, 0);
    scene->count++;
    EXPECT_EQ(weft_mutex_unlock(&scene->mutex), 0);
    EXPECT_EQ(count_under_mutex(scene), 0);
    return weft_join(scene->other);
}

static int cancel_and_lock(void *arg) {
    meet_and_cancel(arg);
    return count_under_mutex(arg);
}

MODEL_TEST(wait, a_mutex_passes_over_a_cancelled_waiter, 1, 1, 2, 1) {
    struct scene *scene = scene_new(variant, 1);
    run_pair(WEFT_BACKEND_EPOLL, unlock_and_overtake, cancel_and_lock, scene);
    int result = weft_join(scene->waiter);
    EXPECT(result == 0 || result == -ECANCELED);
    EXPECT_EQ(scene->count, 4 + (result == 0));
    EXPECT_EQ(weft_mutex_try_lock(&scene->mutex), 0);
}

static int put_one(void *arg) {
    return weft_queue_put(((struct scene *)arg)->queue, &(long){1});
}

static int make_room(void *arg) {
    struct scene *scene = arg;
    EXPECT_EQ(put_one(scene), 0);
    scene->waiter = spawn_parked(put_one, scene);
    scene->other = spawn_parked(put_one, scene);
    if (scene->variant & 2) take_fast_paths(scene->queue);
    meet_as(scene, 0);
    for (int i = 0; i < 3; i++) EXPECT_EQ(weft_queue_get(scene->queue, &scene->item), 0);
    return weft_join(scene->other);
}

static int cancel_and_put(void *arg) {
    meet_and_cancel(arg);
    return put_one(arg);
}

MODEL_TEST(wait, room_in_a_queue_is_never_left_to_sleeping_putters, 1, 1, 2, 1) {
    struct scene *scene = scene_new(variant, 1);
    run_pair(WEFT_BACKEND_EPOLL, make_room, cancel_and_put, scene);
    int result = weft_join(scene->waiter);
    EXPECT(result == 0 || result == -ECANCELED);
    EXPECT_EQ(weft_queue_size(scene->queue), result == 0);
}

static int get_one(void *arg) {
    long item = 0;
    int error = weft_queue_get(((struct scene *)arg)->queue, &item);
    return error ? error : (int)item;
}

static int feed_a_crowd_and_close(void *arg) {
    enum { HANDED_OVER = 8 }; /* after that, items go through the store to an heir */
    struct scene *scene = arg;
    for (int i = 0; i < HANDED_OVER; i++) weft_detach(spawn_parked(get_one, scene));
    scene->waiter = spawn_parked(get_one, scene);
    scene->other = spawn_parked(get_one, scene);
    for (int i = 0; i < HANDED_OVER; i++) EXPECT_EQ(put_one(scene), 0);
    EXPECT_EQ(weft_sleep(WEFT_US(10)), 0);
    take_fast_paths(scene->queue);
    meet_as(scene, 0);
    for (int i = 0; i < 3; i++) EXPECT_EQ(put_one(scene), 0);
    if (scene->variant & 2) weft_queue_close(scene->queue);
    EXPECT_EQ(weft_join(scene->other), 1);
    return 0;
}

static int cancel_and_get(void *arg) {
    meet_and_cancel(arg);
    EXPECT_EQ(get_one(arg), 1);
    return 0;
}

MODEL_TEST(wait, items_in_a_queue_are_never_left_to_sleeping_getters, 2, 1, 1, 1) {
    struct scene *scene = scene_new(variant, 4);
    run_pair(WEFT_BACKEND_EPOLL, feed_a_crowd_and_close, cancel_and_get, scene);
    int result = weft_join(scene->waiter);
    EXPECT(result == 1 || result == -ECANCELED);
    EXPECT_EQ(weft_queue_size(scene->queue), result != 1);
}

static int give_or_take(struct scene *scene, int role) {
    long item = 0;
    weft_op ops[] = {weft_op_put(scene->queue, &(long){7}), weft_op_get(scene->queue, &item)};
    meet_as(scene, role);
    int index = weft_select(ops, 2);
    EXPECT_EQ(item, index ? 7 : 0);
    *(role ? &scene->outcome : &scene->count) = index;
    return 0;
}

static int first_party(void *arg) {
    return give_or_take(arg, 0);
}

static int second_party(void *arg) {
    return give_or_take(arg, 1);
}

MODEL_TEST(wait, two_selects_on_both_ends_of_a_rendezvous_meet, 2) {
    struct scene *scene = scene_new(variant, WEFT_RENDEZVOUS);
    run_pair(WEFT_BACKEND_EPOLL, first_party, second_party, scene);
    EXPECT_EQ(scene->outcome + scene->count, 1);
}

static int await_primitive(void *arg) {
    struct scene *scene = arg;
    if (scene->variant & 2) return weft_queue_get(scene->queue, &(long){0});
    return weft_event_wait(scene->event);
}

static int wake_and_free(void *arg) {
    struct scene *scene = arg;
    if (scene->variant & 4) take_fast_paths(scene->queue);
    meet_as(scene, 1);
    weft_event_set(scene->event);
    free(scene->event);
    weft_queue_free(scene->queue);
    return 0;
}

static int cancel_a_parked_waiter(void *arg) {
    struct scene *scene = arg;
    weft_task *waiter = spawn_parked(await_primitive, scene);
    meet_as(scene, 0);
    weft_cancel(waiter);
    int result = weft_join(waiter);
    EXPECT(result == -ECANCELED || result == (scene->variant & 2 ? -EPIPE : 0));
    return 0;
}

/* An event, a queue, and a queue that its freer has leased. */
MODEL_TEST(wait, a_primitive_may_be_freed_while_a_loser_withdraws, 2, 2, 2, 2, 2, 2) {
    struct scene *scene = scene_new(variant < 4 ? variant : variant + 2, 1);
    run_pair(WEFT_BACKEND_EPOLL, cancel_a_parked_waiter, wake_and_free, scene);
}

static int fail(void *arg) {
    ((struct scene *)arg)->count++;
    return -EIO;
}

static int wait_in_a_group(void *arg) {
    struct scene *scene = arg;
    WEFT_GROUP(group, 0);
    model_begin();
    EXPECT_EQ(weft_group_spawn(&group, fail, scene), 0);
    EXPECT_EQ(weft_group_spawn(&group, await_primitive, scene), 0);
    EXPECT_EQ(weft_event_wait(scene->event), -ECANCELED);
    EXPECT_EQ(weft_group_join(&group), -EIO);
    EXPECT_EQ(scene->count, 1);
    return weft_check();
}

MODEL_TEST(wait, a_childs_failure_reaches_its_sibling_and_the_owner, 2) {
    run_task(start_runtime(2, WEFT_BACKEND_EPOLL), wait_in_a_group, scene_new(variant, 1));
}
