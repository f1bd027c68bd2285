/** @file
 * Queues between tasks and threads. Items are copied in and out. */
#ifndef WEFT_QUEUE_H
#define WEFT_QUEUE_H

#include <weft/common.h>

WEFT_BEGIN_

/** A queue with any number of producers and consumers. Waiters are served in order. Running tasks
 * may overtake them no longer than at a ::weft_mutex. */
typedef struct weft_queue weft_queue;

/** The capacity of a queue whose puts never wait. */
#define WEFT_UNBOUNDED SIZE_MAX
/** The capacity of a queue that holds nothing: each put waits for a get. */
#define WEFT_RENDEZVOUS (SIZE_MAX - 1)

/** A first-in, first-out queue. Its memory follows the number of items in it, not `capacity`. A
 * capacity of 0 means unbounded in some libraries and rendezvous in others, so here it is misuse.
 * **Any thread.**
 * @return NULL without memory. */
WEFT_API WEFT_MUST_USE weft_queue *weft_queue_new(size_t item_size, size_t capacity);

/** weft_queue_new(), but the newest item comes out first. **Any thread.** */
WEFT_API WEFT_MUST_USE weft_queue *weft_queue_new_lifo(size_t item_size, size_t capacity);

/** weft_queue_new(), but the least item comes out first; equal items keep their order. `compare` is
 * as for `qsort`. It runs with the queue locked, so it must not call weft. **Any thread.** */
WEFT_API WEFT_MUST_USE weft_queue *weft_queue_new_priority(size_t item_size, size_t capacity,
                                                           int (*compare)(const void *,
                                                                          const void *));

/** Adds an item, waiting for room. **Waits. Any thread.**
 * @return 0, `-EPIPE` once closed, `-ENOMEM`, `-ECANCELED` or `-ETIMEDOUT`. */
WEFT_API WEFT_MUST_USE int weft_queue_put(weft_queue *queue, const void *item);

/** Takes an item, waiting for one. **Waits. Any thread.**
 * @return 0, `-EPIPE` once closed and empty, `-ECANCELED` or `-ETIMEDOUT`. */
WEFT_API WEFT_MUST_USE int weft_queue_get(weft_queue *queue, void *item);

/** Adds an item if that needs no wait. **Any thread.**
 * @return 0, `-EAGAIN`, `-EPIPE` or `-ENOMEM`. */
WEFT_API WEFT_MUST_USE int weft_queue_try_put(weft_queue *queue, const void *item);

/** Takes an item if that needs no wait. **Any thread.**
 * @return 0, `-EAGAIN` or `-EPIPE`. */
WEFT_API WEFT_MUST_USE int weft_queue_try_get(weft_queue *queue, void *item);

/** Takes the items that are there, up to `most`, into the array `items`. It waits only for the
 * first.
 * **Waits. Any thread.**
 * @return How many, at least 1; `-EINVAL` if `most` is 0; or a failure of weft_queue_get(). */
WEFT_API WEFT_MUST_USE int weft_queue_get_many(weft_queue *queue, void *items, size_t most);

/** weft_queue_get_many() if that needs no wait, and else `-EAGAIN`. **Any thread.** */
WEFT_API WEFT_MUST_USE int weft_queue_try_get_many(weft_queue *queue, void *items, size_t most);

/** Says that the work on one item is finished. **Any thread.**
 * @return 0, or `-EINVAL` with a log line if called more often than items were put. */
WEFT_API int weft_queue_task_done(weft_queue *queue);

/** Waits until each item put has had its weft_queue_task_done(). **Waits. Any thread.**
 * @return 0, `-EPIPE` if the queue is freed meanwhile, `-ECANCELED` or `-ETIMEDOUT`. */
WEFT_API int weft_queue_join(weft_queue *queue);

/** How many items the queue holds now. **Any thread.** */
WEFT_API size_t weft_queue_size(const weft_queue *queue);

/** Fails waiting and later puts with `-EPIPE`. Gets drain what is left first. **Any thread.** */
WEFT_API void weft_queue_close(weft_queue *queue);

/** Frees the queue and the items in it. Nobody may be using it, but a wait that has parked does not
 * count: it goes on as after weft_queue_close(). NULL is ignored. **Any thread.** */
WEFT_API void weft_queue_free(weft_queue *queue);

/** weft_queue_get() as an op. **Any thread.** */
WEFT_API weft_op weft_op_get(weft_queue *queue, void *item);

/** The arguments of weft_queue_get_many(), for its op. */
typedef struct weft_batch {
    void *items; /**< Room for `most` items. */
    size_t most; /**< At least 1. */
} weft_batch;

/** weft_queue_get_many() as an op. `batch` must last as long as the wait. **Any thread.** */
WEFT_API weft_op weft_op_get_many(weft_queue *queue, const weft_batch *batch);

/** weft_queue_put() as an op; `item` is read when the op takes effect. **Any thread.** */
WEFT_API weft_op weft_op_put(weft_queue *queue, const void *item);

WEFT_END_

#endif
