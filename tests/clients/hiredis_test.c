/* hiredis has TLS only from version 1 on. So with TLS it makes the connection and speaks the
 * protocol, and OpenSSL's own blocking calls carry the bytes. */
#include <hiredis/hiredis.h>
#include <openssl/ssl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client.h"

struct connection {
    redisContext *redis;
    SSL *tls;
};

static void close_redis(void *arg) {
    struct connection *connection = arg;
    SSL_free(connection->tls);
    redisFree(connection->redis);
    free(connection);
}

static bool start_tls(struct connection *connection) {
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    CHECK(context && SSL_CTX_load_verify_file(context, setting("CERTIFICATE")));
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    connection->tls = SSL_new(context);
    SSL_CTX_free(context);
    CHECK(connection->tls && SSL_set_fd(connection->tls, connection->redis->fd));
    return SSL_connect(connection->tls) == 1;
}

static void *connect_to_redis(bool tls) {
    struct connection *connection = calloc(1, sizeof *connection);
    CHECK(connection);
    int port = (int)strtol(setting(tls ? "REDIS_TLS_PORT" : "REDIS_PORT"), NULL, 10);
    connection->redis = redisConnect("localhost", port);
    if (!connection->redis->err && (!tls || start_tls(connection))) return connection;
    close_redis(connection);
    return NULL;
}

static redisReply *ask(struct connection *connection, const char *format, const char *argument) {
    if (!connection->tls) return redisCommand(connection->redis, format, argument);
    char *command, buffer[16384];
    int size = redisFormatCommand(&command, format, argument);
    size = SSL_write(connection->tls, command, size);
    redisFreeCommand(command);
    void *reply = NULL;
    while (size > 0 && !reply) {
        size = SSL_read(connection->tls, buffer, sizeof buffer);
        if (size > 0) CHECK_OK(redisReaderFeed(connection->redis->reader, buffer, (size_t)size));
        CHECK_OK(redisGetReplyFromReader(connection->redis, &reply));
    }
    return reply;
}

static bool is_answered(void *connection, const char *format, const char *argument,
                        const char *part) {
    redisReply *reply = ask(connection, format, argument);
    bool is_right = reply && (!part || (reply->str && strstr(reply->str, part)));
    if (reply) freeReplyObject(reply);
    return is_right;
}

static bool echo(void *connection, const char *text) {
    return is_answered(connection, "ECHO %s", text, text);
}

static bool hang(void *connection) {
    return is_answered(connection, "BLPOP %s 0", "list", NULL);
}

static void await_hung(void *connection, int count) {
    char line[32];
    snprintf(line, sizeof line, "blocked_clients:%d\r", count);
    while (!is_answered(connection, "INFO %s", "clients", line)) CHECK_OK(usleep(1000));
}

static void release(void *connection, int count) {
    while (count--) CHECK(is_answered(connection, "LPUSH %s item", "list", NULL));
}

static void restart(void *connection) {
    CHECK(!is_answered(connection, "SHUTDOWN %s", "NOSAVE", NULL));
    /* Sooner or later one of these writes meets the reset, which must not raise SIGPIPE. */
    int fd = ((struct connection *)connection)->redis->fd;
    while (write(fd, "PING\r\n", 6) > 0 || errno != EPIPE) CHECK_OK(usleep(100));
}

static const struct client hiredis = {connect_to_redis, echo,    hang,       await_hung,
                                      release,          restart, close_redis};
CLIENT_TESTS(hiredis, &hiredis)
