/* An echo server on libuv, with a loop and a listener for each worker.
 * Usage: peer-libuv echo WORKERS PORT
 * It is the cheapest way to write one: a loop reads into one buffer, and tries each write at once.
 */
#define _GNU_SOURCE
#include <err.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <uv.h>

struct rest {
    uv_write_t request;
    char bytes[];
};

static int port;

static void must(int result) {
    if (result < 0) errx(1, "%s", uv_strerror(result));
}

static void give_buffer(uv_handle_t *peer, size_t suggested, uv_buf_t *buffer) {
    static _Thread_local char bytes[4096];
    *buffer = uv_buf_init(bytes, sizeof bytes);
}

static void free_peer(uv_handle_t *peer) {
    free(peer);
}

static void free_rest(uv_write_t *request, int status) {
    free(request);
}

static void echo(uv_stream_t *peer, ssize_t size, const uv_buf_t *buffer) {
    if (size == 0) return;
    int sent = size < 0 ? size : uv_try_write(peer, &(uv_buf_t){buffer->base, size}, 1);
    if (sent == UV_EAGAIN) sent = 0;
    if (sent < 0) {
        uv_close((uv_handle_t *)peer, free_peer);
    } else if (sent < size) {
        struct rest *rest = malloc(sizeof *rest + size - sent);
        memcpy(rest->bytes, buffer->base + sent, size - sent);
        must(uv_write(&rest->request, peer, &(uv_buf_t){rest->bytes, size - sent}, 1, free_rest));
    }
}

static void take_peer(uv_stream_t *listener, int status) {
    must(status);
    uv_tcp_t *peer = malloc(sizeof *peer);
    must(uv_tcp_init(listener->loop, peer));
    must(uv_accept(listener, (uv_stream_t *)peer));
    must(uv_tcp_nodelay(peer, 1));
    must(uv_read_start((uv_stream_t *)peer, give_buffer, echo));
}

static void serve(void *arg) {
    uv_loop_t loop;
    uv_tcp_t listener;
    struct sockaddr_in address;
    int fd;
    must(uv_loop_init(&loop));
    must(uv_tcp_init_ex(&loop, &listener, AF_INET));
    must(uv_fileno((uv_handle_t *)&listener, &fd));
    if (setsockopt(fd, SOL_SOCKET, SO_REUSEPORT, &(int){1}, sizeof(int))) err(1, "setsockopt");
    must(uv_ip4_addr("127.0.0.1", port, &address));
    must(uv_tcp_bind(&listener, (struct sockaddr *)&address, 0));
    must(uv_listen((uv_stream_t *)&listener, 4096, take_peer));
    uv_run(&loop, UV_RUN_DEFAULT);
}

int main(int argc, char **argv) {
    if (argc != 4 || strcmp(argv[1], "echo") != 0) errx(2, "usage: peer-libuv echo WORKERS PORT");
    port = atoi(argv[3]);
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    signal(SIGPIPE, SIG_IGN);
    for (int i = 1; i < atoi(argv[2]); i++) must(uv_thread_create(&(uv_thread_t){0}, serve, NULL));
    serve(NULL);
}
