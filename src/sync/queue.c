/* Getters and putters each wait as sync/wait_line.h describes. A waiter that is overdue is not
 * woken to try again: whoever has the lock moves its item for it. So it is with a pinned or a
 * background task, which as the heir would hold up all behind it until its own thread is free. A
 * background thread names no heir either, since it may lose its core before it has woken that.
 *
 * A put into an empty queue hands its item straight to a waiting getter, unless it has been working
 * through many of them that way. A rendezvous has no room, so both sides always hand over. */
#include <weft/queue.h>

#include <limits.h>
#include <stdlib.h>

#include "sched/class.h"
#include "sync/store.h"
#include "sync/wait_line.h"

/* Items handed to getters in a row. Each costs a switch for one item, where an heir takes all that
 * have gathered. A guess. */
enum { MOST_HANDOVERS = 8 };

struct weft_queue {
    /* What every put or get writes comes first, so that it lies close together. */
    struct weft__lease lease;
    size_t unfinished;
    struct weft__store store;
    struct weft__wait_line getters, putters;
    size_t capacity;    /* 0 for a rendezvous */
    unsigned handovers; /* since an item last came out of the store */
    _Atomic bool closed;
    bool freed;       /* by its user, and left for the last heir or retainer to free */
    size_t retainers; /* waits that may come back to it, though they are in no list */
    struct weft__link *joiners;
};

static const struct weft__op_type get_many_op;

static weft_queue *queue_new(const char *call, size_t item_size, size_t capacity,
                             enum weft__order order, int (*compare)(const void *, const void *)) {
    if (!capacity)
        weft__misuse(call, "a capacity of 0 is unclear: say WEFT_UNBOUNDED or WEFT_RENDEZVOUS");
    weft_queue *queue = calloc(1, sizeof *queue + WEFT__QUEUE_PADDING);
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

WEFT__INLINE void lock(weft_queue *queue) {
    weft__lease_lock(&queue->lease, weft__tenant_of(weft__this_worker()));
}

WEFT__INLINE void unlock_and_wake(weft_queue *queue, struct weft__tasks *woken) {
    weft__lease_unlock(&queue->lease);
    weft__wake_all(woken);
}

/* From here to the calls that try, the lock is held. */

WEFT__INLINE bool has_room(const weft_queue *queue) {
    return weft__store_count(&queue->store) < queue->capacity;
}

WEFT__INLINE bool has_items(const weft_queue *queue) {
    return weft__store_count(&queue->store) != 0;
}

WEFT__INLINE bool is_closed(const weft_queue *queue) {
    return WEFT__UNLIKELY(weft__peek(&queue->closed));
}

WEFT__INLINE int64_t recent_time(void) {
    return weft__recent_time(weft__this_worker());
}

WEFT__INLINE bool is_batch(const struct weft__op *getter) {
    return getter->type == &get_many_op;
}

/* An array of items of no size may be NULL. */
WEFT__INLINE void *item_at(const weft_queue *queue, void *items, size_t index) {
    size_t offset = index * queue->store.item_size;
    return offset ? (char *)items + offset : items;
}

/* Where a getter's items go. */
WEFT__INLINE weft_batch batch_of(const struct weft__op *getter) {
    return is_batch(getter) ? *(const weft_batch *)getter->data : (weft_batch){getter->data, 1};
}

/* A getter's result, given the count of its items or an error. */
WEFT__INLINE int result_for(const struct weft__op *getter, int count) {
    return is_batch(getter) ? count : WEFT__MIN(count, 0);
}

/* Moves up to `batch.most` items out of the store, and returns how many. */
WEFT__INLINE int take_stored(weft_queue *queue, weft_batch batch) {
    size_t count = WEFT__MIN(WEFT__MIN(batch.most, weft__store_count(&queue->store)), INT_MAX);
    for (size_t i = 0; i < count; i++)
        weft__store_take(&queue->store, item_at(queue, batch.items, i));
    if (queue->handovers) queue->handovers = 0; /* a write would take the line from other cores */
    return (int)count;
}

WEFT__INLINE int add_stored(weft_queue *queue, const void *item) {
    if (WEFT__UNLIKELY(!weft__store_add(&queue->store, item))) return -ENOMEM;
    queue->unfinished++;
    return 0;
}

/* The side whose first waiter could go on and has not been woken, or NULL. */
WEFT__INLINE struct weft__wait_line *side_to_serve(weft_queue *queue) {
    if (weft__line_needs_heir(&queue->getters) && has_items(queue)) return &queue->getters;
    if (weft__line_needs_heir(&queue->putters) && has_room(queue)) return &queue->putters;
    return NULL;
}

static void serve_first(weft_queue *queue, struct weft__wait_line *side,
                        struct weft__tasks *woken) {
    int64_t now = recent_time();
    if (!weft__line_is_overdue(side, now) && !weft__on_background_thread() &&
        weft__wakes_promptly(weft__op_task(weft__line_first(side)))) {
        weft__line_wake_heir(side, woken);
        return;
    }
    struct weft__op *op = weft__waiters_claim_first(&side->waiters);
    if (!op) return;
    int result = side == &queue->putters ? add_stored(queue, op->data)
                                         : result_for(op, take_stored(queue, batch_of(op)));
    weft__op_finish(op, result, woken);
    weft__line_served(side, now);
}

/* Room or items must never be left to sleeping waiters alone. */
WEFT__INLINE void serve_waiters(weft_queue *queue, struct weft__tasks *woken) {
    for (struct weft__wait_line *side; (side = side_to_serve(queue));)
        serve_first(queue, side, woken);
}

/* Whether a put skips the store. */
WEFT__INLINE bool should_hand_over(const weft_queue *queue) {
    if (!weft__line_needs_heir(&queue->getters)) return false;
    assert(!has_items(queue)); /* or else serve_waiters would have woken one */
    if (!queue->capacity) return true;
    struct weft__op *first = weft__line_first(&queue->getters);
    bool is_alone = first->link.next == &first->link;
    return !is_batch(first) && (is_alone || queue->handovers < MOST_HANDOVERS);
}

WEFT__INLINE int put_item(weft_queue *queue, const void *item, struct weft__tasks *woken) {
    if (is_closed(queue)) return -EPIPE;
    struct weft__op *getter =
        should_hand_over(queue) ? weft__waiters_claim(&queue->getters.waiters) : NULL;
    if (!getter) return has_room(queue) ? add_stored(queue, item) : -EAGAIN;
    weft__copy_item(batch_of(getter).items, item, queue->store.item_size);
    weft__op_finish(getter, result_for(getter, 1), woken);
    if (queue->getters.waiters) {
        weft__line_served(&queue->getters, recent_time());
        queue->handovers++;
    }
    queue->unfinished++;
    return 0;
}

/* For a rendezvous. Moves up to `batch.most` items from waiting putters, and returns how many. */
static int take_offered(weft_queue *queue, weft_batch batch, struct weft__tasks *woken) {
    size_t count = 0;
    for (; count < WEFT__MIN(batch.most, INT_MAX); count++) {
        struct weft__op *putter = weft__waiters_claim(&queue->putters.waiters);
        if (!putter) break;
        weft__copy_item(item_at(queue, batch.items, count), putter->data, queue->store.item_size);
        weft__op_finish(putter, 0, woken);
    }
    queue->unfinished += count;
    return (int)count;
}

/* Returns how many it got, or an error. */
WEFT__INLINE int get_items(weft_queue *queue, weft_batch batch, struct weft__tasks *woken) {
    int count = queue->capacity ? take_stored(queue, batch) : take_offered(queue, batch, woken);
    if (WEFT__LIKELY(count)) return count;
    return is_closed(queue) ? -EPIPE : -EAGAIN;
}

static bool is_unused(const weft_queue *queue) {
    return queue->freed && !queue->retainers && !queue->getters.has_heir &&
           !queue->putters.has_heir;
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

/* The calls that try. */

int weft_queue_try_put(weft_queue *queue, const void *item) {
    struct weft__tasks woken = {0};
    lock(queue);
    int result = put_item(queue, item, &woken);
    serve_waiters(queue, &woken);
    unlock_and_wake(queue, &woken);
    return result;
}

WEFT__INLINE int try_get(weft_queue *queue, weft_batch batch) {
    struct weft__tasks woken = {0};
    lock(queue);
    int count = get_items(queue, batch, &woken);
    serve_waiters(queue, &woken);
    unlock_and_wake(queue, &woken);
    return count;
}

int weft_queue_try_get(weft_queue *queue, void *item) {
    int count = try_get(queue, (weft_batch){item, 1});
    return WEFT__MIN(count, 0);
}

int weft_queue_try_get_many(weft_queue *queue, void *items, size_t most) {
    return most ? try_get(queue, (weft_batch){items, most}) : -EINVAL;
}

static int try_as_heir(weft_queue *queue, struct weft__wait_line *side, struct weft__op *op) {
    struct weft__tasks woken = {0};
    lock(queue);
    int result = side == &queue->putters ? put_item(queue, op->data, &woken)
                                         : result_for(op, get_items(queue, batch_of(op), &woken));
    weft__line_heir_has_tried(side, result >= 0, recent_time());
    serve_waiters(queue, &woken);
    assert(queue->retainers);
    unlock_and_wake(queue, &woken);
    return result;
}

/* The ops. */

static bool put_try(struct weft__op *op) {
    weft_queue *queue = op->object;
    op->result = weft__op_is_retry(op) ? try_as_heir(queue, &queue->putters, op)
                                       : weft_queue_try_put(queue, op->data);
    return op->result != -EAGAIN;
}

static bool get_try(struct weft__op *op) {
    weft_queue *queue = op->object;
    if (weft__op_is_retry(op))
        op->result = try_as_heir(queue, &queue->getters, op);
    else if (has_items(queue) || !queue->capacity || is_closed(queue))
        op->result = weft_queue_try_get(queue, op->data);
    else
        op->result = -EAGAIN; /* with no lock: enlisting looks again */
    return op->result != -EAGAIN;
}

static bool get_many_try(struct weft__op *op) {
    weft_queue *queue = op->object;
    weft_batch batch = batch_of(op);
    op->result = weft__op_is_retry(op) ? try_as_heir(queue, &queue->getters, op)
                                       : weft_queue_try_get_many(queue, batch.items, batch.most);
    return op->result != -EAGAIN;
}

static bool join_try(struct weft__op *op) {
    weft_queue *queue = op->object;
    lock(queue);
    bool finished = !queue->unfinished;
    weft__lease_unlock(&queue->lease);
    op->result = 0;
    return finished;
}

WEFT__INLINE bool enlist_and_unlock(bool ready, weft_queue *queue, struct weft__wait_line *side,
                                    struct weft__op *op) {
    bool waits = !ready && !is_closed(queue);
    if (waits) weft__line_add(side, op, recent_time());
    weft__lease_unlock_and_fence(&queue->lease);
    return waits;
}

static bool put_enlist(struct weft__op *op) {
    weft_queue *queue = op->object;
    lock(queue);
    bool ready = queue->capacity ? has_room(queue) : has_partner(&queue->getters.waiters, op);
    return enlist_and_unlock(ready, queue, &queue->putters, op);
}

static bool get_enlist(struct weft__op *op) {
    weft_queue *queue = op->object;
    lock(queue);
    bool ready = queue->capacity ? has_items(queue) : has_partner(&queue->putters.waiters, op);
    return enlist_and_unlock(ready, queue, &queue->getters, op);
}

static bool join_enlist(struct weft__op *op) {
    weft_queue *queue = op->object;
    lock(queue);
    bool waits = queue->unfinished != 0;
    if (waits) weft__waiters_add(&queue->joiners, op);
    weft__lease_unlock_and_fence(&queue->lease);
    return waits;
}

static void retain(struct weft__op *op, bool retained) {
    weft_queue *queue = op->object;
    lock(queue);
    queue->retainers = retained ? queue->retainers + 1 : queue->retainers - 1;
    bool is_last = is_unused(queue);
    weft__lease_unlock(&queue->lease);
    if (is_last) destroy(queue);
}

static void put_withdraw(struct weft__op *op) {
    weft_queue *queue = op->object;
    weft__waiters_withdraw_leased(&queue->lease, &queue->putters.waiters, op);
}

static void get_withdraw(struct weft__op *op) {
    weft_queue *queue = op->object;
    weft__waiters_withdraw_leased(&queue->lease, &queue->getters.waiters, op);
}

static void join_withdraw(struct weft__op *op) {
    weft_queue *queue = op->object;
    weft__waiters_withdraw_leased(&queue->lease, &queue->joiners, op);
}

static const struct weft__op_type put_op = {.call = "weft_queue_put",
                                            .try_now = put_try,
                                            .enlist = put_enlist,
                                            .withdraw = put_withdraw,
                                            .retain = retain};
static const struct weft__op_type get_op = {.call = "weft_queue_get",
                                            .try_now = get_try,
                                            .enlist = get_enlist,
                                            .withdraw = get_withdraw,
                                            .retain = retain};
static const struct weft__op_type get_many_op = {.call = "weft_queue_get_many",
                                                 .try_now = get_many_try,
                                                 .enlist = get_enlist,
                                                 .withdraw = get_withdraw,
                                                 .retain = retain};
static const struct weft__op_type join_op = {.call = "weft_queue_join",
                                             .try_now = join_try,
                                             .enlist = join_enlist,
                                             .withdraw = join_withdraw};

/* The calls that wait. */

static WEFT__NOINLINE int put_or_park(weft_queue *queue, const void *item) {
    int result = weft_queue_try_put(queue, item);
    return result == -EAGAIN ? weft__wait_parked(&put_op, queue, (void *)item) : result;
}

static WEFT__NOINLINE int get_or_park(weft_queue *queue, void *item) {
    int result = weft_queue_try_get(queue, item);
    return result == -EAGAIN ? weft__wait_parked(&get_op, queue, item) : result;
}

/* Whether a call can move a word with nobody to wake on the `other` side. That is the usual call on
 * a busy queue that is leased to its worker, and on its own it needs no stack frame. */
WEFT__INLINE bool can_use_fast_path(const weft_queue *queue, const struct weft__wait_line *other) {
    return WEFT__LIKELY(weft__peek(&queue->store.is_word_ring) && !weft__line_needs_heir(other));
}

int weft_queue_put(weft_queue *queue, const void *item) {
    struct weft__worker *worker = weft__this_worker();
    if (!weft__wait_begins_at_once(worker, 1)) return weft__wait(&put_op, queue, (void *)item);
    struct weft__tenant *tenant = weft__tenant_of(worker);
    if (!weft__peek(&queue->store.is_word_ring) || !weft__lease_step_in(&queue->lease, tenant))
        return put_or_park(queue, item);
    bool is_fast = can_use_fast_path(queue, &queue->getters) && !is_closed(queue) &&
                   has_room(queue) && weft__store_count(&queue->store) < queue->store.allocated;
    if (is_fast) {
        queue->unfinished++;
        weft__ring_add(&queue->store, item, sizeof(uint64_t));
    }
    weft__lease_step_out(tenant);
    return is_fast ? 0 : put_or_park(queue, item);
}

int weft_queue_get(weft_queue *queue, void *item) {
    struct weft__worker *worker = weft__this_worker();
    if (!weft__wait_begins_at_once(worker, 1)) return weft__wait(&get_op, queue, item);
    /* Enlisting looks again under the lock, so an empty queue is not worth locking twice. */
    if (!has_items(queue)) return weft__wait_parked(&get_op, queue, item);
    struct weft__tenant *tenant = weft__tenant_of(worker);
    if (!weft__lease_step_in(&queue->lease, tenant)) return get_or_park(queue, item);
    bool is_fast = can_use_fast_path(queue, &queue->putters) && has_items(queue);
    if (is_fast) {
        queue->handovers = 0;
        weft__ring_take(&queue->store, item, sizeof(uint64_t));
    }
    weft__lease_step_out(tenant);
    return is_fast ? 0 : get_or_park(queue, item);
}

int weft_queue_get_many(weft_queue *queue, void *items, size_t most) {
    return weft__wait(&get_many_op, queue, &(weft_batch){items, most});
}

weft_op weft_op_get_many(weft_queue *queue, const weft_batch *batch) {
    return weft__op_new(&get_many_op, queue, (void *)batch);
}

weft_op weft_op_put(weft_queue *queue, const void *item) {
    return weft__op_new(&put_op, queue, (void *)item);
}

weft_op weft_op_get(weft_queue *queue, void *item) {
    return weft__op_new(&get_op, queue, item);
}

int weft_queue_task_done(weft_queue *queue) {
    struct weft__tasks woken = {0};
    lock(queue);
    bool has_unfinished = queue->unfinished != 0;
    if (has_unfinished && !--queue->unfinished)
        weft__waiters_finish_all(&queue->joiners, 0, &woken);
    unlock_and_wake(queue, &woken);
    if (has_unfinished) return 0;
    return weft__mistake(-EINVAL, __func__, "it was called more often than items were put");
}

int weft_queue_join(weft_queue *queue) {
    return weft__wait(&join_op, queue, NULL);
}

size_t weft_queue_size(const weft_queue *queue) {
    return weft__store_count(&queue->store);
}

static void close_queue(weft_queue *queue, bool freeing) {
    struct weft__tasks woken = {0};
    lock(queue);
    weft__poke(&queue->closed, true);
    queue->freed |= freeing;
    /* Those behind an heir get one item each of what it will leave. */
    size_t kept_for_heir = queue->getters.has_heir ? 1 : 0;
    while (weft__store_count(&queue->store) > kept_for_heir) {
        struct weft__op *getter = weft__waiters_claim(&queue->getters.waiters);
        if (!getter) break;
        weft__store_take(&queue->store, batch_of(getter).items);
        weft__op_finish(getter, result_for(getter, 1), &woken);
    }
    weft__waiters_finish_all(&queue->getters.waiters, -EPIPE, &woken);
    weft__waiters_finish_all(&queue->putters.waiters, -EPIPE, &woken);
    if (freeing) weft__waiters_finish_all(&queue->joiners, -EPIPE, &woken);
    bool is_last = is_unused(queue);
    unlock_and_wake(queue, &woken);
    if (is_last) destroy(queue);
}

void weft_queue_close(weft_queue *queue) {
    close_queue(queue, false);
}

void weft_queue_free(weft_queue *queue) {
    if (queue) close_queue(queue, true);
}
