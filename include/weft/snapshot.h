/** @file
 * A value that many read and few replace, such as a server's settings. */
#ifndef WEFT_SNAPSHOT_H
#define WEFT_SNAPSHOT_H

#include <weft/common.h>

WEFT_BEGIN_

/** Holds the current value. A value that was replaced is dropped after its last reader. Readers
 * never wait, and those on different cores write no memory in common. */
typedef struct weft_snapshot weft_snapshot;

/** One reader's hold on a value. It may be kept across waits, and passed to another task. */
typedef struct weft_view {
    void *value;      /**< Shared with other readers. */
    uint64_t version; /**< 1 for the first value, and one more for each after it. */
    void *private_;   /**< The library's own. */
} weft_view;

/** A snapshot of `value`. `drop`, unless NULL, gets each value but NULL once it has been replaced
 * and has no view. It runs shielded, in the call that gave the value up last. **Any thread.**
 * @return NULL without memory, and `value` then stays the caller's. */
WEFT_API WEFT_MUST_USE weft_snapshot *weft_snapshot_new(void *value, void (*drop)(void *value));

/** A view of the current value, to give to weft_view_release(). **Any thread.** */
WEFT_API WEFT_MUST_USE weft_view weft_snapshot_read(weft_snapshot *snapshot);

/** Gives a view up, and sets it to all zero. One that is all zero is ignored. **Any thread.** */
WEFT_API void weft_view_release(weft_view *view);

/** Declares a view that is released however the block is left. */
#define WEFT_VIEW(name, snapshot)                                                                  \
    __attribute__((cleanup(weft_view_release))) weft_view name = weft_snapshot_read(snapshot)

/** Replaces the value for all later reads, and wakes those who wait for a change. It does not wait
 * for readers. **Any thread.**
 * @return 0, or `-ENOMEM`, and `value` then stays the caller's. */
WEFT_API WEFT_MUST_USE int weft_snapshot_set(weft_snapshot *snapshot, void *value);

/** Waits until the current value is another than that of `version`, which may be so already.
 * **Waits. Any thread.**
 * @return 0, `-ECANCELED` or `-ETIMEDOUT`. */
WEFT_API WEFT_MUST_USE int weft_snapshot_wait(weft_snapshot *snapshot, uint64_t version);

/** Frees a snapshot that no call is using. Its views stay valid, and its value is dropped after the
 * last. NULL is ignored. **Any thread.** */
WEFT_API void weft_snapshot_free(weft_snapshot *snapshot);

/** weft_snapshot_wait() as an op. **Any thread.** */
WEFT_API weft_op weft_op_changed(weft_snapshot *snapshot, uint64_t version);

WEFT_END_

#endif
