#include <stdatomic.h>

#include "faults/programs.h"

DEFINE_OWNED(broadcast, weft_broadcast_free)
DEFINE_OWNED(subscriber, weft_subscriber_free)
DEFINE_OWNED(snapshot, weft_snapshot_free)
DEFINE_OWNED(limiter, weft_limiter_free)
DEFINE_OWNED(pool, weft_pool_free)

static int use_broadcast(void) {
    OWNED(broadcast) broadcast = weft_broadcast_new(SAMPLE_SIZE);
    if (!broadcast) return -ENOMEM;
    OWNED(subscriber) subscriber = weft_subscribe(broadcast);
    if (!subscriber) return -ENOMEM;
    for (size_t i = 0; i < 3; i++) TRY(weft_broadcast_send(broadcast, sample + i, 1000));
    const void *message;
    CHECK_EQ(TRY(weft_subscriber_borrow(subscriber, &message)), 1000);
    check_sample(message, 0, 1000);
    return 0;
}

static int use_snapshot(void) {
    OWNED(snapshot) snapshot = weft_snapshot_new(sample, NULL);
    if (!snapshot) return -ENOMEM;
    WEFT_VIEW(view, snapshot);
    TRY(weft_snapshot_set(snapshot, sample + 1));
    CHECK(view.value == sample);
    return weft_snapshot_wait(snapshot, view.version);
}

static int use_limiter(void) {
    OWNED(limiter) limiter = weft_limiter_new(1, WEFT_US(200), 1);
    if (!limiter) return -ENOMEM;
    for (int i = 0; i < 3; i++) TRY(weft_limiter_take(limiter, 1));
    return 0;
}

static int open_text(void **text, void *unused) {
    (void)unused;
    *text = strdup("text");
    return *text ? 0 : -ENOMEM;
}

static void close_text(void *text, void *unused) {
    (void)unused;
    free(text);
}

static int borrow_text(void *pool) {
    void *text;
    TRY(weft_pool_get(pool, &text));
    CHECK_STR(text, "text");
    weft_pool_put(pool, text);
    return 0;
}

static int use_pool(void) {
    OWNED(pool)
    pool = weft_pool_new(&(weft_pool_options){open_text, close_text, NULL, 1, WEFT_US(50)});
    if (!pool) return -ENOMEM;
    WEFT_GROUP(group, 0);
    weft_group_set_limit(&group, 2);
    for (int i = 0; i < 4; i++) TRY(weft_group_spawn(&group, borrow_text, pool));
    return weft_group_join(&group);
}

static int add_length(size_t begin, size_t end, void *sum) {
    *(atomic_size_t *)sum += end - begin;
    return 0;
}

int use_sharing(void *unused) {
    (void)unused;
    TRY(use_broadcast());
    TRY(use_snapshot());
    TRY(use_limiter());
    TRY(use_pool());
    atomic_size_t sum = 0;
    TRY(weft_parallel_for(1000, add_length, &sum));
    CHECK_EQ(sum, 1000);
    return 0;
}
