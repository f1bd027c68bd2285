/* The server here is a task of the test's own runtime, so it runs only while the client is parked.
 */
#include <curl/curl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <weft/tls.h>

#include "client.h"

static weft_tls *identity;
static weft_listener *listener;
static weft_task *server;
static char address[WEFT_ADDRESS_SIZE] = "127.0.0.1:0";
static atomic_int hung;
static weft_event released;

/* Sends the body of a POST back. An empty one hangs. */
static int answer(weft_stream *stream) {
    char line[256];
    size_t size = 0;
    do {
        ssize_t length = weft_read_line(stream, line, sizeof line);
        if (length <= 0) return -EPIPE;
        if (strncmp(line, "Content-Length:", 15) == 0) size = strtoul(line + 15, NULL, 10);
    } while (line[0] != '\r');
    if (size == 0) hung++;
    int error = size ? 0 : weft_event_wait(&released);
    char *body = malloc(size + 1);
    if (!error) error = (int)weft_read_exact(stream, body, size);
    int length =
        snprintf(line, sizeof line, "HTTP/1.1 200 OK\r\nContent-Length: %zu\r\n\r\n", size);
    if (error >= 0) error = (int)weft_write(stream, line, (size_t)length);
    if (error >= 0) error = (int)weft_write(stream, body, size);
    free(body);
    return error;
}

static int handle(weft_stream *stream, void *unused) {
    (void)unused;
    int result = identity ? weft_tls_accept(stream, identity, NULL) : 0;
    while (result >= 0) result = answer(stream);
    return 0;
}

static int serve(void *unused) {
    return weft_serve(listener, handle, unused, 0);
}

static void start_server(void) {
    CHECK_OK(weft_listen(&listener, address));
    CHECK_GE(weft_listener_address(listener, address, sizeof address), 0);
    server = weft_spawn(serve, NULL);
}

static void stop_server(void) {
    weft_cancel(server);
    CHECK_OK(weft_join(server));
    CHECK_OK(weft_listener_close(listener));
}

static void set_up(bool tls) {
    CHECK_OK(curl_global_init(CURL_GLOBAL_DEFAULT));
    weft_tls_options options = {.certificate = setting("CERTIFICATE"), .key = setting("KEY")};
    if (tls) CHECK_OK(weft_tls_new_server(&identity, &options, NULL));
    start_server();
}

static void tear_down(void) {
    stop_server();
    weft_tls_free(identity);
    curl_global_cleanup();
}

static void *connect_to_server(bool tls) {
    char url[WEFT_ADDRESS_SIZE + 16];
    snprintf(url, sizeof url, "%s://%s/", tls ? "https" : "http", address);
    CURL *curl = curl_easy_init();
    CHECK_OK(curl_easy_setopt(curl, CURLOPT_URL, url));
    CHECK_OK(curl_easy_setopt(curl, CURLOPT_PROXY, ""));
    CHECK_OK(curl_easy_setopt(curl, CURLOPT_CAINFO, setting("CERTIFICATE")));
    CHECK_OK(curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L));
    return curl;
}

static bool echo(void *curl, const char *text) {
    char *body;
    size_t size;
    FILE *sink = open_memstream(&body, &size);
    CHECK_OK(curl_easy_setopt(curl, CURLOPT_POSTFIELDS, text));
    CHECK_OK(curl_easy_setopt(curl, CURLOPT_WRITEDATA, sink));
    CURLcode code = curl_easy_perform(curl);
    CHECK_OK(fclose(sink));
    bool is_right = code == CURLE_OK && strcmp(body, text) == 0;
    free(body);
    return is_right;
}

static bool hang(void *curl) {
    return echo(curl, "");
}

static void await_hung(void *curl, int count) {
    (void)curl;
    while (hung < count) CHECK_OK(usleep(1000));
}

static void release(void *curl, int count) {
    (void)curl, (void)count;
    weft_event_set(&released);
}

/* The handle's own connection is then stale, and libcurl makes another. */
static void restart(void *curl) {
    stop_server();
    start_server();
    CHECK(echo(curl, "again"));
}

static const struct client libcurl = {connect_to_server, echo,    hang,
                                      await_hung,        release, restart,
                                      curl_easy_cleanup, set_up,  tear_down};
CLIENT_TESTS(libcurl, &libcurl)
