/** @file
 * Starting and stopping. */
#ifndef WEFT_RUNTIME_H
#define WEFT_RUNTIME_H

#include <weft/common.h>

WEFT_BEGIN_

/** The kernel interface that serves I/O. */
typedef enum {
    /** io_uring from Linux 6.1; epoll before that, or where io_uring is refused. */
    WEFT_BACKEND_AUTO,
    /** io_uring, for all file calls too, or an error at start. Before Linux 6.1 it implies
     * ::WEFT_IO_THREAD. */
    WEFT_BACKEND_URING,
    WEFT_BACKEND_EPOLL /**< epoll alone. */
} weft_backend;

/** Which threads submit and complete I/O. */
typedef enum {
    WEFT_IO_AUTO,  /**< Workers serve their own sockets; the I/O thread covers for them. */
    WEFT_IO_THREAD /**< All I/O goes through the I/O thread. */
} weft_io_mode;

/** How a runtime is set up. All zero is the default.
 *
 * `WEFT_WORKERS=N`, `WEFT_BACKEND=uring|epoll`, `WEFT_IO=auto|thread` and `WEFT_PIN_WORKERS=1`
 * in the environment set what is left at zero here. */
typedef struct weft_config {
    /** 0: the cores that the affinity mask and the cgroup quota allow. 1: no two tasks ever run at
     * the same time. At most 4096. */
    unsigned workers;
    size_t stack_size;      /**< 0: 256 KiB. Raised to 32 KiB; at most 1 GiB. */
    weft_backend backend;   /**< See ::weft_backend. */
    weft_io_mode io;        /**< See ::weft_io_mode. */
    bool virtual_time;      /**< One worker; the clock jumps ahead whenever every task waits. */
    bool pin_workers;       /**< Keeps each worker on one core of the affinity mask, in order. */
    uint64_t shuffle;       /**< With `virtual_time`: the seed of a random order of tasks. */
    uint64_t reserved_[16]; /**< Must be zero. */
} weft_config;

/** Runs `main` as a task in a new runtime, then cancels and awaits the tasks that remain. Unless
 * the caller is itself a task, its thread serves as one of the workers meanwhile. **Any thread.**
 * @return The result of `main`, or an error of weft_runtime_start(). */
WEFT_API int weft_run(weft_fn *main, void *arg);

/** weft_run() with settings; `config` may be NULL. **Any thread.**
 * @return As weft_run(); under virtual time, `-EDEADLK` once no task can ever wake. */
WEFT_API int weft_run_with(const weft_config *config, weft_fn *main, void *arg);

/** Starts a runtime on threads of its own; `config` may be NULL. **Any thread.**
 * @return 0; `-EINVAL` for a bad setting; or the host's error, such as `-ENOMEM`, `-EAGAIN`,
 * `-EMFILE`, or `-EPERM` or `-ENOSYS` for a refused io_uring. A log line names the cause. */
WEFT_API WEFT_MUST_USE int weft_runtime_start(weft_runtime **out, const weft_config *config);

/** The runtime of the calling task, or NULL outside tasks. **Any thread.** */
WEFT_API weft_runtime *weft_runtime_current(void);

/** weft_spawn() into `runtime`. **Any thread.**
 * @return NULL without memory, or once weft_runtime_stop() has begun to cancel tasks. */
WEFT_API WEFT_MUST_USE weft_task *weft_runtime_spawn(weft_runtime *runtime, weft_fn *fn, void *arg);

/** Stops a runtime, and returns when all its tasks have ended. Servers drain at once. After
 * `grace`, tasks outside groups are cancelled, and new ones start cancelled. It may be called more
 * than once, and is not cut short by cancellation. **Any thread** but the runtime's own.
 * @return 0, or `-EDEADLK` from a task of `runtime`. */
WEFT_API int weft_runtime_stop(weft_runtime *runtime, int64_t grace);

/** Stops a runtime with no grace, if need be, and frees it. Tasks that were never joined or
 * detached are logged; handles stay valid until given up. NULL is ignored. **Any thread** but its
 * own. */
WEFT_API void weft_runtime_free(weft_runtime *runtime);

WEFT_END_

#endif
