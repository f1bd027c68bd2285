/* Streams from descriptors that the library made itself, and so need not examine. */
#ifndef WEFT_STREAM_ADOPT_H
#define WEFT_STREAM_ADOPT_H

#include <weft/stream.h>

/* Any thread. The descriptor is non-blocking, and in no open source. On success the stream owns it;
 * without memory these give NULL, and it is still the caller's. */
weft_stream *weft__stream_of_socket(int fd); /* connected, SOCK_STREAM, with no other holder */
weft_stream *weft__stream_of_pipe(int fd);

#endif
