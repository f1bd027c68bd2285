/** @file
 * Resources that are dear to open, such as connections, kept for reuse. */
#ifndef WEFT_POOL_H
#define WEFT_POOL_H

#include <weft/common.h>

WEFT_BEGIN_

/** Lends resources, the one used last first, and opens them as they are needed. Waiters are served
 * strictly in order. */
typedef struct weft_pool weft_pool;

/** What a pool holds. `open`, `close` and `limit` are needed. Both functions may wait, and several
 * calls of them may run at once. */
typedef struct weft_pool_options {
    /** Sets `*resource` to something other than NULL and returns 0, or returns a negative errno. It
     * runs in the caller of weft_pool_get(), under its deadline. */
    int (*open)(void **resource, void *arg);
    /** Ends a resource. It runs shielded, so it sets its own timeout if it needs one. */
    void (*close)(void *resource, void *arg);
    void *arg;             /**< For both. */
    unsigned limit;        /**< The most resources, with those being opened or closed. */
    int64_t idle_time;     /**< One that is unused for so long is closed; 0: never. */
    uint64_t reserved_[4]; /**< Must be zero. */
} weft_pool_options;

/** An empty pool. With an idle time it has a task of its own, until it is freed. Bad options are
 * misuse. **Any thread**, but with an idle time **tasks only.**
 * @return NULL without memory. */
WEFT_API WEFT_MUST_USE weft_pool *weft_pool_new(const weft_pool_options *options);

/** Borrows an idle resource, or opens one if the limit allows, or else waits. The caller gives it
 * to weft_pool_put() or weft_pool_discard(). After a failure there is nothing to give back.
 * **Waits. Any thread.**
 * @return 0, what `open` failed with, `-EPIPE` if the pool is freed meanwhile, `-ECANCELED` or
 * `-ETIMEDOUT`. */
WEFT_API WEFT_MUST_USE int weft_pool_get(weft_pool *pool, void **resource);

/** Gives a resource back for reuse. It cannot fail, even in a task that is cancelled or has timed
 * out. **Any thread.** */
WEFT_API void weft_pool_put(weft_pool *pool, void *resource);

/** Closes a borrowed resource that is broken, which makes room for a new one. **Any thread.** */
WEFT_API void weft_pool_discard(weft_pool *pool, void *resource);

/** Closes the idle resources and fails those who wait. Borrowed resources keep the pool alive, and
 * are closed as they come back, so `arg` must last until then. NULL is ignored. **Any thread.** */
WEFT_API void weft_pool_free(weft_pool *pool);

/** weft_pool_get() as an op, but for the opening. If it succeeds with a `*resource` of NULL, the
 * caller has a slot in the pool: it opens a resource itself, and later gives back that, or NULL.
 * **Any thread.** */
WEFT_API weft_op weft_op_borrow(weft_pool *pool, void **resource);

WEFT_END_

#endif
