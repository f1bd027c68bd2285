/* A group's shards. These groups are given theirs at once, with no need for many children. */
#include <stdlib.h>

#include "model/stage.h"
#include "task/group.h"
#include "task/spawn.h"

enum { JOIN, CANCEL, LIMIT, LATE_CANCEL, ENDINGS };

struct scene {
    int variant;
    bool were_closed;
    weft_group group;
    bool own_child_ran, other_child_ran; /* plain, so a join that does not order them is a race */
    bool saw_other_child;
    int spawn_result;
};

static int set_flag(void *flag) {
    *(bool *)flag = true;
    return 0;
}

static int wait_for_cancel(void *flag) {
    set_flag(flag);
    return weft_sleep(WEFT_FOREVER);
}

static weft_fn *child_for(const struct scene *scene) {
    return scene->variant == CANCEL ? wait_for_cancel : set_flag;
}

static int own_and_join(void *arg) {
    struct scene *scene = arg;
    weft_group_open(&scene->group, 0);
    weft__group_expect_many(&scene->group);
    /* A look at the empty group closes its shards, and each worker's first child opens one. */
    if (scene->were_closed) EXPECT_EQ(weft__group_wait_empty(&scene->group), 0);
    EXPECT_EQ(weft_group_spawn(&scene->group, child_for(scene), &scene->own_child_ran), 0);
    meet(false);
    if (scene->variant == CANCEL) weft_group_cancel(&scene->group);
    if (scene->variant == LIMIT) weft_group_set_limit(&scene->group, 1);
    EXPECT_EQ(weft_group_join(&scene->group), 0);
    EXPECT(scene->own_child_ran);
    scene->saw_other_child = scene->other_child_ran;
    return 0;
}

static int spawn_as_a_stranger(void *arg) {
    struct scene *scene = arg;
    EXPECT_EQ(weft_group_spawn(&scene->group, set_flag, malloc(1)), 0);
    weft_yield();
    meet(true);
    if (scene->variant == LATE_CANCEL) weft_group_cancel(&scene->group);
    scene->spawn_result =
        weft_group_spawn(&scene->group, child_for(scene), &scene->other_child_ran);
    return 0;
}

MODEL_TEST(group, a_spawn_into_a_shard_is_refused_or_awaited, 2, 2, 2, 2, 2, 2, 2, 2) {
    struct scene *scene = calloc(1, sizeof *scene);
    scene->variant = variant % ENDINGS;
    scene->were_closed = variant >= ENDINGS;
    run_pair(WEFT_BACKEND_EPOLL, own_and_join, spawn_as_a_stranger, scene);
    EXPECT_EQ(scene->spawn_result, scene->saw_other_child ? 0 : -EPIPE);
}
