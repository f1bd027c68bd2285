/* OpenSSL's queue of errors belongs to the thread, which the two tasks here share. */
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <unistd.h>

#include "scene.h"

static SSL *server;

/* Without certificates, which would add nothing here. */
static SSL *start_tls(int fd, int (*shake_hands)(SSL *)) {
    SSL_CTX *context = SSL_CTX_new(TLS_method());
    CHECK(context && SSL_CTX_set_max_proto_version(context, TLS1_2_VERSION));
    CHECK(SSL_CTX_set_cipher_list(context, "aNULL+kECDHE:@SECLEVEL=0"));
    SSL *session = SSL_new(context);
    SSL_CTX_free(context);
    CHECK(session && SSL_set_fd(session, fd));
    CHECK_EQ(shake_hands(session), 1);
    return session;
}

static void serve(void) {
    server = start_tls(theirs, SSL_accept);
}

static void fail_and_close(void) {
    CHECK_GE(SSL_shutdown(server), 0);
    CHECK(!BIO_new_file("/no/such/file", "r") && ERR_peek_error());
}

INTERCEPTED_TEST(tls, another_tasks_error_does_not_fail_a_read) {
    open_sockets(SOCK_STREAM);
    when_blocked(serve);
    SSL *client = start_tls(mine, SSL_connect);
    when_blocked(fail_and_close);
    int result = SSL_read(client, (char[1]){0}, 1);
    CHECK_EQ(SSL_get_error(client, result), SSL_ERROR_ZERO_RETURN);
    SSL_free(client);
    SSL_free(server);
}

static void find_none_and_leave_one(void) {
    CHECK_EQ(ERR_peek_error(), 0);
    ERR_raise(ERR_LIB_USER, 2);
}

INTERCEPTED_TEST(tls, a_tasks_own_errors_outlast_its_waits) {
    when_blocked(find_none_and_leave_one);
    ERR_raise(ERR_LIB_SYS, ENOENT);
    ERR_raise_data(ERR_LIB_SSL, SSL_R_BAD_LENGTH, "100%% mine");
    unsigned long first = ERR_peek_error(), last = ERR_peek_last_error();
    CHECK_OK(usleep(1000));

    CHECK_EQ(ERR_get_error(), first);
    const char *file, *text;
    CHECK_EQ(ERR_get_error_all(&file, NULL, NULL, &text, &(int){0}), last);
    CHECK_STR(file, __FILE__);
    CHECK_STR(text, "100% mine");
    CHECK_EQ(ERR_get_error(), 0);
}
