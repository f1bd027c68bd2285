#include "tls/fixture.h"

#include <glob.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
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

void make_certificate(const char *file, const char *names, const char *issuer, int days) {
    EVP_PKEY *key = EVP_EC_gen("P-256");
    X509 *certificate = X509_new();
    X509 *signer = NULL;
    EVP_PKEY *signing_key = NULL;
    if (issuer) {
        BIO *in = BIO_new_file(issuer, "r");
        signer = PEM_read_bio_X509(in, NULL, NULL, NULL);
        signing_key = PEM_read_bio_PrivateKey(in, NULL, NULL, NULL);
        BIO_free(in);
    }
    X509_set_version(certificate, X509_VERSION_3);
    X509_set_pubkey(certificate, key);
    X509_gmtime_adj(X509_getm_notBefore(certificate), -10 * 86400L);
    X509_gmtime_adj(X509_getm_notAfter(certificate), days * 86400L);
    X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "O", MBSTRING_ASC,
                               (const unsigned char *)file, -1, -1, 0);
    X509_set_issuer_name(certificate, X509_get_subject_name(issuer ? signer : certificate));
    X509_EXTENSION *extension =
        names ? X509V3_EXT_conf_nid(NULL, NULL, NID_subject_alt_name, names)
              : X509V3_EXT_conf_nid(NULL, NULL, NID_basic_constraints, "critical,CA:TRUE");
    CHECK(extension && X509_add_ext(certificate, extension, -1));
    CHECK(X509_sign(certificate, issuer ? signing_key : key, EVP_sha256()));

    BIO *out = BIO_new_file(file, "w");
    CHECK(PEM_write_bio_X509(out, certificate));
    if (issuer && X509_self_signed(signer, 0) != 1) CHECK(PEM_write_bio_X509(out, signer));
    CHECK(PEM_write_bio_PrivateKey(out, key, NULL, NULL, 0, NULL, NULL));
    BIO_free(out);
    X509_EXTENSION_free(extension);
    X509_free(certificate);
    X509_free(signer);
    EVP_PKEY_free(key);
    EVP_PKEY_free(signing_key);
    ERR_clear_error();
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

struct link open_link(void) {
    struct link link = {0};
    weft_listener *listener;
    char address[WEFT_ADDRESS_SIZE];
    CHECK_OK(weft_listen(&listener, "127.0.0.1:0"));
    weft_listener_address(listener, address, sizeof address);
    CHECK_OK(weft_connect(&link.client.stream, address));
    CHECK_OK(weft_accept(listener, &link.server.stream));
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
