/* Moving bytes as a blocking call does. Each result is a count or a negative errno. */
#ifndef WEFT_INTERCEPT_TRANSFER_H
#define WEFT_INTERCEPT_TRANSFER_H

#include "interception.h"

enum weft__receiving {
    WEFT__BYTES_ONLY,   /* `msg_flags` may be left unset */
    WEFT__MESSAGE,      /* as recvmsg(2) */
    WEFT__LATER_MESSAGE /* of a batch: it fails without taking the socket's error */
};

/* recvmsg(2) and sendmsg(2). */
ssize_t weft__socket_receive(struct weft__interception *self, int fd, struct msghdr *message,
                             int flags, enum weft__receiving what);
ssize_t weft__socket_send(struct weft__interception *self, int fd, const struct msghdr *message,
                          int flags);

/* readv(2) and writev(2), on a descriptor of any kind. */
ssize_t weft__any_read(struct weft__interception *self, int fd, const struct iovec *parts,
                       int count);
ssize_t weft__any_write(struct weft__interception *self, int fd, const struct iovec *parts,
                        int count);

#endif
