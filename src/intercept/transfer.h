/* Moving bytes as a blocking call does. Each result is a count or a negative errno. */
#ifndef WEFT_INTERCEPT_TRANSFER_H
#define WEFT_INTERCEPT_TRANSFER_H

#include "interception.h"

/* recvmsg(2) and sendmsg(2). Without `wants_header`, `msg_flags` may be left unset. */
ssize_t weft__socket_receive(struct weft__interception *self, int fd, struct msghdr *message,
                             int flags, bool wants_header);
ssize_t weft__socket_send(struct weft__interception *self, int fd, const struct msghdr *message,
                          int flags);

/* readv(2) and writev(2), on a descriptor of any kind. */
ssize_t weft__any_read(struct weft__interception *self, int fd, const struct iovec *parts,
                       int count);
ssize_t weft__any_write(struct weft__interception *self, int fd, const struct iovec *parts,
                        int count);

#endif
