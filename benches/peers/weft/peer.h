/* What the workloads on weft share. A wrong result ends the process. */
#ifndef BENCHES_PEER_H
#define BENCHES_PEER_H

#include <stdlib.h>
#include <string.h>
#include <weft/weft.h>

#define CHECK(condition) ((condition) ? (void)0 : wrong(__FILE__, __LINE__, #condition, 0))
/* The result of a call, which must not be an error. */
#define MUST(call) must(call, __FILE__, __LINE__, #call)

_Noreturn void wrong(const char *file, int line, const char *what, int error);

static inline ssize_t must(ssize_t result, const char *file, int line, const char *call) {
    if (result < 0) wrong(file, line, call, (int)-result);
    return result;
}

static inline void *as_arg(long number) {
    return (void *)number;
}

static inline long number_of(void *arg) {
    return (long)arg;
}

static inline double per_operation(int64_t start, long operations) {
    return (double)(weft_now() - start) / (double)operations;
}

/* A task whose result is its argument. */
int own_number(void *arg);

/* A command-line argument, which must be from 1 to `most`. */
long parse_count(const char *text, long most);

void *allocate(long count, size_t size);
weft_queue *new_queue(size_t item_size, size_t capacity);

/* Spawns `body(0)` to `body(count - 1)`. */
weft_task **spawn_all(long count, weft_fn *body);
/* Joins them in order, frees the array, and adds up their results. */
long join_all(weft_task **tasks, long count);
long sum_of(long count, weft_fn *body);

/* A handler in straight-line code, and one that holds no stack while its client is silent. */
int echo_with_stack(weft_stream *peer, void *arg);
int echo_with_then(weft_stream *peer, void *arg);

struct server {
    weft_listener *listener;
    weft_handler *handler;
    weft_task *task;
    char address[WEFT_ADDRESS_SIZE];
};

/* Serves on loopback, in a task of its own. Port 0 is any free one. */
void server_start(struct server *server, long port, weft_handler *handler);
void server_stop(struct server *server);
weft_stream *server_connect(const struct server *server);

#endif
