/* How the example servers start and stop. */
#ifndef EXAMPLES_SERVER_H
#define EXAMPLES_SERVER_H

#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <weft/weft.h>

/* Each handler gets this as its argument. */
struct server {
    const char *address;
    weft_handler *handler;
    void *state; /* the program's own */
    int64_t grace;
    weft_listener *listener;
};

/* Words for an error of weft_listen or weft_connect. */
static inline const char *address_trouble(int error) {
    if (error == -EINVAL) return "an address is HOST:PORT, [IPV6]:PORT, :PORT or unix:PATH";
    return error == -ENXIO ? "no host has that name" : strerror(-error);
}

static inline int accept_clients(void *arg) {
    struct server *server = arg;
    return weft_serve(server->listener, server->handler, server, server->grace);
}

static inline int accept_until_signal(struct server *server, weft_signals *signals) {
    char address[WEFT_ADDRESS_SIZE];
    weft_listener_address(server->listener, address, sizeof address);
    printf("listening on %s\n", address);
    fflush(stdout);

    weft_task *accepting = weft_spawn(accept_clients, server);
    weft_op ops[] = {weft_op_signal(signals), weft_op_done(accepting)};
    if (weft_select(ops, 2) != 1) weft_cancel(accepting); /* it drains */
    return weft_join(accepting);
}

/* Returns 1 once it has told why it cannot listen. */
static inline int run_server(void *arg) {
    struct server *server = arg;
    int error = weft_listen(&server->listener, server->address);
    if (error) {
        fprintf(stderr, "cannot listen on %s: %s\n", server->address, address_trouble(error));
        return 1;
    }
    weft_signals *signals;
    error = weft_signals_open(&signals, (const int[]){SIGTERM, SIGINT}, 2);
    if (!error) error = accept_until_signal(server, signals);
    weft_listener_close(server->listener);
    weft_signals_close(signals);
    return error;
}

/* Runs a runtime that serves `address` until SIGTERM or SIGINT, and then gives the handlers `grace`
 * to finish. Returns the program's exit status. */
static inline int serve_until_signal(const char *address, weft_handler *handler, void *state,
                                     int64_t grace) {
    /* Each client takes a descriptor, and the usual soft limit is 1,024. */
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});

    struct server server = {address, handler, state, grace, NULL};
    int result = weft_run(run_server, &server);
    if (result < 0) fprintf(stderr, "cannot serve %s: %s\n", address, strerror(-result));
    return result != 0;
}

#endif
