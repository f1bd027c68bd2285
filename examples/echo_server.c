/* An echo server. Between messages a connection holds neither a stack nor a buffer.
 *
 *     echo_server 127.0.0.1:7000
 *
 * On SIGTERM or SIGINT it stops accepting, and gives its clients a second to finish. */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <weft/weft.h>

static int echo(void *client, int error) {
    if (error) return error;
    char buffer[16384];
    ssize_t size = weft_try_read(client, buffer, sizeof buffer);
    if (size > 0) size = weft_write(client, buffer, (size_t)size);
    if (size <= 0 && size != -EAGAIN) return (int)size;
    return weft_then(weft_op_readable(client), echo, client);
}

static int greet(weft_stream *client, void *unused) {
    (void)unused;
    return weft_then(weft_op_readable(client), echo, client);
}

static int serve(void *listener) {
    return weft_serve(listener, greet, NULL, WEFT_SECONDS(1));
}

static int serve_until_signal(weft_listener *listener) {
    weft_signals *signals;
    int error = weft_signals_open(&signals, (int[]){SIGTERM, SIGINT}, 2);
    if (error) return error;
    char address[WEFT_ADDRESS_SIZE];
    weft_listener_address(listener, address, sizeof address);
    printf("listening on %s\n", address);
    fflush(stdout);

    weft_task *server = weft_spawn(serve, listener);
    if (server) {
        weft_op events[] = {weft_op_signal(signals), weft_op_done(server)};
        if (weft_select(events, 2) != 1) weft_cancel(server);
    }
    weft_signals_close(signals);
    return weft_join(server);
}

static int run(void *address) {
    weft_listener *listener;
    int error = weft_listen(&listener, address);
    if (!error) error = serve_until_signal(listener);
    weft_listener_close(listener);
    return error;
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fprintf(stderr, "usage: echo_server ADDRESS, such as 127.0.0.1:7000\n");
        return 2;
    }
    int error = weft_run(run, argv[1]);
    if (error) fprintf(stderr, "echo_server: %s: %s\n", argv[1], strerror(-error));
    return error != 0;
}
