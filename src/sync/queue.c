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

enum { CLOSED = 1 << 1, HEIR = 1 << 2, FREED = 1 << 3 /* the heir frees it */ };
enum { MOST_OVERTAKES = 1024 };

struct weft_queue {
    weft__spin word;
    unsigned overtakes;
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

WEFT__INLINE bool has_room(const weft_queue *queue) {
    return weft__store_count(&queue->store) < queue->capacity;
}

WEFT__INLINE bool is_contested(const weft_queue *queue, uint32_t state) {
    return queue->putters || state & HEIR;
}

WEFT__INLINE bool may_overtake(const weft_queue *queue, uint32_t state) {
    return queue->overtakes < MOST_OVERTAKES || !is_contested(queue, state);
}

/* With the lock held, which it gives up. Room must never be left to sleeping putters alone. */
WEFT__INLINE void unlock_and_wake(weft_queue *queue, uint32_t state, struct weft__tasks *woken) {
    struct weft__op *heir;
    if (queue->putters && !(state & HEIR) && has_room(queue) &&
        (heir = weft__waiters_claim(&queue->putters))) {
        weft__op_retry(heir, woken);
        state |= HEIR;
    }
    weft__spin_unlock_as(&queue->word, state);
    weft__wake_all(woken);
}

/* With the lock held. */
WEFT__INLINE int deliver(weft_queue *queue, uint32_t state, const void *item,
                         struct weft__tasks *woken) {
    if (WEFT__UNLIKELY(state & CLOSED)) return -EPIPE;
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

WEFT__INLINE int put_now(weft_queue *queue, const void *item) {
    struct weft__tasks woken = {0};
    uint32_t state = weft__spin_lock(&queue->word);
    int result = -EAGAIN;
    if (WEFT__LIKELY(may_overtake(queue, state) || state & CLOSED))
        result = deliver(queue, state, item, &woken);
    if (!result && queue->capacity)
        queue->overtakes = is_contested(queue, state) ? queue->overtakes + 1 : 0;
    weft__spin_unlock_as(&queue->word, state);
    weft__wake_all(&woken);
    return result;
}

static int put_as_heir(weft_queue *queue, const void *item) {
    struct weft__tasks woken = {0};
    uint32_t state = weft__spin_lock(&queue->word) & ~(uint32_t)HEIR;
    if (state & FREED) {
        destroy(queue);
        return -EPIPE;
    }
    int result = deliver(queue, state, item, &woken);
    if (!result) queue->overtakes = 0;
    unlock_and_wake(queue, state, &woken);
    return result;
}

WEFT__INLINE int get_now(weft_queue *queue, void *item) {
    struct weft__tasks woken = {0};
    struct weft__op *putter;
    uint32_t state = weft__spin_lock(&queue->word);
    int result = 0;
    if (WEFT__LIKELY(weft__store_count(&queue->store))) {
        weft__store_take(&queue->store, item);
    } else if (!queue->capacity && (putter = weft__waiters_claim(&queue->putters))) {
        weft__copy_item(item, putter->data, queue->store.item_size);
        weft__op_finish(putter, 0, &woken);
        queue->unfinished++;
    } else {
        result = state & CLOSED ? -EPIPE : -EAGAIN;
    }
    unlock_and_wake(queue, state, &woken);
    return result;
}

static bool try_put(struct weft__op *op) {
    op->result = (weft__op_is_retry(op) ? put_as_heir : weft_queue_try_put)(op->object, op->data);
    return op->result != -EAGAIN;
}

static bool try_get(struct weft__op *op) {
    op->result = weft_queue_try_get(op->object, op->data);
    return op->result != -EAGAIN;
}

static bool try_join(struct weft__op *op) {
    weft_queue *queue = op->object;
    uint32_t state = weft__spin_lock(&queue->word);
    bool finished = !queue->unfinished;
    weft__spin_unlock_as(&queue->word, state);
    op->result = 0;
    return finished;
}

/* With the lock held: whether a try of `op` could meet one of `waiters`. A select may wait on both
 * ends of one queue, and cannot meet itself. */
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

WEFT__INLINE bool enlist_unless(bool ready, weft_queue *queue, uint32_t state,
                                struct weft__link **waiters, struct weft__op *op) {
    if (!ready) weft__waiters_add(waiters, op);
    weft__spin_unlock_as(&queue->word, state);
    return !ready;
}

static bool enlist_put(struct weft__op *op) {
    weft_queue *queue = op->object;
    uint32_t state = weft__spin_lock(&queue->word);
    bool fits = queue->capacity ? has_room(queue) && may_overtake(queue, state)
                                : has_partner(&queue->getters, op);
    return enlist_unless(state & CLOSED || fits, queue, state, &queue->putters, op);
}

static bool enlist_get(struct weft__op *op) {
    weft_queue *queue = op->object;
    uint32_t state = weft__spin_lock(&queue->word);
    bool offers =
        queue->capacity ? weft__store_count(&queue->store) != 0 : has_partner(&queue->putters, op);
    return enlist_unless(state & CLOSED || offers, queue, state, &queue->getters, op);
}

static bool enlist_join(struct weft__op *op) {
    weft_queue *queue = op->object;
    uint32_t state = weft__spin_lock(&queue->word);
    return enlist_unless(!queue->unfinished, queue, state, &queue->joiners, op);
}

static void withdraw_put(struct weft__op *op) {
    weft_queue *queue = op->object;
    weft__waiters_withdraw(&queue->word, &queue->putters, op);
}

static void withdraw_get(struct weft__op *op) {
    weft_queue *queue = op->object;
    weft__waiters_withdraw(&queue->word, &queue->getters, op);
}

static void withdraw_join(struct weft__op *op) {
    weft_queue *queue = op->object;
    weft__waiters_withdraw(&queue->word, &queue->joiners, op);
}

static const struct weft__op_type put_op = {"weft_queue_put", try_put, enlist_put, withdraw_put};
static const struct weft__op_type get_op = {"weft_queue_get", try_get, enlist_get, withdraw_get};
static const struct weft__op_type join_op = {"weft_queue_join", try_join, enlist_join,
                                             withdraw_join, NULL};

int weft_queue_try_put(weft_queue *queue, const void *item) {
    return put_now(queue, item);
}

int weft_queue_try_get(weft_queue *queue, void *item) {
    return get_now(queue, item);
}

int weft_queue_put(weft_queue *queue, const void *item) {
    int result = weft__wait_begin(__func__, 1, NULL);
    if (WEFT__UNLIKELY(result) || WEFT__LIKELY((result = put_now(queue, item)) != -EAGAIN))
        return result;
    return weft__wait_parked(&put_op, queue, (void *)item);
}

int weft_queue_get(weft_queue *queue, void *item) {
    int result = weft__wait_begin(__func__, 1, NULL);
    if (WEFT__UNLIKELY(result)) return result;
    /* Enlisting looks again under the lock, so an empty queue is not worth locking twice. */
    if (weft__store_count(&queue->store) && (result = get_now(queue, item)) != -EAGAIN)
        return result;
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
    uint32_t state = weft__spin_lock(&queue->word);
    bool owed = queue->unfinished != 0;
    if (owed && !--queue->unfinished) weft__waiters_finish_all(&queue->joiners, 0, &woken);
    weft__spin_unlock_as(&queue->word, state);
    weft__wake_all(&woken);
    return owed ? 0
                : weft__mistake(-EINVAL, __func__, "it was called more often than items were put");
}

int weft_queue_join(weft_queue *queue) {
    return weft__wait(&join_op, queue, NULL);
}

size_t weft_queue_size(const weft_queue *queue) {
    return weft__store_count(&queue->store);
}

/* Returns the state, with the lock held. */
static uint32_t lock_and_close(weft_queue *queue, struct weft__tasks *woken) {
    uint32_t state = weft__spin_lock(&queue->word);
    weft__waiters_finish_all(&queue->getters, -EPIPE, woken);
    weft__waiters_finish_all(&queue->putters, -EPIPE, woken);
    return state | CLOSED;
}

void weft_queue_close(weft_queue *queue) {
    struct weft__tasks woken = {0};
    weft__spin_unlock_as(&queue->word, lock_and_close(queue, &woken));
    weft__wake_all(&woken);
}

void weft_queue_free(weft_queue *queue) {
    if (!queue) return;
    struct weft__tasks woken = {0};
    uint32_t state = lock_and_close(queue, &woken);
    if (state & HEIR)
        weft__spin_unlock_as(&queue->word, state | FREED);
    else
        destroy(queue);
    weft__wake_all(&woken);
}
