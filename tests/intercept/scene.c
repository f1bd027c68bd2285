#include "scene.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

int mine = -1, theirs = -1;

static struct {
    weft_task *task;
    pthread_t thread;
    bool has_thread;
    _Atomic pid_t watched; /* the thread that is about to block */
} peer;

static int call(void *body) {
    ((void (*)(void))body)();
    return 0;
}

static int intercept(void *body) {
    return weft_intercept(call, body);
}

weft_task *spawn_intercepted(void (*body)(void)) {
    weft_task *task = weft_spawn(intercept, (void *)body);
    CHECK(task);
    return task;
}

static bool is_asleep(pid_t thread) {
    char path[64], status[256];
    snprintf(path, sizeof path, "/proc/self/task/%d/stat", thread);
    FILE *file = fopen(path, "re");
    CHECK(file && fgets(status, sizeof status, file));
    fclose(file);
    return strrchr(status, ')')[2] == 'S';
}

static void *act_once_asleep(void *act) {
    while (!peer.watched || !is_asleep(peer.watched)) sched_yield();
    call(act);
    return NULL;
}

void when_blocked(void (*act)(void)) {
    await_peer();
    if (weft_self()) {
        /* This begins a new turn, so that the peer does not start at the end of the last one. */
        WEFT_SHIELD();
        CHECK_OK(weft_sleep(WEFT_US(1)));
        peer.task = spawn_intercepted(act);
        return;
    }
    peer.watched = 0;
    peer.has_thread = true;
    CHECK_OK(pthread_create(&peer.thread, NULL, act_once_asleep, (void *)act));
    peer.watched = gettid();
}

void await_peer(void) {
    WEFT_SHIELD();
    if (peer.task) CHECK_OK(weft_join(peer.task));
    if (peer.has_thread) CHECK_OK(pthread_join(peer.thread, NULL));
    peer.task = NULL;
    peer.has_thread = false;
}

void close_ends(void) {
    await_peer();
    if (mine >= 0) CHECK_OK(close(mine));
    if (theirs >= 0) CHECK_OK(close(theirs));
    mine = theirs = -1;
}

static int play(void *body) {
    int result = intercept(body);
    close_ends();
    return result;
}

void run_intercepted(void (*body)(void)) {
    check_context("intercepted");
    signal(SIGPIPE, SIG_DFL);
    run_on(1, play, (void *)body);
}

void run_intercepted_virtually(void (*body)(void)) {
    run_virtual(play, (void *)body);
}

void run_side_by_side(void (*body)(void)) {
    check_context("with the real calls");
    signal(SIGPIPE, SIG_IGN);
    body();
    close_ends();
    run_intercepted(body);
}

void open_sockets(int type) {
    close_ends();
    int ends[2];
    CHECK_OK(socketpair(AF_UNIX, type, 0, ends));
    mine = ends[0];
    theirs = ends[1];
}

int bind_loopback(int type, int backlog, struct sockaddr_in *address) {
    int fd = socket(AF_INET, type, 0);
    *address = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    CHECK_OK(bind(fd, (struct sockaddr *)address, sizeof *address));
    CHECK_OK(getsockname(fd, (struct sockaddr *)address, &(socklen_t){sizeof *address}));
    if (backlog >= 0) CHECK_OK(listen(fd, backlog));
    return fd;
}

void open_tcp(void) {
    close_ends();
    struct sockaddr_in address;
    int listener = bind_loopback(SOCK_STREAM, 1, &address);
    mine = socket(AF_INET, SOCK_STREAM, 0);
    /* Fixed buffers do not grow, so one that is full stays so. */
    CHECK_OK(setsockopt(mine, SOL_SOCKET, SO_SNDBUF, &(int){65536}, sizeof(int)));
    CHECK_OK(setsockopt(listener, SOL_SOCKET, SO_RCVBUF, &(int){65536}, sizeof(int)));
    CHECK_OK(connect(mine, (struct sockaddr *)&address, sizeof address));
    theirs = accept(listener, NULL, NULL);
    CHECK_GE(theirs, 0);
    CHECK_OK(close(listener));
}

static void open_pipe(int *reader, int *writer) {
    close_ends();
    int ends[2];
    CHECK_OK(pipe(ends));
    *reader = ends[0];
    *writer = ends[1];
}

static void open_named_pipe(int *reader, int *writer) {
    close_ends();
    char directory[] = "/tmp/weft-XXXXXX", path[64];
    CHECK(mkdtemp(directory));
    snprintf(path, sizeof path, "%s/pipe", directory);
    CHECK_OK(mkfifo(path, 0600));
    *reader = open(path, O_RDONLY | O_NONBLOCK);
    *writer = open(path, O_WRONLY);
    CHECK_OK(fcntl(*reader, F_SETFL, 0));
    CHECK_OK(unlink(path));
    CHECK_OK(rmdir(directory));
}

void open_pipe_to_me(void) {
    open_pipe(&mine, &theirs);
}

void open_pipe_from_me(void) {
    open_pipe(&theirs, &mine);
}

void open_named_pipe_to_me(void) {
    open_named_pipe(&mine, &theirs);
}

void open_named_pipe_from_me(void) {
    open_named_pipe(&theirs, &mine);
}

void set_timeout(int fd, int option, int milliseconds) {
    struct timeval limit = {.tv_usec = milliseconds * 1000};
    CHECK_OK(setsockopt(fd, SOL_SOCKET, option, &limit, sizeof limit));
}

void set_nonblocking(int fd) {
    CHECK_OK(fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK));
}

size_t fill(int fd) {
    static const char zeros[4096];
    int flags = fcntl(fd, F_GETFL);
    set_nonblocking(fd);
    size_t total = 0;
    for (ssize_t count = 0; count >= 0; count = write(fd, zeros, sizeof zeros))
        total += (size_t)count;
    CHECK_EQ(errno, EAGAIN);
    CHECK_OK(fcntl(fd, F_SETFL, flags));
    return total;
}

void say_hello(void) {
    CHECK_EQ(write(theirs, "hello", 5), 5);
}

void hang_up(void) {
    CHECK_OK(close(theirs));
    theirs = -1;
}
