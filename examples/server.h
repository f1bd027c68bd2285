/* How the example servers start, stop and restart.
 *
 * SIGTERM and SIGINT drain a server. SIGUSR2 first hands its listener to a new process. SIGHUP
 * reloads one that has settings. */
#ifndef EXAMPLES_SERVER_H
#define EXAMPLES_SERVER_H

#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <weft/weft.h>

struct server {
    const char *address;
    weft_handler *handler;
    void *arg; /* the handler's */
    int64_t grace;
    unsigned further_descriptors; /* that a handler opens, besides its client's */
    char **argv; /* starts a successor; NULL if that would lose what this process holds */
    bool (*reload)(void *arg); /* or NULL; gets the handler's `arg`, and tells if it succeeded */
};

/* Words for an error of weft_listen or weft_connect. */
static inline const char *address_trouble(int error) {
    if (error == -EINVAL) return "an address is HOST:PORT, [IPV6]:PORT, :PORT or unix:PATH";
    return error == -ENXIO ? "no host has that name" : strerror(-error);
}

/* After a refusal. A client that is still sending would fail in its write once the stream is
 * closed, and never read why. */
static inline int hear_client_out(weft_stream *client) {
    WEFT_TIMEOUT(WEFT_SECONDS(2));
    int error = weft_shutdown(client);
    const void *ignored;
    for (ssize_t size; !error && (size = weft_peek(client, &ignored, 1)) > 0;)
        error = weft_consume(client, (size_t)size);
    return error;
}

/* Raises the limit on descriptors, whose usual 1,024 is soon reached. Clients past the count that
 * this returns wait in the backlog, so that each one that is accepted can be served. */
static inline unsigned most_clients(const struct server *server) {
    enum { RESERVE = 32, RESERVE_PER_WORKER = 5 }; /* for the runtime and for look-ups */
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) != 0) return 0;
    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max}) == 0)
        files.rlim_cur = files.rlim_max;
    weft_metrics metrics;
    weft_metrics_get(weft_runtime_current(), &metrics);
    rlim_t reserve = RESERVE + RESERVE_PER_WORKER * (rlim_t)metrics.workers;
    rlim_t each = 1 + server->further_descriptors;
    return files.rlim_cur < reserve + each ? 1 : (unsigned)((files.rlim_cur - reserve) / each);
}

struct running {
    const struct server *server;
    weft_listener *listener;
    weft_signals *signals;
};

static inline bool hand_over(const struct running *running) {
    WEFT_TIMEOUT(WEFT_SECONDS(30));
    pid_t pid = weft_hand_over((const char *const *)running->server->argv, &running->listener, 1);
    if (pid > 0) {
        printf("handed over to %d\n", pid);
        fflush(stdout);
    } else {
        fprintf(stderr, "cannot restart: %s\n",
                pid == -ECHILD ? "the new process ended before it was ready" : strerror(-pid));
    }
    return pid > 0;
}

static inline int await_stop(void *arg) {
    const struct running *running = arg;
    for (;;) {
        int signal = weft_signals_wait(running->signals);
        if (signal == SIGHUP) {
            puts(running->server->reload(running->server->arg) ? "reloaded"
                                                               : "kept the old settings");
            fflush(stdout);
        } else if (signal != SIGUSR2 || hand_over(running)) {
            return signal;
        }
    }
}

static inline int serve_with_signals(const struct server *server, weft_listener *listener) {
    struct running running = {server, listener};
    int signals[4] = {SIGTERM, SIGINT};
    size_t count = 2;
    if (server->argv) signals[count++] = SIGUSR2;
    if (server->reload) signals[count++] = SIGHUP;
    int error = weft_signals_open(&running.signals, signals, count);
    if (error) return error;
    char address[WEFT_ADDRESS_SIZE];
    weft_listener_address(listener, address, sizeof address);
    printf("listening on %s\n", address);
    fflush(stdout);
    error = weft_notify_ready();
    if (error) fprintf(stderr, "cannot reach the service manager: %s\n", strerror(-error));

    weft_task *stopper = weft_spawn(await_stop, &running);
    error = weft_serve_until(listener, weft_op_done(stopper), server->handler, server->arg,
                             server->grace);
    weft_cancel(stopper);
    weft_join(stopper);
    weft_signals_close(running.signals);
    return error;
}

/* Returns 1 once it has told why it cannot listen. */
static inline int run_server(void *arg) {
    const struct server *server = arg;
    weft_listener *listener;
    weft_listen_options options = {.max_connections = most_clients(server)};
    int error = weft_listen_with(&listener, server->address, &options);
    if (error) {
        fprintf(stderr, "cannot listen on %s: %s\n", server->address, address_trouble(error));
        return 1;
    }
    error = serve_with_signals(server, listener);
    weft_listener_close(listener);
    return error;
}

/* Runs a runtime that serves until SIGTERM or SIGINT, and then gives the handlers their grace.
 * Returns the program's exit status. */
static inline int serve_until_signal(struct server server) {
    int result = weft_run(run_server, &server);
    if (result < 0) fprintf(stderr, "cannot serve %s: %s\n", server.address, strerror(-result));
    return result != 0;
}

#endif
