/* Serving waiters strictly in turn costs a switch per item. So when room or an item appears, the
 * first waiter on that side, the heir, is woken to try again. Until it has, no other is woken, and
 * running tasks may overtake. Each time they do is counted; at the bound they must queue up. An
 * heir that fails goes back to the front, and one that succeeds wakes the next if there is more.
 *
 * A put into an empty queue hands its item straight to a waiting getter, unless it has been working
 * through a crowd of them that way. A rendezvous has no room, so both sides always hand over. */
#include <weft/queue.h>

#include <stdlib.h>

#include "sync/store.h"
#include "wait/wait.h"

enum { MOST_OVERTAKES = 1024, MOST_HANDOVERS = 8 };

struct side {
    struct weft__link *waiters;
    unsigned overtakes;
    bool has_heir;
};

struct weft_queue {
    struct weft__lease lease;
    struct side getters, putters;
    unsigned handovers; /* since an item last came out of the store */
    _Atomic bool closed;
    bool freed;      /* by its user, and left for the last heir to free */
    size_t capacity; /* 0 for a rendezvous */
    size_t unfinished;
    struct weft__store store;
    struct weft__link *joiners;
};

static weft_queue *queue_new(const char *call, size_t item_size, size_t capacity,
                             enum weft__order order, int (*compare)(const void *, const void *)) {
    if (!capacity)
        weft__misuse(call, "a capacity of 0 is unclear: say WEFT_UNBOUNDED or WEFT_RENDEZVOUS");
    weft_queue *queue = calloc(1, sizeof *queue);
    if (!queue || !weft__store_init(&queue->store, item_size, order, compare)) {
        free(queue);
        return NULL;
    }
    queue->capacity = capacity == WEFT_RENDEZVOUS ? 0 : capacity;
    return queue;
}

weft_queue *weft_queue_new(size_t item_size, size_t capacity) {
    return queue_new(__func__, item_size, capacity, WEFT__FIFO, NULL);
}

weft_queue *weft_queue_new_lifo(size_t item_size, size_t capacity) {
    return queue_new(__func__, item_size, capacity, WEFT__LIFO, NULL);
}

weft_queue *weft_queue_new_priority(size_t item_size, size_t capacity,
                                    int (*compare)(const void *, const void *)) {
    if (!compare) weft__misuse(__func__, "the comparison is NULL");
    return queue_new(__func__, item_size, capacity, WEFT__BY_PRIORITY, compare);
}

static void destroy(weft_queue *queue) {
    weft__store_destroy(&queue->store);
    free(queue);
}

WEFT__INLINE weft_queue *lock(weft_queue *queue) {
    weft__lease_lock(&queue->lease, weft__tenant_of(weft__this_worker()));
    return queue;
}

WEFT__INLINE void unlock_and_wake(weft_queue *queue, struct weft__tasks *woken) {
    weft__lease_unlock(&queue->lease);
    weft__wake_all(woken);
}

/* From here to the ops, the lock is held. */

WEFT__INLINE bool has_room(const weft_queue *queue) {
    return weft__store_count(&queue->store) < queue->capacity;
}

WEFT__INLINE bool has_items(const weft_queue *queue) {
    return weft__store_count(&queue->store) != 0;
}

WEFT__INLINE bool is_closed(const weft_queue *queue) {
    return WEFT__UNLIKELY(weft__peek(&queue->closed));
}

WEFT__INLINE bool is_contested(const struct side *side) {
    return side->has_heir || side->waiters;
}

WEFT__INLINE bool may_overtake(const weft_queue *queue, const struct side *side) {
    return WEFT__LIKELY(side->overtakes < MOST_OVERTAKES) || !is_contested(side) ||
           is_closed(queue);
}

WEFT__INLINE void count_overtake(struct side *side) {
    side->overtakes = is_contested(side) ? side->overtakes + 1 : 0;
}

/* Room or items must never be left to sleeping waiters alone. */
WEFT__INLINE void name_heir(struct side *side, struct weft__tasks *woken) {
    struct weft__op *heir = side->has_heir ? NULL : weft__waiters_claim(&side->waiters);
    if (!heir) return;
    weft__op_retry(heir, woken);
    side->has_heir = true;
}

/* Claims the first waiter of a side, to hand over to it. */
WEFT__INLINE struct weft__op *claim_first(struct side *side, struct weft__tasks *woken) {
    struct weft__op *op = weft__waiters_claim(&side->waiters);
    if (!op) return NULL;
    weft__op_finish(op, 0, woken);
    side->overtakes = 0;
    return op;
}

WEFT__INLINE bool hands_over(weft_queue *queue) {
    struct weft__link *first = queue->getters.waiters;
    if (!first || queue->getters.has_heir) return false;
    return first->next == first || !queue->capacity || ++queue->handovers <= MOST_HANDOVERS;
}

WEFT__INLINE int add_item(weft_queue *queue, const void *item, struct weft__tasks *woken) {
    if (is_closed(queue)) return -EPIPE;
    struct weft__op *getter = hands_over(queue) ? claim_first(&queue->getters, woken) : NULL;
    if (getter) {
        weft__copy_item(getter->data, item, queue->store.item_size);
    } else {
        if (!has_room(queue)) return -EAGAIN;
        if (WEFT__UNLIKELY(!weft__store_add(&queue->store, item))) return -ENOMEM;
        name_heir(&queue->getters, woken);
    }
    queue->unfinished++;
    return 0;
}

WEFT__INLINE int take_item(weft_queue *queue, void *item, struct weft__tasks *woken) {
    if (WEFT__LIKELY(has_items(queue))) {
        weft__store_take(&queue->store, item);
        queue->handovers = 0;
        name_heir(&queue->putters, woken);
        return 0;
    }
    struct weft__op *putter = queue->capacity ? NULL : claim_first(&queue->putters, woken);
    if (!putter) return is_closed(queue) ? -EPIPE : -EAGAIN;
    weft__copy_item(item, putter->data, queue->store.item_size);
    queue->unfinished++;
    return 0;
}

WEFT__INLINE int put_and_unlock(weft_queue *queue, const void *item) {
    struct weft__tasks woken = {0};
    int result = may_overtake(queue, &queue->putters) ? add_item(queue, item, &woken) : -EAGAIN;
    if (!result && queue->capacity) count_overtake(&queue->putters);
    unlock_and_wake(queue, &woken);
    return result;
}

WEFT__INLINE int get_and_unlock(weft_queue *queue, void *item) {
    struct weft__tasks woken = {0};
    int result = may_overtake(queue, &queue->getters) ? take_item(queue, item, &woken) : -EAGAIN;
    if (!result && queue->capacity) count_overtake(&queue->getters);
    unlock_and_wake(queue, &woken);
    return result;
}

static bool has_heir(const weft_queue *queue) {
    return queue->getters.has_heir || queue->putters.has_heir;
}

static int try_as_heir_and_unlock(weft_queue *queue, struct side *side, void *item) {
    struct weft__tasks woken = {0};
    bool puts = side == &queue->putters;
    int result = puts ? add_item(queue, item, &woken) : take_item(queue, item, &woken);
    if (!result) side->overtakes = 0;
    side->has_heir = false;
    if (puts ? has_room(queue) : has_items(queue)) name_heir(side, &woken);
    bool last = queue->freed && !has_heir(queue);
    unlock_and_wake(queue, &woken);
    if (last) destroy(queue);
    return result;
}

/* Whether a try of `op` could meet one of `waiters`. A select may wait on both ends of one queue,
 * and cannot meet itself. */
static bool has_partner(struct weft__link **waiters, struct weft__op *op) {
    for (struct weft__link *at = *waiters, *next; at; at = next) {
        next = weft__list_next(*waiters, at);
        weft_task *task = weft__op_task(weft__op_of(at));
        if (task == weft__op_task(op)) continue;
        if (weft__task_is_waiting(task)) return true;
        weft__waiters_drop(waiters, weft__op_of(at));
    }
    return false;
}

WEFT__INLINE bool enlist_unless(bool ready, weft_queue *queue, struct weft__link **waiters,
                                struct weft__op *op) {
    if (!ready) weft__waiters_add(waiters, op);
    weft__lease_unlock_and_fence(&queue->lease);
    return !ready;
}

static bool try_put(struct weft__op *op) {
    weft_queue *queue = op->object;
    op->result = weft__op_is_retry(op)
                     ? try_as_heir_and_unlock(lock(queue), &queue->putters, op->data)
                     : weft_queue_try_put(queue, op->data);
    return op->result != -EAGAIN;
}

static bool try_get(struct weft__op *op) {
    weft_queue *queue = op->object;
    if (weft__op_is_retry(op))
        op->result = try_as_heir_and_unlock(lock(queue), &queue->getters, op->data);
    else
        op->result = has_items(queue) || !queue->capacity || is_closed(queue)
                         ? weft_queue_try_get(queue, op->data)
                         : -EAGAIN;
    return op->result != -EAGAIN;
}

static bool try_join(struct weft__op *op) {
    weft_queue *queue = lock(op->object);
    bool finished = !queue->unfinished;
    weft__lease_unlock(&queue->lease);
    op->result = 0;
    return finished;
}

static bool enlist_put(struct weft__op *op) {
    weft_queue *queue = lock(op->object);
    bool fits = queue->capacity ? has_room(queue) && may_overtake(queue, &queue->putters)
                                : has_partner(&queue->getters.waiters, op);
    return enlist_unless(is_closed(queue) || fits, queue, &queue->putters.waiters, op);
}

static bool enlist_get(struct weft__op *op) {
    weft_queue *queue = lock(op->object);
    bool offers = queue->capacity ? has_items(queue) && may_overtake(queue, &queue->getters)
                                  : has_partner(&queue->putters.waiters, op);
    return enlist_unless(is_closed(queue) || offers, queue, &queue->getters.waiters, op);
}

static bool enlist_join(struct weft__op *op) {
    weft_queue *queue = lock(op->object);
    return enlist_unless(!queue->unfinished, queue, &queue->joiners, op);
}

static void withdraw_put(struct weft__op *op) {
    weft_queue *queue = op->object;
    weft__waiters_withdraw_leased(&queue->lease, &queue->putters.waiters, op);
}

static void withdraw_get(struct weft__op *op) {
    weft_queue *queue = op->object;
    weft__waiters_withdraw_leased(&queue->lease, &queue->getters.waiters, op);
}

static void withdraw_join(struct weft__op *op) {
    weft_queue *queue = op->object;
    weft__waiters_withdraw_leased(&queue->lease, &queue->joiners, op);
}

static const struct weft__op_type put_op = {"weft_queue_put", try_put, enlist_put, withdraw_put};
static const struct weft__op_type get_op = {"weft_queue_get", try_get, enlist_get, withdraw_get};
static const struct weft__op_type join_op = {"weft_queue_join", try_join, enlist_join,
                                             withdraw_join};

int weft_queue_try_put(weft_queue *queue, const void *item) {
    return put_and_unlock(lock(queue), item);
}

int weft_queue_try_get(weft_queue *queue, void *item) {
    return get_and_unlock(lock(queue), item);
}

static WEFT__NOINLINE int put_begun(weft_queue *queue, const void *item) {
    int result = put_and_unlock(lock(queue), item);
    return result == -EAGAIN ? weft__wait_parked(&put_op, queue, (void *)item) : result;
}

static WEFT__NOINLINE int get_begun(weft_queue *queue, void *item) {
    int result = get_and_unlock(lock(queue), item);
    return result == -EAGAIN ? weft__wait_parked(&get_op, queue, item) : result;
}

/* Whether `side` can move a word with nobody to wake on the `other`. That is the usual call on a
 * busy queue, and on its own it needs no stack frame. */
WEFT__INLINE bool is_routine(const weft_queue *queue, const struct side *side,
                             const struct side *other) {
    return WEFT__LIKELY(weft__peek(&queue->store.is_word_ring) &&
                        side->overtakes < MOST_OVERTAKES && (!other->waiters || other->has_heir));
}

int weft_queue_put(weft_queue *queue, const void *item) {
    struct weft__worker *worker = weft__this_worker();
    if (!weft__wait_begins_at_once(worker, 1)) return weft__wait(&put_op, queue, (void *)item);
    struct weft__tenant *tenant = worker->tenant;
    if (!weft__peek(&queue->store.is_word_ring) || !weft__lease_step_in(&queue->lease, tenant))
        return put_begun(queue, item);
    bool routine = is_routine(queue, &queue->putters, &queue->getters) && !is_closed(queue) &&
                   has_room(queue) && weft__store_count(&queue->store) < queue->store.room;
    if (routine) {
        queue->unfinished++;
        count_overtake(&queue->putters);
        weft__ring_add(&queue->store, item, sizeof(uint64_t));
    }
    weft__lease_step_out(tenant);
    return routine ? 0 : put_begun(queue, item);
}

int weft_queue_get(weft_queue *queue, void *item) {
    struct weft__worker *worker = weft__this_worker();
    if (!weft__wait_begins_at_once(worker, 1)) return weft__wait(&get_op, queue, item);
    /* Enlisting looks again under the lock, so an empty queue is not worth locking twice. */
    if (!has_items(queue)) return weft__wait_parked(&get_op, queue, item);
    struct weft__tenant *tenant = worker->tenant;
    if (!weft__lease_step_in(&queue->lease, tenant)) return get_begun(queue, item);
    bool routine = is_routine(queue, &queue->getters, &queue->putters) && has_items(queue);
    if (routine) {
        queue->handovers = 0;
        count_overtake(&queue->getters);
        weft__ring_take(&queue->store, item, sizeof(uint64_t));
    }
    weft__lease_step_out(tenant);
    return routine ? 0 : get_begun(queue, item);
}

weft_op weft_op_put(weft_queue *queue, const void *item) {
    return weft__op_new(&put_op, queue, (void *)item);
}

weft_op weft_op_get(weft_queue *queue, void *item) {
    return weft__op_new(&get_op, queue, item);
}

int weft_queue_task_done(weft_queue *queue) {
    struct weft__tasks woken = {0};
    bool owed = lock(queue)->unfinished != 0;
    if (owed && !--queue->unfinished) weft__waiters_finish_all(&queue->joiners, 0, &woken);
    unlock_and_wake(queue, &woken);
    if (owed) return 0;
    return weft__mistake(-EINVAL, __func__, "it was called more often than items were put");
}

int weft_queue_join(weft_queue *queue) {
    return weft__wait(&join_op, queue, NULL);
}

size_t weft_queue_size(const weft_queue *queue) {
    return weft__store_count(&queue->store);
}

/* Returns whether an heir is still to come. */
static bool close_queue(weft_queue *queue, bool freeing) {
    struct weft__tasks woken = {0};
    bool heir_to_come = has_heir(lock(queue));
    weft__poke(&queue->closed, true);
    queue->freed = freeing;
    /* Those behind an heir get what it will leave. */
    for (struct weft__op *getter; weft__store_count(&queue->store) > queue->getters.has_heir &&
                                  (getter = claim_first(&queue->getters, &woken));)
        weft__store_take(&queue->store, getter->data);
    weft__waiters_finish_all(&queue->getters.waiters, -EPIPE, &woken);
    weft__waiters_finish_all(&queue->putters.waiters, -EPIPE, &woken);
    if (freeing) weft__waiters_finish_all(&queue->joiners, -EPIPE, &woken);
    unlock_and_wake(queue, &woken);
    return heir_to_come;
}

void weft_queue_close(weft_queue *queue) {
    close_queue(queue, false);
}

void weft_queue_free(weft_queue *queue) {
    if (queue && !close_queue(queue, true)) destroy(queue);
}
