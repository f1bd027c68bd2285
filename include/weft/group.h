/** @file
 * Many tasks at once: gather, wait and groups. */
#ifndef WEFT_GROUP_H
#define WEFT_GROUP_H

#include <weft/task.h>

WEFT_BEGIN_

/** Flags of weft_gather() and weft_group_open(). */
enum {
    WEFT_KEEP_GOING = 1 /**< A failure cancels nothing. */
};

/** Joins all the tasks, each like weft_join(). The first failure cancels the others, unless `flags`
 * has ::WEFT_KEEP_GOING. A NULL entry fails with `-ENOMEM`. `results`, in argument order, may be
 * NULL. **Any thread.**
 * @return 0, or the first failure that this call did not cause, or else the caller's own reason if
 * its cancellation or deadline cut a task short. */
WEFT_API int weft_gather(weft_task *const tasks[], size_t count, int results[], unsigned flags);

/** What ends a weft_wait(). The last two also end when all tasks have. */
typedef enum {
    WEFT_ALL_COMPLETED,   /**< Every task has ended. */
    WEFT_FIRST_COMPLETED, /**< One has ended. */
    WEFT_FIRST_FAILED,    /**< One has ended with a negative result. */
    WEFT_FIRST_SUCCEEDED  /**< One has ended with zero or more. */
} weft_until;

/** Waits for tasks. Skips NULL entries; cancels and frees nothing. **Waits. Any thread.**
 * @return The index of the task that ended the wait; `-EINVAL` if there is no task or `until` is
 * unknown; `-ENOMEM`, `-ECANCELED` or `-ETIMEDOUT`. */
WEFT_API ssize_t weft_wait(weft_task *const tasks[], size_t count, weft_until until);

/** A scope for tasks: its children end before it does.
 *
 * A child's failure cancels the others and, until the join, the owner's waits. A child that ends
 * with `-ECANCELED` because it was cancelled has not failed. Groups nest: a join clears only its
 * own group's cancellation. The owner's cancellation reaches the children at the join. Children of
 * a cancelled group start cancelled. A group must not move while it is open. */
typedef struct weft_group {
    void *private_[14]; /**< The library's own. */
} weft_group;

/** Opens a group that the calling task owns; `flags` is 0 or ::WEFT_KEEP_GOING. The owner joins or
 * closes its groups, innermost first, before it returns. **Tasks only.** */
WEFT_API void weft_group_open(weft_group *group, unsigned flags);

/** Starts `fn(arg)` as a child of the group. **Any thread.**
 * @return 0, `-ENOMEM`, or `-EPIPE` once the group has been joined. */
WEFT_API WEFT_MUST_USE int weft_group_spawn(weft_group *group, weft_fn *fn, void *arg);

/** weft_group_spawn() with options. Unless NULL, `retained` gets a handle to give to
 * weft_task_release(), or NULL on failure. **Any thread.**
 * @return As weft_group_spawn(), or `-EINVAL` for bad options. */
WEFT_API WEFT_MUST_USE int weft_group_spawn_with(weft_group *group,
                                                 const weft_task_options *options, weft_fn *fn,
                                                 void *arg, weft_task **retained);

/** Lets at most `limit` children have started and not ended; 0, as at first, is no limit. The rest
 * wait in order, with no stack, and spawning still never parks. A lower limit stops no child that
 * was let in. Cancelled children still run in their turn. A child that waits for a later sibling
 * keeps its place meanwhile, so `limit` of those wait for ever. **Any thread.** */
WEFT_API void weft_group_set_limit(weft_group *group, size_t limit);

/** Cancels the children, but not the owner. This is not a failure. **Any thread.** */
WEFT_API void weft_group_cancel(weft_group *group);

/** Returns when all children have ended. If the owner is cancelled or times out, it cancels them
 * and goes on waiting. **The owner only.**
 * @return As weft_gather(). */
WEFT_API int weft_group_join(weft_group *group);

/** Cancels and joins the group, unless it was joined already, and logs a failure that is thereby
 * dropped. **The owner only.** */
WEFT_API void weft_group_close(weft_group *group);

/** Declares and opens a group that is closed however the block is left. */
#define WEFT_GROUP(name, flags)                                                                    \
    __attribute__((cleanup(weft_group_close))) weft_group name = {{0}};                            \
    weft_group_open(&(name), flags)

WEFT_END_

#endif
