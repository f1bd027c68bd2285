/* A child stays in its group's list, and keeps its own reference, until after its result is out. So
 * whoever holds the group's lock may cancel any child in the list, and when the list is empty no
 * child touches the group or its owner again.
 *
 * A child over the group's limit is in that list too, but is held back from the scheduler until an
 * earlier one ends. A busy group keeps most children in further lists: see task/shards.h. */
#include "task/group.h"

#include <weft/time.h>

#include "task/join.h"
#include "task/shards.h"
#include "task/spawn.h"
#include "wait/wait.h"

enum {
    OPEN = 1 << 1,
    JOINED = 1 << 2,
    CANCELLED = 1 << 3,
    CUT_SHORT = 1 << 4, /* a child has ended with -ECANCELED because it was cancelled */
    KEEPS_GOING = 1 << 5
};

/* Shards cost memory and time for each worker. So a group gets them only once its children's
 * records take more memory, and it has had a child for each worker. */
enum { SHARDED_AT_CHILDREN = 32 };

_Static_assert(sizeof(struct weft__group) <= sizeof(weft_group), "weft_group holds a weft__group");

static uint32_t lock_group(struct weft__group *group, const char *call) {
    uint32_t state = weft__spin_lock(&group->word);
    if (!(state & (OPEN | JOINED))) weft__misuse(call, "the group was never opened");
    return state;
}

/* With the lock held. Returns the new state. */
static uint32_t cancel_children(struct weft__group *group, uint32_t state,
                                struct weft__tasks *woken) {
    if (state & CANCELLED) return state;
    weft__shards_merge(group);
    for (struct weft__link *at = group->children; at; at = weft__list_next(group->children, at))
        weft__task_interrupt(WEFT__CONTAINER_OF(at, struct weft__extras, siblings)->task,
                             WEFT__CANCELLED, 0, woken);
    return state | CANCELLED;
}

/* Unlocks the group as `state`, and launches the held children that its limit now has room for. */
static void unlock_and_launch(struct weft__group *group, uint32_t state) {
    struct weft__tasks admitted = {0};
    bool in_order = group->limit || group->held.count > 1;
    while (group->held.count && (!group->limit || group->launched < group->limit)) {
        weft__tasks_push(&admitted, weft__tasks_pop(&group->held));
        group->launched++;
    }
    weft__spin_unlock_as(&group->word, state);
    while (admitted.count) {
        if (in_order)
            weft__task_launch_in_order(weft__tasks_pop(&admitted));
        else
            weft__task_launch(weft__tasks_pop(&admitted), false);
    }
}

/* With the lock held. After false, the end of the last child will finish the group's waiters. */
static bool is_empty(struct weft__group *group) {
    weft__shards_watch(group);
    return !group->children && !weft__shards_are_open(group);
}

void weft__group_child_ended(weft_task *child, uint32_t life, struct weft__tasks *woken) {
    struct weft__extras *extras = child->extras;
    struct weft__group *group = extras->parent;
    if (extras->shard && child->result >= 0 && weft__shards_try_remove(group, child)) return;
    bool cut_short = child->result == -ECANCELED && life & WEFT__CANCELLED;
    bool failed = child->result < 0 && !cut_short;

    uint32_t state = weft__spin_lock(&group->word) | (cut_short ? CUT_SHORT : 0);
    if (!extras->shard || !weft__shards_remove(group, child)) {
        weft__list_remove(&group->children, &extras->siblings);
        group->launched--;
    }
    bool first = failed && !group->failure;
    if (first) group->failure = child->result;
    if (first && !(state & KEEPS_GOING)) {
        state = cancel_children(group, state, woken);
        weft__store(&group->scope.fails_owner, true, seq_cst);
        weft__task_interrupt(group->owner, WEFT__GROUP_FAILED, group->scope.level, woken);
    }
    if (!group->children && !weft__shards_are_open(group))
        weft__waiters_finish_all(&group->waiters, 0, woken);
    unlock_and_launch(group, state);

    if (failed && !first && life & WEFT__DETACHED && !extras->at_end) weft__task_log_failure(child);
}

static bool try_empty(struct weft__op *op) {
    struct weft__group *group = op->object;
    uint32_t state = weft__spin_lock(&group->word);
    bool empty = is_empty(group);
    weft__spin_unlock_as(&group->word, state);
    op->result = 0;
    return empty;
}

static bool enlist(struct weft__op *op) {
    struct weft__group *group = op->object;
    uint32_t state = weft__spin_lock(&group->word);
    bool waits = !is_empty(group);
    if (waits) weft__waiters_add(&group->waiters, op);
    weft__spin_unlock_as(&group->word, state);
    return waits;
}

static void withdraw(struct weft__op *op) {
    struct weft__group *group = op->object;
    weft__waiters_withdraw(&group->word, &group->waiters, op);
}

static const struct weft__op_type empty_op = {"weft_group_join", try_empty, enlist, withdraw,
                                              .joins = true};

int weft__group_wait_empty(weft_group *group) {
    return weft__wait(&empty_op, group, NULL);
}

void weft_group_open(weft_group *public, unsigned flags) {
    struct weft__worker *worker = weft__task_worker(__func__);
    weft_task *owner = weft__peek(&worker->current);
    struct weft__group *group = (struct weft__group *)public;
    unsigned level = WEFT__MAX(owner->group ? owner->group->level + 1U : 1U, owner->shield);
    if (flags & ~(unsigned)WEFT_KEEP_GOING) weft__misuse(__func__, "a flag is unknown");
    if (&group->scope == owner->group) weft__misuse(__func__, "the group is open already");
    if (level >= UINT16_MAX - 2) weft__misuse(__func__, "too many groups are open in one task");
    *group = (struct weft__group){.word = OPEN | (flags & WEFT_KEEP_GOING ? KEEPS_GOING : 0),
                                  .scope = {.outer = owner->group, .level = (uint16_t)level},
                                  .owner = owner,
                                  .runtime = worker->runtime};
    owner->group = &group->scope;
}

void weft__group_expect_many(weft_group *public) {
    struct weft__group *group = (struct weft__group *)public;
    uint32_t state = lock_group(group, __func__);
    if (group->runtime->worker_count > 1) weft__shards_make(group);
    weft__spin_unlock_as(&group->word, state);
}

/* With the lock held. False if the child belongs in the group's own list. */
static bool add_to_shard(struct weft__group *group, uint32_t state, weft_task *child) {
    if (state & CANCELLED || group->limit) return false;
    if (weft__peek(&group->shards)) return weft__shards_add(group, child);
    size_t workers = group->runtime->worker_count;
    group->spawned++;
    if (workers > 1 && group->spawned >= workers && group->launched >= SHARDED_AT_CHILDREN)
        weft__shards_make(group);
    return false;
}

/* Gives a new child its `life`, and launches it now or when the limit allows. False if the group
 * has been joined. */
static bool adopt(struct weft__group *group, weft_task *child, uint32_t life) {
    if (weft__peek(&group->shards) && weft__shards_try_add(group, child, life))
        return weft__task_launch(child, false);
    uint32_t state = weft__spin_lock(&group->word);
    if (!(state & OPEN)) {
        weft__spin_unlock_as(&group->word, state);
        return false;
    }
    weft__task_give_life(child, life | (state & CANCELLED ? WEFT__CANCELLED : 0));
    if (add_to_shard(group, state, child)) {
        weft__spin_unlock_as(&group->word, state);
        return weft__task_launch(child, false);
    }
    weft__list_append(&group->children, &child->extras->siblings);
    weft__tasks_push(&group->held, child);
    unlock_and_launch(group, state);
    return true;
}

int weft__group_spawn(weft_group *public, const struct weft__spawn *spawn, weft_task **retained) {
    struct weft__group *group = (struct weft__group *)public;
    if (retained) *retained = NULL;
    if (!group->runtime) weft__misuse("weft_group_spawn", "the group was never opened");
    if (!weft__peek(&group->shards) && !(weft__spin_read(&group->word) & OPEN)) return -EPIPE;
    weft_task *task;
    int error = weft__task_new(group->runtime, spawn, group, &task);
    if (error) return error;

    /* Before the child can run, since it may read that. */
    if (retained) *retained = task;
    if (adopt(group, task, retained ? WEFT__ONE_REF : WEFT__DETACHED)) return 0;
    if (retained) *retained = NULL;
    weft__task_discard(task);
    return -EPIPE;
}

void weft_group_set_limit(weft_group *public, size_t limit) {
    struct weft__group *group = (struct weft__group *)public;
    uint32_t state = lock_group(group, __func__);
    if (limit) weft__shards_merge(group);
    group->limit = limit;
    unlock_and_launch(group, state);
}

int weft_group_spawn(weft_group *group, weft_fn *fn, void *arg) {
    return weft_group_spawn_with(group, NULL, fn, arg, NULL);
}

int weft_group_spawn_with(weft_group *group, const weft_task_options *options, weft_fn *fn,
                          void *arg, weft_task **retained) {
    return weft__group_spawn(group, &(struct weft__spawn){.fn = fn, .arg = arg, .options = options},
                             retained);
}

void weft_group_cancel(weft_group *public) {
    struct weft__group *group = (struct weft__group *)public;
    struct weft__tasks woken = {0};
    weft__spin_unlock_as(&group->word, cancel_children(group, lock_group(group, __func__), &woken));
    weft__wake_all(&woken);
}

/* False if a child has come meanwhile. */
static bool seal(struct weft__group *group, uint32_t *state) {
    *state = weft__spin_lock(&group->word);
    bool empty = is_empty(group);
    struct weft__shards *shards = empty ? weft__shards_detach(group) : NULL;
    weft__spin_unlock_as(&group->word, empty ? (*state & ~(uint32_t)OPEN) | JOINED : *state);
    weft__shards_free(shards, group->runtime);
    return empty;
}

static void leave_owner(struct weft__group *group) {
    weft_task *owner = group->owner;
    struct weft__scope **at = &owner->group;
    while (*at != &group->scope) at = &(*at)->outer;
    *at = group->scope.outer;
    if (!weft__peek(&group->scope.fails_owner)) return;
    uint32_t life = weft__spin_lock(&owner->life);
    if (!weft__scope_has_failed(owner->group, 0)) life &= ~(uint32_t)WEFT__GROUP_FAILED;
    weft__spin_unlock_as(&owner->life, life);
}

static int join(weft_group *public, const char *call) {
    struct weft__group *group = (struct weft__group *)public;
    uint32_t state = lock_group(group, call);
    bool has_children = group->children;
    weft__spin_unlock_as(&group->word, state);
    if (state & JOINED) weft__misuse(call, "the group was joined already");
    if (group->owner != weft__caller()) weft__misuse(call, "another task opened the group");

    if (has_children) weft__join_directly();
    int reason = 0;
    while (!seal(group, &state)) {
        if (reason) {
            weft__wait_shielded(&empty_op, group, NULL);
        } else if ((reason = weft__group_wait_empty(public))) {
            weft_group_cancel(public);
        }
    }
    leave_owner(group);
    if (group->failure) return group->failure;
    return state & CUT_SHORT ? reason : 0;
}

int weft_group_join(weft_group *group) {
    return join(group, __func__);
}

void weft_group_close(weft_group *public) {
    struct weft__group *group = (struct weft__group *)public;
    if (!(weft__spin_read(&group->word) & OPEN)) return;
    weft_group_cancel(public);
    join(public, __func__);
    if (group->failure)
        weft__log(WEFT_LOG_ERROR,
                  "weft_group_close in %s: a child failed with %d (%s), and nobody collected that",
                  weft__task_label(group->owner).text, group->failure,
                  weft__error_text(group->failure));
}
