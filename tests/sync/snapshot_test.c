#include <stdatomic.h>
#include <stdlib.h>

#include "support/run.h"

static atomic_int drops;

static void *value_new(uint64_t version) {
    uint64_t *value = malloc(sizeof *value);
    *value = version;
    return value;
}

static void drop(void *value) {
    CHECK_OK(weft_check());
    *(volatile uint64_t *)value = 0;
    free(value);
    drops++;
}

VIRTUAL_TEST(snapshot, a_value_is_dropped_after_its_last_view_and_shielded) {
    weft_snapshot *snapshot = weft_snapshot_new(value_new(1), drop);
    weft_view first = weft_snapshot_read(snapshot);
    weft_view second = weft_snapshot_read(snapshot);
    CHECK_OK(weft_snapshot_set(snapshot, value_new(2)));
    CHECK_OK(weft_snapshot_set(snapshot, value_new(3)));
    CHECK_EQ(drops, 1);
    weft_view_release(&first);
    weft_view_release(&first);
    CHECK_EQ(*(uint64_t *)second.value, 1);
    WEFT_TIMEOUT(0);
    weft_view_release(&second);
    CHECK_EQ(drops, 2);
    {
        WEFT_VIEW(last, snapshot);
        weft_snapshot_free(snapshot);
        CHECK_EQ(last.version, 3);
        CHECK_EQ(drops, 2);
    }
    CHECK_EQ(drops, 3);
}

enum { VERSIONS = 300 };

static int follow(void *snapshot) {
    for (uint64_t seen = 0; seen < VERSIONS;) {
        CHECK_OK(weft_snapshot_wait(snapshot, seen));
        WEFT_VIEW(view, snapshot);
        CHECK_GE(view.version, seen + 1);
        seen = view.version;
        CHECK_OK(weft_yield());
        CHECK_EQ(*(uint64_t *)view.value, seen);
    }
    return 0;
}

TASK_TEST(snapshot, readers_see_versions_rise_and_keep_theirs_across_waits) {
    drops = 0;
    weft_snapshot *snapshot = weft_snapshot_new(value_new(1), drop);
    WEFT_GROUP(group, 0);
    for (int i = 0; i < 16; i++) CHECK_OK(weft_group_spawn(&group, follow, snapshot));
    for (uint64_t version = 2; version <= VERSIONS; version++) {
        CHECK_OK(weft_snapshot_set(snapshot, value_new(version)));
        CHECK_OK(weft_yield());
    }
    CHECK_OK(weft_group_join(&group));
    CHECK_EQ(drops, VERSIONS - 1);
    weft_snapshot_free(snapshot);
    CHECK_EQ(drops, VERSIONS);
}
