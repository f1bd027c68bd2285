/* The system calls that all kinds of socket share. Any thread; each gives a negative errno if it
 * fails. */
#ifndef WEFT_NET_SOCKET_H
#define WEFT_NET_SOCKET_H

#include <weft/address.h>

/* A new socket, which is non-blocking and close-on-exec. */
int weft__socket_open(int family, int type);

int weft__socket_set(int fd, int level, int name, int value);
/* The value of an option at SOL_SOCKET. */
int weft__socket_get(int fd, int name);

/* Of the socket's own end, or of its `peer`. */
int weft__socket_address(int fd, bool peer, weft_address *address);
/* The same as text, in the manner of weft_address_format. */
int weft__socket_describe(int fd, bool peer, char *text, size_t size);

/* With nobody on a local port, the kernel may pick that very port for the end of a socket that
 * connects `to` it, which is then its own peer. */
bool weft__socket_reached_itself(int fd, const weft_address *to);

/* Each of the two options is left out for a family that lacks it. */
int weft__socket_bind(int fd, const weft_address *address, bool reuse_port, bool ipv6_only);

#endif
