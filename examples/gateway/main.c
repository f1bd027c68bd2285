/* An API gateway over TLS. Redis tells whose token a request bears, PostgreSQL gives that user's
 * name, and an HTTP upstream answers: all by plain blocking calls, under one deadline. README.md
 * shows how to run it. */
#include <curl/curl.h>
#include <hiredis/hiredis.h>
#include <libpq-fe.h>
#include <stdlib.h>
#include <weft/intercept.h>
#include <weft/tls.h>

#include "../server.h"

enum { REDIS, POSTGRES, UPSTREAM, BACKENDS, POOL_SIZE = 32 };

/* What SIGHUP replaces. A request keeps the settings that it began with. */
struct settings {
    char upstream[256];
    long timeout_ms;
    weft_limiter *limiter;
};

struct request {
    char path[1024], token[256], user_id[32];
    char header[256]; /* that names the user to the upstream */
    const struct settings *settings;
    long status;
    FILE *body;
};

static weft_tls *tls;
static weft_snapshot *settings;
static weft_pool *pools[BACKENDS];

static void close_connection(void *connection, void *pool) {
    if (pool == &pools[REDIS]) redisFree(connection);
    if (pool == &pools[POSTGRES]) PQfinish(connection);
    if (pool == &pools[UPSTREAM]) curl_easy_cleanup(connection);
}

static int open_connection(void **out, void *pool) {
    const char *host = getenv("REDIS_HOST"), *port = getenv("REDIS_PORT");
    if (pool == &pools[REDIS]) {
        *out = redisConnect(host ? host : "127.0.0.1", port ? (int)strtol(port, NULL, 10) : 6379);
        if (*out && !((redisContext *)*out)->err) return 0;
    } else if (pool == &pools[POSTGRES]) {
        *out = PQconnectdb("");
        if (PQstatus(*out) == CONNECTION_OK) return 0;
    } else {
        *out = curl_easy_init();
        if (*out) return 0;
    }
    close_connection(*out, pool);
    return -ECONNREFUSED;
}

/* Each step gives 0, -EACCES for a stranger, -EPIPE if its connection is broken, or -EIO. */

static int find_session(void *redis, struct request *request) {
    redisReply *reply = redisCommand(redis, "GET session:%s", request->token);
    if (!reply) return -EPIPE;
    int result = reply->type == REDIS_REPLY_STRING ? 0 : -EIO;
    if (result == 0) snprintf(request->user_id, sizeof request->user_id, "%s", reply->str);
    if (reply->type == REDIS_REPLY_NIL) result = -EACCES;
    freeReplyObject(reply);
    return result;
}

static int find_user(void *postgres, struct request *request) {
    PGresult *rows = PQexecParams(postgres, "SELECT name FROM users WHERE id = $1", 1, NULL,
                                  (const char *[]){request->user_id}, NULL, NULL, 0);
    int result = PQntuples(rows) == 1 ? 0 : -EACCES;
    if (PQresultStatus(rows) != PGRES_TUPLES_OK) result = -EIO;
    if (PQtransactionStatus(postgres) != PQTRANS_IDLE) result = -EPIPE;
    char *name = result == 0 ? curl_easy_escape(NULL, PQgetvalue(rows, 0, 0), 0) : NULL;
    if (result == 0 && (!name || snprintf(request->header, 256, "X-User: %s", name) >= 256))
        result = -EIO;
    curl_free(name);
    PQclear(rows);
    return result;
}

static int ask_upstream(void *curl, struct request *request) {
    char url[sizeof request->settings->upstream + sizeof request->path];
    snprintf(url, sizeof url, "%s%s", request->settings->upstream, request->path);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, request->body);
    struct curl_slist headers = {request->header};
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, &headers);
    if (curl_easy_perform(curl) != CURLE_OK) return -EIO;
    return curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &request->status) ? -EIO : 0;
}

/* After a server's restart, every idle connection in its pool may turn out to be broken. */
static int ask_all(void *request) {
    static int (*const steps[])(void *, struct request *) = {find_session, find_user, ask_upstream};
    int result = 0;
    for (int i = 0; i < BACKENDS && result == 0; i++) {
        result = -EPIPE;
        for (int tries = 0; result == -EPIPE && tries <= POOL_SIZE; tries++) {
            void *connection;
            int error = weft_pool_get(pools[i], &connection);
            if (error) return error;
            result = steps[i](connection, request);
            (!result || result == -EACCES ? weft_pool_put : weft_pool_discard)(pools[i],
                                                                               connection);
        }
    }
    return result;
}

/* Returns the status of the response. */
static long route(struct request *request) {
    if (strcmp(request->path, "/metrics") == 0) {
        char *text;
        if (weft_metrics_text(weft_runtime_current(), &text) < 0) return 500;
        fputs(text, request->body);
        free(text);
        return 200;
    }
    WEFT_VIEW(view, settings);
    request->settings = view.value;
    if (weft_limiter_try_take(request->settings->limiter, 1) != 0) return 429;
    WEFT_TIMEOUT(WEFT_MS(request->settings->timeout_ms));
    int error = weft_intercept(ask_all, request);
    if (!error) return request->status;
    rewind(request->body);
    if (error == -EACCES) return 401;
    return weft_check() == -ETIMEDOUT ? 504 : 502;
}

/* Answers one request. Returns 1 if another may follow. */
static int answer(weft_stream *client) {
    struct request request = {0};
    char line[2048], minor = 0, *body = NULL;
    ssize_t length = weft_read_line(client, line, sizeof line);
    if (length <= 0) return (int)length;
    bool is_valid =
        sscanf(line, "GET %1023s HTTP/1.%c", request.path, &minor) == 2 && request.path[0] == '/';
    bool goes_on = minor == '1';
    for (;;) {
        length = weft_read_line(client, line, sizeof line);
        if (length <= 0) return (int)length;
        if (line[strspn(line, "\r\n")] == '\0') break;
        if (strncasecmp(line, "Authorization:", 14) == 0)
            sscanf(line + 14, "%*s %255s", request.token);
        if (strncasecmp(line, "Connection:", 11) == 0 && strcasestr(line, "close")) goes_on = false;
        /* A body would be taken for the next request. */
        if (!strncasecmp(line, "Content-Length:", 15) ||
            !strncasecmp(line, "Transfer-Encoding:", 18))
            goes_on = false;
    }
    size_t size = 0;
    request.body = open_memstream(&body, &size);
    if (!request.body) return -ENOMEM;
    long status = is_valid ? route(&request) : 400;
    if (fclose(request.body) != 0) status = 500;
    goes_on = goes_on && is_valid && !weft_is_draining(client);
    length = snprintf(line, sizeof line, "HTTP/1.1 %ld \r\nContent-Length: %zu\r\n%s\r\n", status,
                      size, goes_on ? "" : "Connection: close\r\n");
    length = weft_writev(client, (struct iovec[]){{line, (size_t)length}, {body, size}}, 2);
    free(body);
    return length < 0 ? (int)length : goes_on;
}

static int serve_client(weft_stream *client, void *unused) {
    (void)unused;
    int result = 1;
    for (bool is_new = true; result == 1; is_new = false) {
        WEFT_TIMEOUT(WEFT_SECONDS(120)); /* for a client that is idle or slow */
        result = is_new ? weft_tls_accept(client, tls, NULL) : 0;
        if (result == 0) result = weft_wait_request(client);
        if (result == 0) result = answer(client);
    }
    return result;
}

static void drop_settings(void *value) {
    weft_limiter_free(((struct settings *)value)->limiter);
    free(value);
}

/* Reads the settings and the certificate. After a failure, which it reports, the old ones hold. */
static bool load(void *arg) {
    char **argv = arg, *text, timeout[8], rate[10], extra;
    struct settings *fresh = calloc(1, sizeof *fresh);
    if (!fresh) return false;
    ssize_t size = weft_read_file(&text, argv[4], 4096);
    if (text && sscanf(text, " upstream %255s timeout_ms %7[0-9] requests_per_second %9[0-9] %c",
                       fresh->upstream, timeout, rate, &extra) == 3) {
        fresh->timeout_ms = strtol(timeout, NULL, 10);
        unsigned count = (unsigned)strtoul(rate, NULL, 10);
        if (count && fresh->timeout_ms)
            fresh->limiter = weft_limiter_new(count, WEFT_SECONDS(1), count);
    }
    free(text);
    weft_tls_options identity = {.certificate = argv[2], .key = argv[3]};
    weft_tls_error why = {"expected upstream URL, timeout_ms N, requests_per_second N"};
    int error = -EINVAL;
    if (fresh->limiter)
        error = tls ? weft_tls_reload(tls, &identity, &why)
                    : weft_tls_new_server(&tls, &identity, &why);
    if (!error && weft_snapshot_set(settings, fresh) == 0) return true;
    fprintf(stderr, "cannot load %s: %s\n", argv[4], size < 0 ? strerror((int)-size) : why.text);
    drop_settings(fresh);
    return false;
}

static int run(void *arg) {
    char **argv = arg;
    settings = weft_snapshot_new(NULL, drop_settings);
    int result = settings ? 0 : -ENOMEM;
    for (weft_pool **pool = pools; pool < pools + BACKENDS; pool++) {
        *pool = weft_pool_new(&(weft_pool_options){open_connection, close_connection, pool,
                                                   POOL_SIZE, WEFT_SECONDS(60)});
        if (!*pool) result = -ENOMEM;
    }
    struct server server = {
        argv[1],      serve_client,  argv, WEFT_SECONDS(10), .further_descriptors = 1,
        .argv = argv, .reload = load};
    if (result == 0) result = load(argv) ? run_server(&server) : 1;
    for (int i = 0; i < BACKENDS; i++) weft_pool_free(pools[i]);
    weft_snapshot_free(settings);
    weft_tls_free(tls);
    return result;
}

int main(int argc, char **argv) {
    if (argc != 5) {
        fputs("usage: gateway ADDRESS CERTIFICATE KEY SETTINGS\n", stderr);
        return 2;
    }
    int result = curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK ? weft_run(run, argv) : -EIO;
    if (result < 0) fprintf(stderr, "cannot serve %s: %s\n", argv[1], strerror(-result));
    return result != 0;
}
