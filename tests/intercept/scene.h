/* Running the same blocking code with the real calls and with the intercepted ones. */
#ifndef WEFT_TESTS_INTERCEPT_SCENE_H
#define WEFT_TESTS_INTERCEPT_SCENE_H

#include <netinet/in.h>
#include <weft/intercept.h>

#include "support/run.h"

WEFT_BEGIN_

/* The block that follows runs twice: on a plain thread, and inside weft_intercept on one worker.
 * There its peer is a task on the same thread, so a call that blocked would hang the test. */
#define SIDE_BY_SIDE(suite, name) SCENE_(suite, name, run_side_by_side)
/* The second of those alone. */
#define INTERCEPTED_TEST(suite, name) SCENE_(suite, name, run_intercepted)

/* The same, under virtual time. */
#define VIRTUAL_INTERCEPTED_TEST(suite, name) SCENE_(suite, name, run_intercepted_virtually)

void run_intercepted_virtually(void (*body)(void));
void run_side_by_side(void (*body)(void));
void run_intercepted(void (*body)(void));

/* Has a peer call `act` once the caller is blocked or parked. One peer may be at work at a time. */
void when_blocked(void (*act)(void));
void await_peer(void);

/* Starts a task that calls `body` inside weft_intercept. */
weft_task *spawn_intercepted(void (*body)(void));

/* Two connected descriptors, which are closed when the scene ends unless they are set to -1. */
extern int mine, theirs;
void open_sockets(int type); /* Unix sockets */
void open_tcp(void);
void open_pipe_to_me(void);
void open_pipe_from_me(void);
void open_named_pipe_to_me(void);
void open_named_pipe_from_me(void);
void close_ends(void);

/* A blocking socket on a free loopback port. It listens if `backlog` is not negative. */
int bind_loopback(int type, int backlog, struct sockaddr_in *address);
void set_timeout(int fd, int option, int milliseconds);
void set_nonblocking(int fd);
/* Writes until no more fits, and returns how much did. */
size_t fill(int fd);

/* Things for a peer to do to `theirs`. */
void say_hello(void);
void hang_up(void);

#define CHECK_FAILS(call, error)                                                                   \
    do {                                                                                           \
        CHECK_EQ(call, -1);                                                                        \
        CHECK_EQ(errno, error);                                                                    \
    } while (0)

#define SCENE_(suite, name, run)                                                                   \
    static void suite##_##name##_body(void);                                                       \
    Test(suite, name) {                                                                            \
        run(suite##_##name##_body);                                                                \
    }                                                                                              \
    static void suite##_##name##_body(void)

WEFT_END_

#endif
