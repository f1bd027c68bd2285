#include "tls/fixture.h"

#include <glob.h>
#include <openssl/err.h>
#include <unistd.h>

static char directory[] = P_tmpdir "/weft-tls-XXXXXX";

void enter_directory(void) {
    CHECK(mkdtemp(directory));
    CHECK_OK(chdir(directory));
    make_certificate("root.pem", NULL, NULL, 1);
    make_certificate("server.pem", "DNS:localhost,IP:127.0.0.1,IP:::1", "root.pem", 1);
}

void leave_directory(void) {
    glob_t files;
    CHECK_OK(glob("*.pem", 0, NULL, &files));
    for (size_t i = 0; i < files.gl_pathc; i++) CHECK_OK(unlink(files.gl_pathv[i]));
    globfree(&files);
    CHECK_OK(rmdir(directory));
}

weft_tls *new_server(weft_tls_options options) {
    weft_tls *tls;
    weft_tls_error error;
    if (!options.certificate) options.certificate = "server.pem";
    CHECK_THAT(weft_tls_new_server(&tls, &options, &error) == 0, "%s", error.text);
    return tls;
}

weft_tls *new_client(weft_tls_options options) {
    weft_tls *tls;
    weft_tls_error error;
    if (!options.trusted && !options.insecure) options.trusted = "root.pem";
    CHECK_THAT(weft_tls_new_client(&tls, &options, &error) == 0, "%s", error.text);
    return tls;
}

void run_on_two(weft_fn *fn, void *arg) {
    run_on(2, fn, arg);
}

struct link open_link_to(weft_listener *listener) {
    struct link link = {0};
    char address[WEFT_ADDRESS_SIZE];
    weft_listener_address(listener, address, sizeof address);
    CHECK_OK(weft_connect(&link.client.stream, address));
    CHECK_OK(weft_accept(listener, &link.server.stream));
    return link;
}

struct link open_link(void) {
    weft_listener *listener;
    CHECK_OK(weft_listen(&listener, "127.0.0.1:0"));
    struct link link = open_link_to(listener);
    weft_listener_close(listener);
    return link;
}

static int accept_end(void *arg) {
    struct end *end = arg;
    end->result = weft_tls_accept(end->stream, end->tls, &end->error);
    CHECK_EQ(ERR_peek_error(), 0);
    return 0;
}

void shake_hands(struct link *link, weft_tls *client, weft_tls *server, const char *host) {
    link->server.tls = server;
    weft_task *task = weft_spawn(accept_end, &link->server);
    link->client.result = weft_tls_start(link->client.stream, client, host, &link->client.error);
    CHECK_EQ(ERR_peek_error(), 0);
    CHECK_OK(weft_join(task));
}

struct link open_tls_link(void) {
    struct link link = open_link();
    weft_tls *client = new_client((weft_tls_options){0});
    weft_tls *server = new_server((weft_tls_options){0});
    shake_hands(&link, client, server, "localhost");
    CHECK(link.client.result == 0 && link.server.result == 0);
    weft_tls_free(client);
    weft_tls_free(server);
    return link;
}

void close_link(struct link *link) {
    weft_close(link->client.stream);
    weft_close(link->server.stream);
}

void check_talks(const struct link *link) {
    CHECK_STR(link->client.error.text, "");
    CHECK_STR(link->server.error.text, "");
    char line[16];
    CHECK_EQ(weft_write(link->client.stream, "ping\n", 5), 5);
    CHECK_EQ(weft_read_line(link->server.stream, line, sizeof line), 5);
    CHECK_STR(line, "ping\n");
    CHECK_EQ(weft_write(link->server.stream, "pong\n", 5), 5);
    CHECK_EQ(weft_read_line(link->client.stream, line, sizeof line), 5);
    CHECK_STR(line, "pong\n");
}
