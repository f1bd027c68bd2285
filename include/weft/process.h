/** @file
 * Child processes.
 *
 * No shell sees the arguments. A child starts with no signal blocked or ignored, and with no
 * descriptors but 0, 1, 2 and those that it is given. The library leaves `SIGCHLD`, and children
 * that it did not start, alone. */
#ifndef WEFT_PROCESS_H
#define WEFT_PROCESS_H

#include <weft/stream.h>

WEFT_BEGIN_

/** A child, from its start until it is closed. It belongs to no runtime. */
typedef struct weft_process weft_process;

/** A child's status is its exit code, from 0 to 255, or this plus the signal that killed it. */
#define WEFT_KILLED_BY 256

/** What one of a child's standard descriptors leads to. */
typedef enum {
    WEFT_STDIO_DEFAULT, /**< Inherited; but a pipe in weft_process_run(). */
    WEFT_STDIO_INHERIT, /**< The same as the parent's. */
    WEFT_STDIO_NULL,    /**< `/dev/null`. */
    WEFT_STDIO_PIPE,    /**< A pipe, whose other end is a stream. */
    WEFT_STDIO_FD,      /**< A copy of `fd`, which remains the caller's. */
    WEFT_STDIO_MERGE    /**< For `err` only: wherever `out` leads. */
} weft_stdio_kind;

/** One of a child's standard descriptors. */
typedef struct weft_stdio {
    weft_stdio_kind kind; /**< See ::weft_stdio_kind. */
    /** For ::WEFT_STDIO_FD; it may be weft_stream_fd() of any stream. The child's copy blocks, as
     * programs expect. A socket or terminal shares that flag, so the caller's then blocks too. */
    int fd;
} weft_stdio;

/** How a child is started. All zero is the default. */
typedef struct weft_process_options {
    weft_stdio in;  /**< Its standard input. */
    weft_stdio out; /**< Its standard output. */
    weft_stdio err; /**< Its standard error. */
    /** Its whole environment, as `"NAME=value"` up to a NULL. NULL: the parent's. */
    const char *const *environment;
    /** Where it starts, and where a relative path to its program begins. NULL: the parent's. */
    const char *directory;
    /** The most that weft_process_run() collects from each of `out` and `err`. 0: 64 MiB. */
    size_t output_limit;
    /** It leads a new process group, and killing or closing it reaches all of that group. To a
     * terminal it is in the background: Ctrl-C misses it, and a read stops it. */
    bool own_group;
    /** As `own_group`, but in a new session with no terminal, as a daemon has. */
    bool own_session;
    /** Further descriptors, which remain the caller's. The child gets copies as 3, 4 and so on,
     * with their flags as they are. */
    const int *fds;
    size_t fd_count;       /**< How many `fds` has. */
    uint64_t reserved_[6]; /**< Must be zero. */
} weft_process_options;

/** Starts the program `argv[0]` with the arguments `argv`, which end in NULL. A name without a
 * slash is looked up in the parent's `PATH`. `options` may be NULL. **Waits. Tasks only.**
 * @return 0; `-EINVAL` for an empty `argv` or bad options; `-EBADF` for a descriptor that is not
 * open; the reason why the program did not
 * start, such as `-ENOENT`, `-EACCES`, `-EMFILE` or `-EAGAIN`; `-ECANCELED` or `-ETIMEDOUT`. */
WEFT_API WEFT_MUST_USE int weft_process_start(weft_process **out, const char *const argv[],
                                              const weft_process_options *options);

/** The child's process ID. **Any thread.** */
WEFT_API pid_t weft_process_id(const weft_process *process);

/** The stream to the child's standard input, or NULL if that is no ::WEFT_STDIO_PIPE. It remains
 * the process's: end it with weft_shutdown(), and do not close it. **Any thread.** */
WEFT_API weft_stream *weft_process_stdin(const weft_process *process);

/** The stream from the child's standard output, as in weft_process_stdin(). After weft_abort(), the
 * child's writes fail. **Any thread.** */
WEFT_API weft_stream *weft_process_stdout(const weft_process *process);

/** The stream from the child's standard error, as in weft_process_stdin(). **Any thread.** */
WEFT_API weft_stream *weft_process_stderr(const weft_process *process);

/** Waits until the child has ended, whoever still holds its pipes. Any number of tasks may wait,
 * any number of times. A wait that fails leaves the child running. **Waits. Tasks only.**
 * @return Its status, see ::WEFT_KILLED_BY; `-ECHILD` if that is lost because the program ignores
 * `SIGCHLD` or collected the child itself; `-EBADF` if it is closed meanwhile; `-ECANCELED` or
 * `-ETIMEDOUT`. */
WEFT_API int weft_process_wait(weft_process *process);

/** weft_process_wait() as an op. **Any thread.** */
WEFT_API weft_op weft_op_exited(weft_process *process);

/** Sends a signal to the child, or to its own group, and never to a process that took over its ID.
 * **Any thread.**
 * @return 0, also if the child has ended; `-EINVAL` or `-EPERM`. */
WEFT_API int weft_process_kill(weft_process *process, int signal);

/** Kills the child with `SIGKILL` if it still runs, closes its streams, waits until it is gone, and
 * frees the process. Cancellation and the deadline do not cut it short. Pending waits get the
 * status or an error; no call may begin afterwards. NULL is ignored. **Any thread.** */
WEFT_API void weft_process_close(weft_process *process);

/** Lets the child run on, also after this process has ended, and frees `process`. It first ends the
 * child's input as weft_shutdown() does, and closes the streams, so give such a child no pipes to
 * write to. The library collects the child when it ends, and drops its status. Pending waits get
 * `-EBADF`; no call may begin afterwards. **Waits. Tasks only.**
 * @return 0; or `-EMFILE`, `-ENOMEM`, `-EAGAIN` or an error of weft_shutdown(), and then `process`
 * is still the caller's. */
WEFT_API WEFT_MUST_USE int weft_process_detach(weft_process *process);

/** What weft_process_run() collected. The bytes are followed by a NUL. */
typedef struct weft_output {
    char *out;       /**< From the standard output. */
    size_t out_size; /**< How many bytes `out` has. */
    char *err;       /**< From the standard error. */
    size_t err_size; /**< How many bytes `err` has. */
} weft_output;

/** Starts a child, feeds it `input`, collects its output until all who hold the pipes have closed
 * them, and waits for it. The child need not read all its input. If the call fails, it kills the
 * child. Whatever it returns, `output` holds what was collected and needs weft_output_free(); its
 * pointers are NULL only after `-ENOMEM`. **Waits. Tasks only.**
 * @return The child's status; `-EMSGSIZE` past `output_limit`; `-EINVAL` if there is input but `in`
 * is no pipe; or an error of weft_process_start() or weft_process_wait(). */
WEFT_API WEFT_MUST_USE int weft_process_run(weft_output *output, const char *const argv[],
                                            const weft_process_options *options, const void *input,
                                            size_t input_size);

/** Frees the bytes, and zeroes `output`. **Any thread.** */
WEFT_API void weft_output_free(weft_output *output);

WEFT_END_

#endif
