#include "peer.h"

#include <err.h>
#include <stdio.h>
#include <unistd.h>

void wrong(const char *file, int line, const char *what, int error) {
    warnx("%s:%d: %s: %s", file, line, what, error ? strerror(error) : "wrong result");
    _exit(1);
}

int own_number(void *arg) {
    return (int)number_of(arg);
}

long parse_count(const char *text, long most) {
    char *end;
    long count = strtol(text, &end, 10);
    if (*end || count < 1 || count > most) errx(2, "'%s' is no number from 1 to %ld", text, most);
    return count;
}

void *allocate(long count, size_t size) {
    CHECK(count >= 0);
    void *memory = calloc((size_t)count, size);
    CHECK(memory);
    return memory;
}

weft_queue *new_queue(size_t item_size, size_t capacity) {
    weft_queue *queue = weft_queue_new(item_size, capacity);
    CHECK(queue);
    return queue;
}

weft_task **spawn_all(long count, weft_fn *body) {
    weft_task **tasks = allocate(count, sizeof *tasks);
    for (long i = 0; i < count; i++) tasks[i] = weft_spawn(body, as_arg(i));
    return tasks;
}

long join_all(weft_task **tasks, long count) {
    long sum = 0;
    for (long i = 0; i < count; i++) sum += MUST(weft_join(tasks[i]));
    free(tasks);
    return sum;
}

long sum_of(long count, weft_fn *body) {
    return join_all(spawn_all(count, body), count);
}

int echo_with_stack(weft_stream *peer, void *arg) {
    (void)arg;
    char buffer[4096];
    for (;;) {
        ssize_t n = weft_read(peer, buffer, sizeof buffer);
        if (n <= 0 || (n = weft_write(peer, buffer, (size_t)n)) < 0) return (int)n;
    }
}

static int echo_step(void *peer, int result) {
    if (result < 0) return result;
    char buffer[4096];
    ssize_t n = weft_try_read(peer, buffer, sizeof buffer);
    if (n > 0) n = weft_write(peer, buffer, (size_t)n);
    if (n <= 0 && n != -EAGAIN) return (int)n;
    return weft_then(weft_op_readable(peer), echo_step, peer);
}

int echo_with_then(weft_stream *peer, void *arg) {
    (void)arg;
    return weft_then(weft_op_readable(peer), echo_step, peer);
}

static int serve(void *arg) {
    struct server *server = arg;
    return weft_serve(server->listener, server->handler, NULL, 0);
}

void server_start(struct server *server, long port, weft_handler *handler) {
    snprintf(server->address, sizeof server->address, "127.0.0.1:%ld", port);
    MUST(weft_listen(&server->listener, server->address));
    MUST(weft_listener_address(server->listener, server->address, sizeof server->address));
    server->handler = handler;
    server->task = weft_spawn(serve, server);
}

void server_stop(struct server *server) {
    weft_cancel(server->task);
    MUST(weft_join(server->task));
    weft_listener_close(server->listener);
}

weft_stream *server_connect(const struct server *server) {
    weft_stream *stream;
    MUST(weft_connect(&stream, server->address));
    return stream;
}
