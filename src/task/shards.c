#include "task/shards.h"

#include <assert.h>
#include <stdlib.h>

#include "task/spawn.h"

enum {
    SHARD_OPEN = 1 << 1,
    WATCHED = 1 << 2,
    RUN_LENGTH = 32, /* siblings in a row that share a shard, as they tend to share a thief */
    /* So that a thief's run is seldom in the shard that the spawner is filling. */
    FEWEST_SHARDS = 16
};

struct WEFT__OWN_LINE shard {
    weft__spin word;
    struct weft__link *children;
    size_t count;
};

struct weft__shards {
    unsigned count;
    WEFT__OWN_LINE unsigned open_count; /* under the group's lock, like `are_merged` */
    bool are_merged;
    struct shard at[];
};

/* Sequentially consistent, like the lock of `in_group_spawn`: see weft__shards_free. */
static struct weft__shards *shards_of(struct weft__group *group) {
    return weft__load(&group->shards, seq_cst);
}

/* The calling thread's worker, if it is a fixed one of the group's runtime. */
static struct weft__worker *fixed_worker(const struct weft__group *group) {
    struct weft__worker *worker = weft__this_worker();
    bool fits = worker && weft__worker_runtime(worker) == group->runtime;
    return fits && weft__worker_is_fixed(worker) ? worker : NULL;
}

/* Each worker starts at a shard of its own, and moves on after each run of spawns. */
static struct shard *choose(struct weft__shards *shards, struct weft__worker *worker) {
    uint64_t runs = weft__peek(&worker->counts.spawned) / RUN_LENGTH;
    return &shards->at[(weft__worker_index(worker) + runs) % shards->count];
}

/* With the shard locked, like `take_out`. */
static void put_in(struct weft__shards *shards, struct shard *shard, weft_task *child) {
    child->extras->shard = (uint16_t)(shard - shards->at + 1);
    weft__list_append(&shard->children, &child->extras->siblings);
    shard->count++;
}

static void take_out(struct shard *shard, weft_task *child) {
    assert(shard->count > 0);
    weft__list_remove(&shard->children, &child->extras->siblings);
    shard->count--;
}

/* The one that the child was put in. If that is closed now, it was merged. */
static struct shard *shard_of(struct weft__group *group, const weft_task *child) {
    assert(child->extras->shard > 0);
    return &shards_of(group)->at[child->extras->shard - 1];
}

static void close_and_unlock(struct weft__shards *shards, struct shard *shard) {
    assert(!shard->children && shards->open_count > 0);
    shards->open_count--;
    weft__spin_unlock_as(&shard->word, 0);
}

static bool add_if_open(struct weft__shards *shards, struct shard *shard, weft_task *child,
                        uint32_t life) {
    uint32_t state = weft__spin_lock(&shard->word);
    if (state & SHARD_OPEN) {
        weft__task_give_life(child, life);
        put_in(shards, shard, child);
    }
    weft__spin_unlock_as(&shard->word, state);
    return state & SHARD_OPEN;
}

bool weft__shards_try_add(struct weft__group *group, weft_task *child, uint32_t life) {
    struct weft__worker *worker = fixed_worker(group);
    if (!worker) return false;
    bool is_owner = weft__worker_task(worker) == group->owner; /* so no join is under way */
    if (!is_owner) weft__spin_lock(&worker->in_group_spawn);
    struct weft__shards *shards = shards_of(group);
    bool added = shards && add_if_open(shards, choose(shards, worker), child, life);
    if (!is_owner) weft__spin_unlock_as(&worker->in_group_spawn, 0);
    return added;
}

bool weft__shards_try_remove(struct weft__group *group, weft_task *child) {
    struct shard *shard = shard_of(group, child);
    uint32_t state = weft__spin_lock(&shard->word);
    bool is_awaited = state & WATCHED && shard->count == 1;
    bool leaves = state & SHARD_OPEN && !is_awaited;
    if (leaves) take_out(shard, child);
    weft__spin_unlock_as(&shard->word, state);
    return leaves;
}

void weft__shards_make(struct weft__group *group) {
    assert(!shards_of(group));
    unsigned count = WEFT__MAX(group->runtime->worker_count, FEWEST_SHARDS);
    struct weft__shards *shards =
        aligned_alloc(_Alignof(struct weft__shards), sizeof *shards + count * sizeof(struct shard));
    if (!shards) return;
    bool are_open = !group->waiters; /* a waiter would have closed them, as they are empty */
    *shards = (struct weft__shards){.count = count, .open_count = are_open ? count : 0};
    for (unsigned i = 0; i < count; i++)
        shards->at[i] = (struct shard){.word = are_open ? SHARD_OPEN : 0};
    weft__store(&group->shards, shards, seq_cst);
}

bool weft__shards_add(struct weft__group *group, weft_task *child) {
    struct weft__shards *shards = shards_of(group);
    struct weft__worker *worker = shards->are_merged ? NULL : fixed_worker(group);
    if (!worker) return false;
    struct shard *shard = choose(shards, worker);
    uint32_t state = weft__spin_lock(&shard->word);
    shards->open_count += !(state & SHARD_OPEN);
    put_in(shards, shard, child);
    weft__spin_unlock_as(&shard->word, state | SHARD_OPEN | (group->waiters ? WATCHED : 0));
    return true;
}

bool weft__shards_remove(struct weft__group *group, weft_task *child) {
    struct shard *shard = shard_of(group, child);
    struct weft__shards *shards = shards_of(group);
    if (shards->are_merged) return false;
    uint32_t state = weft__spin_lock(&shard->word);
    take_out(shard, child);
    if (shard->children)
        weft__spin_unlock_as(&shard->word, state);
    else
        close_and_unlock(shards, shard);
    return true;
}

bool weft__shards_are_open(struct weft__group *group) {
    struct weft__shards *shards = shards_of(group);
    return shards && shards->open_count;
}

void weft__shards_watch(struct weft__group *group) {
    struct weft__shards *shards = shards_of(group);
    for (unsigned i = 0; shards && shards->open_count && i < shards->count; i++) {
        struct shard *shard = &shards->at[i];
        /* These bits change only under the group's lock. */
        if (weft__spin_state(&shard->word) != SHARD_OPEN) continue;
        weft__spin_lock(&shard->word);
        if (shard->children)
            weft__spin_unlock_as(&shard->word, SHARD_OPEN | WATCHED);
        else
            close_and_unlock(shards, shard);
    }
}

void weft__shards_merge(struct weft__group *group) {
    struct weft__shards *shards = shards_of(group);
    if (!shards) return;
    shards->are_merged = true;
    for (struct shard *shard = shards->at; shards->open_count; shard++) {
        if (!(weft__spin_state(&shard->word) & SHARD_OPEN)) continue;
        weft__spin_lock(&shard->word);
        weft__list_splice(&group->children, &shard->children);
        group->launched += shard->count;
        shard->count = 0;
        close_and_unlock(shards, shard);
    }
}

struct weft__shards *weft__shards_detach(struct weft__group *group) {
    return weft__peek(&group->shards) ? weft__swap(&group->shards, NULL) : NULL;
}

/* Either a late spawn finds the pointer gone, or this finds that spawn's worker locked. */
void weft__shards_free(struct weft__shards *shards, weft_runtime *runtime) {
    if (!shards) return;
    assert(!shards->open_count);
    for (unsigned i = 0; i < runtime->worker_count; i++) {
        weft__spin *in_spawn = &runtime->workers[i]->in_group_spawn;
        for (unsigned rounds = 0; weft__load(in_spawn, seq_cst);) weft__backoff(&rounds);
    }
    free(shards);
}
