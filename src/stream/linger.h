/* Keeping a closed TCP connection open until its peer has what was sent. */
#ifndef WEFT_STREAM_LINGER_H
#define WEFT_STREAM_LINGER_H

#include <stdbool.h>

#include "base/fd.h"

/* Any thread. True if it has taken `fd` over, and false if there is nothing to wait for. Only a
 * task can leave it lingering. A private connection has been shut down for writing. */
bool weft__linger_begin(int fd, bool is_private);

/* Any thread, after a call failed with `error`: if that is a shortage of descriptors, closes a
 * connection that has lingered longest. Returns whether it did, and so whether to try again. */
bool weft__linger_give_way(int error);

/* weft__fd_new(call), made again for as long as lingering connections give way. */
#define WEFT__FD_MAKE(call)                                                                        \
    __extension__({                                                                                \
        int made_fd;                                                                               \
        do made_fd = weft__fd_new(call);                                                           \
        while (weft__linger_give_way(made_fd));                                                    \
        made_fd;                                                                                   \
    })

#endif
