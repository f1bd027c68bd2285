/** @file
 * Files, without blocking a worker.
 *
 * Cancellation and the deadline withdraw a request if it has not begun, or if it is on a ring that
 * can break it off. Otherwise the call waits for its outcome, and the next wait reports them. So a
 * call that gives `-ECANCELED` or `-ETIMEDOUT` has changed no file. Each call that waits may also
 * give the error of the system call that it is named after. */
#ifndef WEFT_FILE_H
#define WEFT_FILE_H

#include <fcntl.h>
#include <sys/stat.h>

#include <weft/common.h>

WEFT_BEGIN_

/** An open file. It has no position, and any number of tasks may use it at once. */
typedef struct weft_file weft_file;

/** `open(2)`, always with `O_CLOEXEC` and `O_NOCTTY`. `mode` counts only if the file is made.
 * **Waits. Tasks only.**
 * @return 0; `-ESPIPE` for what has no offsets, such as a FIFO or a terminal, which needs
 * weft_stream_from_fd(); a FIFO is not even opened; `-ENOMEM`, `-ECANCELED` or `-ETIMEDOUT`. */
WEFT_API WEFT_MUST_USE int weft_file_open(weft_file **out, const char *path, int flags,
                                          mode_t mode);

/** Makes a file of a descriptor, takes that over, and clears its `O_NONBLOCK`. **Any thread.**
 * @return 0; or `-EBADF`, `-ESPIPE` or `-ENOMEM`, and then the descriptor is still the caller's. */
WEFT_API WEFT_MUST_USE int weft_file_from_fd(weft_file **out, int fd);

/** The descriptor, which remains the file's. **Any thread.** */
WEFT_API int weft_file_fd(const weft_file *file);

/** Reads `size` bytes from `offset`. After a failure, `buffer` may hold some of them.
 * **Waits. Tasks only.**
 * @return The count, which is short only at the end of the file; `-EINVAL` if `offset` is negative
 * or the range passes `INT64_MAX`; `-ECANCELED` or `-ETIMEDOUT`. */
WEFT_API WEFT_MUST_USE ssize_t weft_file_read(weft_file *file, void *buffer, size_t size,
                                              int64_t offset);

/** Writes all of `data` at `offset`, or at the end of a file that has `O_APPEND`. Once a part is
 * written, only an error such as `-ENOSPC` or `-EFBIG` stops the rest. **Waits. Tasks only.**
 * @return `size`; `-EINVAL` as for weft_file_read(); `-ECANCELED` or `-ETIMEDOUT`. */
WEFT_API WEFT_MUST_USE ssize_t weft_file_write(weft_file *file, const void *data, size_t size,
                                               int64_t offset);

/** `fsync(2)`. **Waits. Tasks only.**
 * @return 0, `-ECANCELED` or `-ETIMEDOUT`. */
WEFT_API WEFT_MUST_USE int weft_file_sync(weft_file *file);

/** `fdatasync(2)`. **Waits. Tasks only.**
 * @return 0, `-ECANCELED` or `-ETIMEDOUT`. */
WEFT_API WEFT_MUST_USE int weft_file_sync_data(weft_file *file);

/** `fstat(2)`. **Waits. Tasks only.**
 * @return 0, `-ECANCELED` or `-ETIMEDOUT`. */
WEFT_API WEFT_MUST_USE int weft_file_stat(weft_file *file, struct stat *status);

/** Waits for the calls that are under way, closes the descriptor and frees the file, whatever it
 * returns. Cancellation and the deadline do not cut it short. No call may begin afterwards. NULL is
 * ignored. **Any thread.**
 * @return 0, or the error of `close(2)`, which can mean that written data was lost. */
WEFT_API int weft_file_close(weft_file *file);

/** `stat(2)`. **Waits. Tasks only.**
 * @return 0, `-ECANCELED` or `-ETIMEDOUT`. */
WEFT_API WEFT_MUST_USE int weft_stat(const char *path, struct stat *status);

/** `rename(2)`. **Waits. Tasks only.**
 * @return 0, `-ECANCELED` or `-ETIMEDOUT`. */
WEFT_API WEFT_MUST_USE int weft_rename(const char *from, const char *to);

/** `unlink(2)`. **Waits. Tasks only.**
 * @return 0, `-ECANCELED` or `-ETIMEDOUT`. */
WEFT_API int weft_unlink(const char *path);

/** Reads a file to its end, whatever size it claims, so files in `/proc` work too. `*out` gets the
 * bytes and then a NUL, for `free`; or NULL on failure. **Waits. Tasks only.**
 * @return The count; `-EFBIG` if there are more than `limit` bytes; `-ESPIPE`, with nothing taken,
 * as in weft_file_open(); `-ENOMEM`, `-ECANCELED` or `-ETIMEDOUT`. */
WEFT_API WEFT_MUST_USE ssize_t weft_read_file(char **out, const char *path, size_t limit);

/** Gives the file at `path` the contents `data`, atomically and durably: readers, and the disk
 * after a crash, have all of the old contents or all of the new, and the new once this has returned
 * 0.
 *
 * A symbolic link is followed. An existing file keeps its permissions, access list and group, and
 * its owner if the process may set that; `mode` counts only if the file is made. Other hard links
 * keep the old contents. The directory must be readable and writable. Once the call has begun, it
 * is not cut short. **Waits. Any thread.**
 * @return 0; `-EISDIR` or `-EINVAL` for what is not a regular file; `-EPERM` if the group cannot be
 * kept; `-ECANCELED`, `-ETIMEDOUT` or the kernel's error. After a failure the file is unchanged,
 * unless only the last step failed, which syncs the directory. */
WEFT_API WEFT_MUST_USE int weft_replace_file(const char *path, const void *data, size_t size,
                                             mode_t mode);

WEFT_END_

#endif
