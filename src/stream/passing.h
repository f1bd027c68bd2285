/* Descriptors that travel with the bytes of a Unix socket. */
#ifndef WEFT_STREAM_PASSING_H
#define WEFT_STREAM_PASSING_H

#include <weft/stream.h>

/* With SO_PASSPIDFD, each receive brings a descriptor in a note of this type, which older headers
 * lack. */
enum { WEFT__SCM_PIDFD = 4 };

/* Any thread. */
bool weft__stream_can_pass_fds(const weft_stream *stream);

/* These need the stream's lock, or that no other call is under way. */

/* recv(2) and send(2) with descriptors, without blocking: a count, or -1 with errno set. */
ssize_t weft__passing_receive(weft_stream *stream, void *buffer, size_t size);
ssize_t weft__passing_send(weft_stream *stream, struct iovec bytes, const int fds[], size_t count);

bool weft__passing_is_on(const weft_stream *stream);
bool weft__passing_has_untaken(const weft_stream *stream);
/* Closes those that were not taken. */
void weft__passing_free(weft_stream *stream);

#endif
