/* A weft_serve as a task, for tests to start and stop. */
#ifndef WEFT_TESTS_NET_SERVING_H
#define WEFT_TESTS_NET_SERVING_H

#include <stdatomic.h>
#include <stdio.h>

#include "support/streams.h"

struct service {
    weft_listener *listener;
    weft_handler *handler;
    int64_t grace;
    atomic_int began, ended, most;
    weft_event stop;
};

static inline int serve(void *arg) {
    struct service *service = arg;
    return weft_serve(service->listener, service->handler, service, service->grace);
}

static inline void stop(weft_task *server, struct service *service) {
    weft_cancel(server);
    CHECK_OK(weft_join(server));
    CHECK_OK(weft_listener_close(service->listener));
}

/* Under virtual time a Unix socket is as prompt as a queue. */
static inline weft_listener *listen_locally(unsigned max_connections) {
    char address[64];
    weft_listener *listener;
    snprintf(address, sizeof address, "unix:@weft-serve-test-%d", (int)getpid());
    CHECK_OK(weft_listen_with(&listener, address,
                              &(weft_listen_options){.max_connections = max_connections}));
    return listener;
}

/* A new directory, and the address of a socket file in it. */
struct socket_home {
    char directory[32], address[64];
};

static inline struct socket_home make_socket_home(void) {
    struct socket_home home = {"/tmp/weft-test-XXXXXX"};
    CHECK(mkdtemp(home.directory));
    snprintf(home.address, sizeof home.address, "unix:%s/socket", home.directory);
    return home;
}

#endif
