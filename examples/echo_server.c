/* An echo server. Between messages a connection holds neither a stack nor a buffer.
 *
 *     echo_server 127.0.0.1:7000
 *
 * On SIGTERM or SIGINT it stops accepting, and lets each client go once that falls silent. */
#include "server.h"

static int echo(void *client, int error) {
    if (error) return error;
    const void *bytes;
    ssize_t size = weft_try_peek(client, &bytes, 1);
    if (size > 0) size = weft_write(client, bytes, (size_t)size);
    if (size > 0) weft_consume(client, (size_t)size);
    if (size <= 0 && size != -EAGAIN) return (int)size;
    return weft_then(weft_op_request(client), echo, client);
}

static int serve_client(weft_stream *client, void *unused) {
    (void)unused;
    return weft_then(weft_op_request(client), echo, client);
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fputs("usage: echo_server ADDRESS\n", stderr);
        return 2;
    }
    return serve_until_signal(
        (struct server){argv[1], serve_client, NULL, WEFT_SECONDS(5), .argv = argv});
}
