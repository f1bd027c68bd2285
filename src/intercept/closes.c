/* The hooks of the calls that close a descriptor. They work outside weft_intercept too, since any
 * thread may close one that a task waits on. */
#include <limits.h>

#include "fd_call.h"

WEFT__HOOK(int, close, int fd) {
    weft__fd_calls_let_go(fd, fd);
    return WEFT__NEXT(close)(fd);
}

WEFT__HOOK(int, dup2, int from, int to) {
    weft__fd_calls_let_go(to, to);
    return WEFT__NEXT(dup2)(from, to);
}

WEFT__HOOK(int, dup3, int from, int to, int flags) {
    weft__fd_calls_let_go(to, to);
    return WEFT__NEXT(dup3)(from, to, flags);
}

/* With a flag, it closes nothing in the table that the other threads use. */
WEFT__HOOK(int, close_range, unsigned first, unsigned last, int flags) {
    if (flags == 0 && first <= INT_MAX)
        weft__fd_calls_let_go((int)first, last < INT_MAX ? (int)last : INT_MAX);
    return WEFT__NEXT(close_range)(first, last, flags);
}

WEFT__HOOK(void, closefrom, int first) {
    weft__fd_calls_let_go(first, INT_MAX);
    WEFT__NEXT(closefrom)(first);
}

/* The C library's own close of a stream's descriptor passes no hook. */
static FILE *let_go_of(FILE *file) {
    int saved_errno = errno;
    int fd = fileno(file);
    errno = saved_errno;
    weft__fd_calls_let_go(fd, fd);
    return file;
}

WEFT__HOOK(int, fclose, FILE *file) {
    return WEFT__NEXT(fclose)(let_go_of(file));
}

WEFT__HOOK(int, pclose, FILE *file) {
    return WEFT__NEXT(pclose)(let_go_of(file));
}

WEFT__HOOK(FILE *, freopen, const char *path, const char *mode, FILE *file) {
    return WEFT__NEXT(freopen)(path, mode, let_go_of(file));
}

WEFT__HOOK(FILE *, freopen64, const char *path, const char *mode, FILE *file) {
    return WEFT__NEXT(freopen64)(path, mode, let_go_of(file));
}
