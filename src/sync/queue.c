/* A put hands its item straight to a waiting getter, so getters wait only on an empty queue.
 *
 * Refilling a full queue from the first waiting putter on each get would cost a switch per item. So
 * a get wakes that putter, the heir, to try again. Until it has, no other is woken, and running
 * tasks may put. Each time they do is counted; at the bound they must queue up. An heir that fails
 * goes back to the front, and one that succeeds wakes the next if room is left. A rendezvous has no
 * room, and its gets take from the first putter. */
#include <weft/queue.h>

#include <stdlib.h>

#include "sched/wait.h"
#include "sync/store.h"

enum { MOST_OVERTAKES = 1024 };

struct weft_queue {
    struct weft__lease lease;
    unsigned overtakes;
    bool closed, has_heir;
    bool freed;      /* by its user, and left for the heir to free */
    size_t capacity; /* 0 for a rendezvous */
    size_t unfinished;
    struct weft__link *getters, *putters;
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

WEFT__INLINE bool is_contested(const weft_queue *queue) {
    return queue->has_heir || queue->putters;
}

WEFT__INLINE bool may_overtake(const weft_queue *queue) {
    return WEFT__LIKELY(queue->overtakes < MOST_OVERTAKES) || !is_contested(queue);
}

/* Room must never be left to sleeping putters alone. */
WEFT__INLINE void name_heir(weft_queue *queue, struct weft__tasks *woken) {
    if (queue->has_heir || !queue->putters || !has_room(queue)) return;
    struct weft__op *heir = weft__waiters_claim(&queue->putters);
    if (!heir) return;
    weft__op_retry(heir, woken);
    queue->has_heir = true;
}

WEFT__INLINE int deliver(weft_queue *queue, const void *item, struct weft__tasks *woken) {
    if (WEFT__UNLIKELY(queue->closed)) return -EPIPE;
    struct weft__op *getter = weft__waiters_claim(&queue->getters);
    if (getter) {
        weft__copy_item(getter->data, item, queue->store.item_size);
        weft__op_finish(getter, 0, woken);
    } else if (!has_room(queue)) {
        return -EAGAIN;
    } else if (WEFT__UNLIKELY(!weft__store_add(&queue->store, item))) {
        return -ENOMEM;
    }
    queue->unfinished++;
    return 0;
}

WEFT__INLINE int put_and_unlock(weft_queue *queue, const void *item) {
    struct weft__tasks woken = {0};
    int result = may_overtake(queue) || queue->closed ? deliver(queue, item, &woken) : -EAGAIN;
    if (!result && queue->capacity)
        queue->overtakes = is_contested(queue) ? queue->overtakes + 1 : 0;
    unlock_and_wake(queue, &woken);
    return result;
}

static int put_as_heir_and_unlock(weft_queue *queue, const void *item) {
    struct weft__tasks woken = {0};
    bool freed = queue->freed;
    int result = deliver(queue, item, &woken);
    if (!result) queue->overtakes = 0;
    queue->has_heir = false;
    name_heir(queue, &woken);
    unlock_and_wake(queue, &woken);
    if (freed) destroy(queue);
    return result;
}

WEFT__INLINE int get_and_unlock(weft_queue *queue, void *item) {
    struct weft__tasks woken = {0};
    struct weft__op *putter;
    int result = 0;
    if (WEFT__LIKELY(weft__store_count(&queue->store))) {
        weft__store_take(&queue->store, item);
        name_heir(queue, &woken);
    } else if (!queue->capacity && (putter = weft__waiters_claim(&queue->putters))) {
        weft__copy_item(item, putter->data, queue->store.item_size);
        weft__op_finish(putter, 0, &woken);
        queue->unfinished++;
    } else {
        result = queue->closed ? -EPIPE : -EAGAIN;
    }
    unlock_and_wake(queue, &woken);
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
    op->result = weft__op_is_retry(op) ? put_as_heir_and_unlock(lock(op->object), op->data)
                                       : weft_queue_try_put(op->object, op->data);
    return op->result != -EAGAIN;
}

static bool try_get(struct weft__op *op) {
    op->result = weft_queue_try_get(op->object, op->data);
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
    bool fits =
        queue->capacity ? has_room(queue) && may_overtake(queue) : has_partner(&queue->getters, op);
    return enlist_unless(queue->closed || fits, queue, &queue->putters, op);
}

static bool enlist_get(struct weft__op *op) {
    weft_queue *queue = lock(op->object);
    bool offers =
        queue->capacity ? weft__store_count(&queue->store) != 0 : has_partner(&queue->putters, op);
    return enlist_unless(queue->closed || offers, queue, &queue->getters, op);
}

static bool enlist_join(struct weft__op *op) {
    weft_queue *queue = lock(op->object);
    return enlist_unless(!queue->unfinished, queue, &queue->joiners, op);
}

static void withdraw_put(struct weft__op *op) {
    weft_queue *queue = op->object;
    weft__waiters_withdraw_leased(&queue->lease, &queue->putters, op);
}

static void withdraw_get(struct weft__op *op) {
    weft_queue *queue = op->object;
    weft__waiters_withdraw_leased(&queue->lease, &queue->getters, op);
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

int weft_queue_put(weft_queue *queue, const void *item) {
    struct weft__worker *worker = weft__this_worker();
    int result = weft__wait_begin_on(&worker, __func__, 1);
    if (WEFT__UNLIKELY(result)) return result;
    weft__lease_lock(&queue->lease, weft__tenant_of(worker));
    result = put_and_unlock(queue, item);
    return result == -EAGAIN ? weft__wait_parked(&put_op, queue, (void *)item) : result;
}

int weft_queue_get(weft_queue *queue, void *item) {
    struct weft__worker *worker = weft__this_worker();
    int result = weft__wait_begin_on(&worker, __func__, 1);
    if (WEFT__UNLIKELY(result)) return result;
    /* Enlisting looks again under the lock, so an empty queue is not worth locking twice. */
    if (weft__store_count(&queue->store)) {
        weft__lease_lock(&queue->lease, weft__tenant_of(worker));
        if ((result = get_and_unlock(queue, item)) != -EAGAIN) return result;
    }
    return weft__wait_parked(&get_op, queue, item);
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
    bool has_heir = lock(queue)->has_heir;
    queue->closed = true;
    queue->freed = freeing;
    weft__waiters_finish_all(&queue->getters, -EPIPE, &woken);
    weft__waiters_finish_all(&queue->putters, -EPIPE, &woken);
    if (freeing) weft__waiters_finish_all(&queue->joiners, -EPIPE, &woken);
    unlock_and_wake(queue, &woken);
    return has_heir;
}

void weft_queue_close(weft_queue *queue) {
    close_queue(queue, false);
}

void weft_queue_free(weft_queue *queue) {
    if (queue && !close_queue(queue, true)) destroy(queue);
}
