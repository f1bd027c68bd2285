/** @file
 * Callbacks: run a function soon, later, or when something is done. <weft/future.h> is the way
 * back, from a callback to a task.
 *
 * A callback is a task that has no stack until it is due, so it may wait, and its handle is a
 * task's. Give the handle to weft_detach() or weft_join(), once. weft_cancel() withdraws the
 * callback.
 *
 * `fn(arg, result)` runs exactly once, never inside the call that asks for it, so it can free
 * `arg`; the one exception is that of any task, a host with no stack left. `result` is the awaited
 * outcome, or `-ECANCELED` if the callback was cancelled first, as it is when its runtime stops;
 * weft_check() tells the two apart. What `fn` returns is the task's result. On one worker,
 * callbacks that come due together run in the order they were asked for.
 *
 * In a task, `runtime` may be NULL for the caller's own. Each call returns NULL, and `fn` does not
 * run, without memory or once the runtime refuses weft_runtime_spawn(). */
#ifndef WEFT_CALLBACK_H
#define WEFT_CALLBACK_H

#include <weft/future.h>
#include <weft/select.h>

WEFT_BEGIN_

/** Calls `fn` with 0 as soon as a worker is free. **Any thread.** */
WEFT_API WEFT_MUST_USE weft_task *weft_call_soon(weft_runtime *runtime, weft_step *fn, void *arg);

/** Calls `fn` with 0 once `delay` has passed, counted from this call. **Any thread.** */
WEFT_API WEFT_MUST_USE weft_task *weft_call_later(weft_runtime *runtime, int64_t delay,
                                                  weft_step *fn, void *arg);

/** Calls `fn` with the result of `task` once that has ended. The callback keeps a reference of its
 * own; the caller still joins or detaches `task`. **Any thread.** */
WEFT_API WEFT_MUST_USE weft_task *weft_call_on_done(weft_runtime *runtime, weft_task *task,
                                                    weft_step *fn, void *arg);

/** Calls `fn` with the result of `future` once that is resolved. The future stays valid until the
 * callback ends, and weft_future_result() takes its value. **Any thread.** */
WEFT_API WEFT_MUST_USE weft_task *weft_call_on_future(weft_runtime *runtime, weft_future *future,
                                                      weft_step *fn, void *arg);

/** Calls `fn` with the result of any op, once that has taken effect. What the op points to must
 * last until then. **Any thread.** */
WEFT_API WEFT_MUST_USE weft_task *weft_call_when(weft_runtime *runtime, weft_op op, weft_step *fn,
                                                 void *arg);

WEFT_END_

#endif
