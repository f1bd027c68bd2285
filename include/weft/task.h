/** @file
 * Tasks: spawn, join, cancel.
 *
 * A spawned task always runs, even if cancelled first, so it can free its argument. Only when the
 * host has no stack left for it does it end unrun, with `-ENOMEM`. It inherits no deadline or
 * shield. Join or detach each handle once. A task that borrows from a stack, that of `main`
 * included, must be joined before that function returns; a group sees to that. */
#ifndef WEFT_TASK_H
#define WEFT_TASK_H

#include <weft/common.h>

WEFT_BEGIN_

/** A task's class. Urgent tasks run before normal ones, and background tasks get the time that
 * those leave, but each class keeps a small share, so none starves. Background tasks have threads
 * of their own, so one that never waits holds no worker. For a pinned task, with `workers = 1` and
 * under virtual time, a class only orders turns. */
typedef enum {
    WEFT_PRIORITY_INHERIT,   /**< That of the task that spawns it; normal from a plain thread. */
    WEFT_PRIORITY_URGENT,    /**< For short work that must get through an overload. */
    WEFT_PRIORITY_NORMAL,    /**< That of the main task. */
    WEFT_PRIORITY_BACKGROUND /**< For computing. Taking or releasing a lock may change its thread.
                              */
} weft_priority;

/** How a task is spawned. All zero is the default. */
typedef struct weft_task_options {
    const char *name;       /**< Copied; shown in logs, dumps and traces. */
    size_t stack_size;      /**< At least this much, up to 1 GiB; 0: the runtime's. */
    bool pinned;            /**< The task starts inside a weft_pin(). */
    weft_priority priority; /**< Its class. */
    uint64_t reserved_[4];  /**< Must be zero. */
} weft_task_options;

/** Starts `fn(arg)` as a task of the caller's runtime. Never parks. **Tasks only.**
 * @return Its handle, or NULL without memory. */
WEFT_API WEFT_MUST_USE weft_task *weft_spawn(weft_fn *fn, void *arg);

/** weft_spawn() with options, which may be NULL. **Tasks only.**
 * @return Also NULL, with a log line, for bad options. */
WEFT_API WEFT_MUST_USE weft_task *weft_spawn_with(const weft_task_options *options, weft_fn *fn,
                                                  void *arg);

/** Returns only when the task has ended, and gives up the handle. If the joiner is cancelled or
 * times out, it cancels the task and goes on waiting. **Any thread.**
 * @return The task's result, where a `-ECANCELED` that this call caused is replaced by the joiner's
 * own reason; `-ENOMEM` for NULL. */
WEFT_API int weft_join(weft_task *task);

/** Gives up the handle and lets the task run on. A failure other than `-ECANCELED` is logged. NULL
 * is ignored. **Any thread.** */
WEFT_API void weft_detach(weft_task *task);

/** Makes the task's current wait and every later one fail with `-ECANCELED`, outside shields. It
 * does not wait for the task. NULL and ended tasks are ignored. **Any thread.** */
WEFT_API void weft_cancel(weft_task *task);

/** Keeps a handle valid to cancel, inspect or wait for, even after a join. **Any thread.**
 * @return `task`, which may be NULL. */
WEFT_API weft_task *weft_task_retain(weft_task *task);

/** Undoes one weft_task_retain(). NULL is ignored. **Any thread.** */
WEFT_API void weft_task_release(weft_task *task);

/** The task's result; `-EINPROGRESS` until it has ended; `-ENOMEM` for NULL. **Any thread.** */
WEFT_API int weft_task_result(const weft_task *task);

/** Whether the task has ended; true for NULL. **Any thread.** */
WEFT_API bool weft_task_done(const weft_task *task);

/** Whether the task was cancelled before it ended, whatever it then returned. **Any thread.** */
WEFT_API bool weft_task_cancelled(const weft_task *task);

/** The task's name, valid as long as the handle; "" if it has none. **Any thread.** */
WEFT_API const char *weft_task_name(const weft_task *task);

/** A number for logs, which no other task of this process has had or will have. It is given when it
 * is first asked for, and weft's own messages and dumps then show it too. Ids say nothing of the
 * order of tasks. **Any thread.**
 * @return The id; 0 for NULL, or without memory. */
WEFT_API uint64_t weft_task_id(const weft_task *task);

/** weft_task_id() of the calling task. In a job of weft_blocking(), it is that of the task that
 * waits for the job. On other threads it is 0. **Any thread.** */
WEFT_API uint64_t weft_self_id(void);

/** The calling task, or NULL outside tasks. The handle is borrowed. **Any thread.** */
WEFT_API weft_task *weft_self(void);

/** Lets the worker's other ready tasks, and the caller's unstarted children, run first, even when
 * it fails. **Waits. Tasks only.**
 * @return 0, `-ECANCELED` or `-ETIMEDOUT`. */
WEFT_API int weft_yield(void);

/** Changes the calling task's class, as for a heavy step; ::WEFT_PRIORITY_INHERIT changes nothing.
 * Children that it has already keep theirs. Cancellation and the deadline do not affect it. **May
 * yield, and resume on another thread. Tasks only.**
 * @return The class that it had. */
WEFT_API weft_priority weft_set_priority(weft_priority priority);

/** Keeps the calling task on one thread until the matching weft_unpin(), or until it ends. Other
 * tasks still run there while it waits. Calls nest. The outermost may first move the task, so that
 * pinned tasks spread over the workers: the thread that is kept is the one on which this returns.
 * Cancellation and the deadline do not affect it. **May yield. Tasks only.**
 * @return 0, or `-ENOMEM` with the task not pinned. */
WEFT_API WEFT_MUST_USE int weft_pin(void);

/** Undoes one weft_pin(); with none to undo, it is misuse. Never parks. **Tasks only.** */
WEFT_API void weft_unpin(void);

/** What a wait would fail with now, by the real clock. Never parks. **Any thread.**
 * @return 0, `-ECANCELED` or `-ETIMEDOUT`. */
WEFT_API WEFT_MUST_USE int weft_check(void);

/** Ready once `task` has ended, with its result. The handle is not given up. **Any thread.** */
WEFT_API weft_op weft_op_done(weft_task *task);

/** A key to one value in each task, known by its address: declare it static. */
typedef struct weft_local {
    /** If set, gets each value that is not NULL when its task ends. It runs in that task. For an
     * `inherited` key it must not wait, and gets each value once the task that set it has ended or
     * replaced it, and all that inherited it have ended. So a task may put back what it inherited,
     * but to replace a value of its own is to give that up. */
    void (*destroy)(void *);
    /** Each task that a task spawns, in any way, starts with the spawner's present value, and so do
     * its jobs of weft_blocking(). A later weft_local_set() affects only the caller and what it
     * spawns from then on. Tasks share the value itself, and may use it at the same time. */
    bool inherited;
} weft_local;

/** Sets the calling task's value for `key`. Unless the key is `inherited`, the value replaced is
 * not destroyed. **Tasks only.**
 * @return 0 or `-ENOMEM`. */
WEFT_API WEFT_MUST_USE int weft_local_set(const weft_local *key, void *value);

/** The calling task's value for `key`; NULL if unset or outside tasks. A job of weft_blocking()
 * gets its task's value if the key is `inherited`. **Any thread.** */
WEFT_API void *weft_local_get(const weft_local *key);

WEFT_END_

#endif
