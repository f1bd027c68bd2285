/* An HTTP/1.1 server with keep-alive, pipelining, timeouts and TLS. It drains on SIGTERM, and
 * restarts on SIGUSR2 with no failed request.
 *
 *     GET /          a greeting
 *     GET /metrics   the runtime's figures, for Prometheus
 *     POST /count    how long the body was
 *
 * A request's head may have 8 KiB and its body 1 MiB. */
#include <getopt.h>
#include <http_parser.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../server.h"
#include "connection.h"

#define USAGE                                                                                      \
    "usage: http_server ADDRESS [--certificate FILE [--key FILE]]\n"                               \
    "                           [--header-timeout MS] [--idle-timeout MS]\n"

static struct reply metrics(void) {
    char *text;
    ssize_t size = weft_metrics_text(weft_runtime_current(), &text);
    if (size < 0) return plain_reply("503 Service Unavailable", "Out of memory.\n");
    return (struct reply){.status = "200 OK",
                          .type = WEFT_METRICS_CONTENT_TYPE,
                          .body = text,
                          .body_size = (size_t)size,
                          .garbage = text};
}

static struct reply count(const struct request *request) {
    char *text;
    if (asprintf(&text, "%zu\n", request->body_size) < 0)
        return plain_reply("503 Service Unavailable", "Out of memory.\n");
    struct reply reply = plain_reply("200 OK", text);
    reply.garbage = text;
    return reply;
}

static struct reply wrong_method(const char *allow) {
    struct reply reply = plain_reply("405 Method Not Allowed", "Not with that method.\n");
    reply.headers = allow;
    return reply;
}

struct reply route(const struct request *request) {
    bool get = strcmp(request->method, "GET") == 0;
    if (strcmp(request->path, "/") == 0)
        return get ? plain_reply("200 OK", "Hello, world!\n")
                   : wrong_method("Allow: GET, HEAD\r\n");
    if (strcmp(request->path, "/metrics") == 0)
        return get ? metrics() : wrong_method("Allow: GET, HEAD\r\n");
    if (strcmp(request->path, "/count") == 0)
        return strcmp(request->method, "POST") == 0 ? count(request)
                                                    : wrong_method("Allow: POST\r\n");
    return plain_reply("404 Not Found", "No such page.\n");
}

static bool parse_milliseconds(const char *text, int64_t *out) {
    char *end;
    long value = strtol(text, &end, 10);
    if (*end || value < 1 || value > INT32_MAX) return false;
    *out = WEFT_MS(value);
    return true;
}

static bool parse_options(int argc, char **argv, struct settings *settings, weft_tls_options *tls) {
    static const struct option options[] = {{"certificate", required_argument, NULL, 'c'},
                                            {"key", required_argument, NULL, 'k'},
                                            {"header-timeout", required_argument, NULL, 'h'},
                                            {"idle-timeout", required_argument, NULL, 'i'},
                                            {0}};
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        int64_t *timeout = option == 'h' ? &settings->header_timeout : &settings->idle_timeout;
        if (option == 'c')
            tls->certificate = optarg;
        else if (option == 'k')
            tls->key = optarg;
        else if (option == '?' || !parse_milliseconds(optarg, timeout))
            return false;
    }
    return optind == argc - 1;
}

int main(int argc, char **argv) {
    struct settings settings = {.header_timeout = WEFT_SECONDS(10),
                                .idle_timeout = WEFT_SECONDS(60)};
    weft_tls_options tls = {.alpn = "http/1.1, http/1.0"};
    if (!parse_options(argc, argv, &settings, &tls)) {
        fputs(USAGE, stderr);
        return 2;
    }
    weft_tls_error error;
    if ((tls.certificate || tls.key) && weft_tls_new_server(&settings.tls, &tls, &error) < 0) {
        fprintf(stderr, "%s\n", error.text);
        return 1;
    }

    http_parser_set_max_header_size(LARGEST_HEAD);
    int status = serve_until_signal(
        (struct server){argv[optind], serve_http, &settings, WEFT_SECONDS(30), .argv = argv});
    weft_tls_free(settings.tls);
    return status;
}
