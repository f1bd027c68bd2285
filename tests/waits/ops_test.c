/* Every op, in every way of waiting for one, with every way for the wait to end. */
#include "subjects.h"
#include "support/run.h"

enum way { SELECT, THEN, THEN_SELECT, CALLBACK, WAYS };
enum ending { READY_BEFORE, READY_LATER, CANCEL_BEFORE, CANCEL, TIME_OUT, LOSE, ENDINGS };

struct scene {
    const struct subject *subject;
    enum way way;
    enum ending ending;
    weft_op ops[2]; /* the one under test, and `rival` */
    weft_event rival;
    struct props props;
};

static int after_op(void *arg, int result) {
    struct scene *scene = arg;
    const struct subject *subject = scene->subject;
    if (subject->give_back && result == subject->result) subject->give_back(&scene->props);
    return result;
}

static int after_select(void *arg, int winner) {
    struct scene *scene = arg;
    if (winner == 1) return -EAGAIN;
    return after_op(scene, winner == 0 ? scene->ops[0].result : winner);
}

static int wait_in_some_way(void *arg) {
    struct scene *scene = arg;
    WEFT_TIMEOUT(scene->ending == TIME_OUT ? WEFT_SECONDS(1) : WEFT_FOREVER);
    if (scene->way == THEN) return weft_then(scene->ops[0], after_op, scene);
    if (scene->way == THEN_SELECT) return weft_then_select(scene->ops, 2, after_select, scene);
    return after_select(scene, weft_select(scene->ops, 2));
}

static void play(struct scene *scene) {
    static const int failures[ENDINGS] = {[CANCEL_BEFORE] = -ECANCELED,
                                          [CANCEL] = -ECANCELED,
                                          [TIME_OUT] = -ETIMEDOUT,
                                          [LOSE] = -EAGAIN};
    const struct subject *subject = scene->subject;
    enum ending ending = scene->ending;
    bool ready_first = ending == READY_BEFORE || ending == CANCEL_BEFORE;
    scene->ops[0] = subject->set_up(&scene->props);
    scene->ops[1] = weft_op_event(&scene->rival);
    if (ready_first) subject->make_ready(&scene->props);

    weft_task *waiter = scene->way == CALLBACK
                            ? weft_call_when(NULL, scene->ops[0], after_op, scene)
                            : weft_spawn(wait_in_some_way, scene);
    if (!ready_first) {
        settle();
        CHECK(!weft_task_done(waiter));
    }
    if (ending == CANCEL_BEFORE || ending == CANCEL) weft_cancel(waiter);
    if (ending == TIME_OUT) CHECK_OK(weft_sleep(WEFT_SECONDS(2)));
    if (ending == LOSE) weft_event_set(&scene->rival);
    /* After a cancel or a loss, the op becomes ready while it is still listed. */
    if (!ready_first) subject->make_ready(&scene->props);

    CHECK_EQ(weft_join(waiter), failures[ending] ? failures[ending] : subject->result);
    settle();
    if (subject->tear_down) subject->tear_down(&scene->props, !failures[ending]);
}

VIRTUAL_TEST(ops, each_takes_effect_exactly_when_its_wait_succeeds) {
    for (const struct subject *subject = subjects; subject->name; subject++) {
        for (enum way way = 0; way < WAYS; way++) {
            for (enum ending ending = 0; ending < ENDINGS; ending++) {
                if (ending == LOSE && (way == THEN || way == CALLBACK)) continue;
                if (ending == TIME_OUT && way == CALLBACK) continue;
                check_context("op %s, way %d, ending %d", subject->name, way, ending);
                play(&(struct scene){.subject = subject, .way = way, .ending = ending});
            }
        }
    }
}

VIRTUAL_TEST(ops, two_arms_on_one_primitive_take_one_thing) {
    weft_semaphore semaphore = {0};
    weft_op ops[] = {weft_op_acquire(&semaphore), weft_op_acquire(&semaphore)};
    weft_semaphore_init(&semaphore, 2, 0);
    CHECK_GE(weft_select(ops, 2), 0);
    CHECK_OK(weft_semaphore_try_acquire(&semaphore));

    weft_queue *queue = weft_queue_new(sizeof(int), WEFT_RENDEZVOUS);
    weft_op own_partner[] = {weft_op_put(queue, &(int){1}), weft_op_get(queue, &(int){0})};
    WEFT_TIMEOUT(WEFT_SECONDS(1));
    CHECK_EQ(weft_select(own_partner, 2), -ETIMEDOUT);
    weft_queue_free(queue);
}
