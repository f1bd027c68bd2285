#include "base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/compiler.h"

/* A descriptor that is moved has had the standard number for a moment, and at the limit on
 * descriptors it cannot be moved at all. Placeholders keep both from happening again. Like a closed
 * descriptor, one with O_PATH fails reads and writes with EBADF, and no child inherits these. */
static void occupy_standard_numbers(void) {
    int placeholder;
    do placeholder = open("/dev/null", O_PATH | O_CLOEXEC);
    while (placeholder >= 0 && placeholder <= STDERR_FILENO);
    if (placeholder >= 0) close(placeholder);
}

static WEFT__COLD int move_up(int fd) {
    int moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (moved < 0) moved = -EMFILE; /* a limit of 3 or less gives EINVAL */
    close(fd);
    occupy_standard_numbers();
    return moved;
}

int weft__fd_new(int fd) {
    if (fd < 0) return -errno;
    return fd > STDERR_FILENO ? fd : move_up(fd);
}

int weft__fd_reopen(int fd) {
    char path[sizeof "/proc/self/fd/2147483647"];
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    int access = fcntl(fd, F_GETFL) & O_ACCMODE;
    return weft__fd_new(open(path, access | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
}
