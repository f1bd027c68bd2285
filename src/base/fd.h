/* Descriptors that the library makes. */
#ifndef WEFT_BASE_FD_H
#define WEFT_BASE_FD_H

/* Wrap each call that makes a descriptor which outlives the call: `weft__fd_new(socket(...))`.
 *
 * If the program has closed its standard error, the kernel gives that number to the next
 * descriptor, and messages would go to a client or into a file. So this moves a descriptor that has
 * a standard number to a higher one, with close-on-exec.
 *
 * `fd` is the call's result: a descriptor, or -1 with errno set. Returns a descriptor over 2, or a
 * negative errno, and then nothing is left open. Any thread. */
int weft__fd_new(int fd);

/* Opens the pipe or terminal `fd` anew, for the same directions, with O_NONBLOCK and close-on-exec.
 * Unlike a duplicate, that has flags of its own. Returns as weft__fd_new does. Any thread. */
int weft__fd_reopen(int fd);

#endif
