/* A pool has `limit` slots. Each is empty, holds an idle resource, or is lent: to a borrower, or
 * to whoever is opening or closing its resource. A slot that comes back goes straight to the first
 * waiter, with its resource if it still has one. So there are waiters only while all are lent.
 *
 * Idle resources lie in a ring with an entry for each slot, so giving one back needs no memory.
 * Borrowers take from its new end, and the closer, a task, from its old end. */
#include <weft/pool.h>

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <weft/task.h>
#include <weft/time.h>

#include "base/clock.h"
#include "task/spawn.h"
#include "wait/latch.h"
#include "wait/wait.h"

struct idle {
    void *resource;
    int64_t expires;
};

struct weft_pool {
    weft_pool_options options;
    weft_task *closer;
    struct weft__latch has_idle; /* wakes a closer that found nothing idle */
    weft__spin lock;
    bool freed, closer_waits;
    size_t lent, idle_count, oldest;
    size_t retainers;           /* waits that may come back to it, though they are in no list */
    struct weft__link *waiters; /* each op's `data` is where its resource goes */
    struct idle ring[];
};

static const struct weft__op_type has_idle_op = WEFT__LATCH_OP("weft_pool_put");

/* From here to `give_back`, the lock is held. */

static struct idle *idle_at(weft_pool *pool, size_t age_rank) {
    return &pool->ring[(pool->oldest + age_rank) % pool->options.limit];
}

static bool is_unused(const weft_pool *pool) {
    return pool->freed && !pool->lent && !pool->retainers;
}

static bool can_lend(const weft_pool *pool) {
    return pool->lent < pool->options.limit;
}

/* Lends a slot, and returns its resource if it has one. */
static void *lend_newest(weft_pool *pool) {
    pool->lent++;
    return pool->idle_count ? idle_at(pool, --pool->idle_count)->resource : NULL;
}

static void *lend_oldest(weft_pool *pool) {
    void *resource = idle_at(pool, 0)->resource;
    pool->oldest++;
    pool->idle_count--;
    pool->lent++;
    return resource;
}

static void add_idle(weft_pool *pool, void *resource, struct weft__tasks *woken) {
    assert(pool->lent + pool->idle_count < pool->options.limit);
    int64_t idle_time = pool->options.idle_time;
    *idle_at(pool, pool->idle_count++) =
        (struct idle){resource, idle_time ? weft__time_add(weft_now(), idle_time) : WEFT_FOREVER};
    if (pool->closer_waits) weft__latch_set_into(&pool->has_idle, woken);
    pool->closer_waits = false;
}

/* Takes a slot back, which may free the pool. False, with nothing changed, if the pool no longer
 * keeps resources. */
static bool give_back(weft_pool *pool, void *resource) {
    struct weft__tasks woken = {0};
    weft__spin_lock(&pool->lock);
    if (!pool->lent) weft__misuse("weft_pool_put", "more was given back than was borrowed");
    bool must_close = pool->freed && resource;
    struct weft__op *waiter = weft__waiters_claim(&pool->waiters);
    if (waiter) {
        *(void **)waiter->data = resource;
        weft__op_finish(waiter, 0, &woken);
    } else if (!must_close) {
        pool->lent--;
        if (resource) add_idle(pool, resource, &woken);
    }
    bool is_last = is_unused(pool);
    weft__spin_unlock_as(&pool->lock, 0);
    weft__wake_all(&woken);
    if (is_last) free(pool);
    return !must_close;
}

static void close_resource(const weft_pool *pool, void *resource) {
    WEFT_SHIELD();
    if (resource) pool->options.close(resource, pool->options.arg);
}

void weft_pool_discard(weft_pool *pool, void *resource) {
    close_resource(pool, resource);
    give_back(pool, NULL);
}

void weft_pool_put(weft_pool *pool, void *resource) {
    if (!give_back(pool, resource)) weft_pool_discard(pool, resource);
}

/* Closes the oldest idle resource if it has expired, and else waits until it might have. */
static int close_or_wait(weft_pool *pool) {
    weft__latch_clear(&pool->has_idle);
    weft__spin_lock(&pool->lock);
    pool->closer_waits = !pool->idle_count;
    int64_t expires = pool->idle_count ? idle_at(pool, 0)->expires : WEFT_FOREVER;
    void *resource = expires <= weft_now() ? lend_oldest(pool) : NULL;
    weft__spin_unlock_as(&pool->lock, 0);
    if (resource) {
        weft_pool_discard(pool, resource);
        return weft_yield();
    }
    WEFT_DEADLINE(expires);
    return weft__wait(&has_idle_op, &pool->has_idle, NULL);
}

static int close_expired(void *pool) {
    while (close_or_wait(pool) != -ECANCELED) continue;
    return 0;
}

static void check_options(const weft_pool_options *options, const char *call) {
    static const weft_pool_options zero;
    if (!options || !options->open || !options->close || !options->limit)
        weft__misuse(call, "the options need `open`, `close` and a `limit` above 0");
    if (options->idle_time < 0) weft__misuse(call, "options.idle_time is negative");
    if (memcmp(options->reserved_, zero.reserved_, sizeof zero.reserved_) != 0)
        weft__misuse(call, "options.reserved_ is not zero");
    if (options->idle_time) weft__task_worker(call);
}

weft_pool *weft_pool_new(const weft_pool_options *options) {
    check_options(options, __func__);
    weft_pool *pool = malloc(sizeof *pool + options->limit * sizeof(struct idle));
    if (!pool) return NULL;
    *pool = (weft_pool){.options = *options};
    if (!options->idle_time) return pool;
    static const weft_task_options task = {.name = "weft_pool", .priority = WEFT_PRIORITY_NORMAL};
    struct weft__spawn spawn = {
        .fn = close_expired, .arg = pool, .options = &task, .is_chore = true};
    weft_runtime *runtime = weft__worker_runtime(weft__task_worker(__func__));
    if (weft__spawn(runtime, &spawn, &pool->closer) == 0) return pool;
    free(pool);
    return NULL;
}

void weft_pool_free(weft_pool *pool) {
    if (!pool) return;
    weft_cancel(pool->closer);
    if (pool->closer) weft_join(pool->closer);

    struct weft__tasks woken = {0};
    weft__spin_lock(&pool->lock);
    pool->freed = true;
    pool->lent++; /* keeps the pool alive to the end of this call */
    weft__waiters_finish_all(&pool->waiters, -EPIPE, &woken);
    size_t idle_count = pool->idle_count;
    pool->idle_count = 0;
    weft__spin_unlock_as(&pool->lock, 0);
    weft__wake_all(&woken);
    for (size_t i = 0; i < idle_count; i++) close_resource(pool, idle_at(pool, i)->resource);
    give_back(pool, NULL);
}

static bool borrow_try(struct weft__op *op) {
    weft_pool *pool = op->object;
    weft__spin_lock(&pool->lock);
    bool ready = pool->freed || can_lend(pool);
    op->result = pool->freed ? -EPIPE : 0;
    if (ready && !op->result) *(void **)op->data = lend_newest(pool);
    weft__spin_unlock_as(&pool->lock, 0);
    return ready;
}

static bool borrow_enlist(struct weft__op *op) {
    weft_pool *pool = op->object;
    weft__spin_lock(&pool->lock);
    bool waits = !pool->freed && !can_lend(pool);
    if (waits) weft__waiters_add(&pool->waiters, op);
    weft__spin_unlock_as(&pool->lock, 0);
    return waits;
}

static void borrow_withdraw(struct weft__op *op) {
    weft_pool *pool = op->object;
    weft__waiters_withdraw(&pool->lock, &pool->waiters, op);
}

static void borrow_retain(struct weft__op *op, bool retained) {
    weft_pool *pool = op->object;
    weft__spin_lock(&pool->lock);
    pool->retainers = retained ? pool->retainers + 1 : pool->retainers - 1;
    bool is_last = is_unused(pool);
    weft__spin_unlock_as(&pool->lock, 0);
    if (is_last) free(pool);
}

static const struct weft__op_type borrow_op = {.call = "weft_pool_get",
                                               .try_now = borrow_try,
                                               .enlist = borrow_enlist,
                                               .withdraw = borrow_withdraw,
                                               .retain = borrow_retain};

int weft_pool_get(weft_pool *pool, void **resource) {
    int result = weft__wait(&borrow_op, pool, (void *)resource);
    if (result || *resource) return result;
    result = pool->options.open(resource, pool->options.arg);
    if (result >= 0) return 0;
    *resource = NULL;
    give_back(pool, NULL);
    return result;
}

weft_op weft_op_borrow(weft_pool *pool, void **resource) {
    return weft__op_new(&borrow_op, pool, (void *)resource);
}
