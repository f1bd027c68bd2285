/* Whom to trust, and who a trusted peer is. */
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <string.h>

#include "tls.h"

/* The protocol allows 64 KiB of names, and some clients refuse a message of over 32. */
enum { MOST_BYTES_OF_NAMES = 30 * 1024 };

static bool add_to_store(X509_STORE *store, const STACK_OF(X509_INFO) * entries) {
    for (int i = 0; i < sk_X509_INFO_num(entries); i++) {
        const X509_INFO *entry = sk_X509_INFO_value(entries, i);
        if (entry->x509 && !X509_STORE_add_cert(store, entry->x509)) return false;
        if (entry->crl && !X509_STORE_add_crl(store, entry->crl)) return false;
    }
    return sk_X509_INFO_num(entries) > 0 && sk_X509_OBJECT_num(X509_STORE_get0_objects(store)) > 0;
}

/* A client with several certificates picks one that a named authority issued. If the names do not
 * all fit, none is sent, which leaves it every choice. */
static bool name_authorities(SSL_CTX *context, const STACK_OF(X509_INFO) * entries) {
    STACK_OF(X509_NAME) *names = sk_X509_NAME_new_null();
    if (!names) return false;
    SSL_CTX_set_client_CA_list(context, names);
    int size = 0;
    for (int i = 0; i < sk_X509_INFO_num(entries) && size <= MOST_BYTES_OF_NAMES; i++) {
        X509 *trusted = sk_X509_INFO_value(entries, i)->x509;
        if (!trusted) continue;
        X509_NAME *name = X509_NAME_dup(X509_check_ca(trusted) ? X509_get_subject_name(trusted)
                                                               : X509_get_issuer_name(trusted));
        if (!name || !sk_X509_NAME_push(names, name)) {
            X509_NAME_free(name);
            return false;
        }
        size += 2 + i2d_X509_NAME(name, NULL);
    }
    if (size > MOST_BYTES_OF_NAMES) SSL_CTX_set_client_CA_list(context, NULL);
    return true;
}

static bool note_digest(struct weft__settings *settings, BIO *file) {
    char *text;
    size_t size = (size_t)BIO_get_mem_data(file, &text);
    return EVP_Digest(text, size, settings->trusted_digest, NULL, EVP_sha256(), NULL);
}

int weft__tls_load_trust(struct weft__settings *settings, const weft_tls_options *options,
                         weft_tls_error *error) {
    BIO *file;
    int result = weft__pem_read(&file, "trusted", options->trusted, error);
    if (result) return result;
    SSL_CTX *context = settings->context;
    STACK_OF(X509_INFO) *entries = NULL;
    if (note_digest(settings, file))
        entries = PEM_X509_INFO_read_bio(file, NULL, weft__pem_refuse_passphrase, &(bool){false});
    if (!entries || !add_to_store(SSL_CTX_get_cert_store(context), entries) ||
        (settings->is_server && !name_authorities(context, entries)))
        result = weft__tls_fail_openssl(error, -EINVAL, "no PEM certificate to trust in",
                                        options->trusted);
    sk_X509_INFO_pop_free(entries, X509_INFO_free);
    BIO_free(file);
    /* What the file lists is trusted, be it a root or not. */
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
    return result;
}

static const ASN1_STRING *first_alternative(const GENERAL_NAMES *names) {
    for (int i = 0; i < sk_GENERAL_NAME_num(names); i++) {
        int type;
        const void *value = GENERAL_NAME_get0_value(sk_GENERAL_NAME_value(names, i), &type);
        if (type == GEN_DNS || type == GEN_URI || type == GEN_EMAIL) return value;
    }
    return NULL;
}

/* Of several, the last is the most specific. */
static const ASN1_STRING *common_name(const X509 *certificate) {
    const X509_NAME *subject = X509_get_subject_name(certificate);
    for (int i = X509_NAME_entry_count(subject); i-- > 0;) {
        const X509_NAME_ENTRY *entry = X509_NAME_get_entry(subject, i);
        if (OBJ_obj2nid(X509_NAME_ENTRY_get_object(entry)) == NID_commonName)
            return X509_NAME_ENTRY_get_data(entry);
    }
    return NULL;
}

/* A name with a NUL in it would pass for its first part, and other controls would forge log lines.
 */
static bool is_plain_text(const unsigned char *text, int size) {
    for (int i = 0; i < size; i++)
        if (text[i] < ' ' || text[i] == 0x7f) return false;
    return size > 0;
}

int weft__tls_verified_name(const SSL *ssl, char **out) {
    *out = NULL;
    const X509 *certificate = SSL_get0_peer_certificate(ssl);
    if (!certificate || SSL_get_verify_result(ssl) != X509_V_OK) return 0;
    int presence; /* -1 if there is no such extension */
    GENERAL_NAMES *names = X509_get_ext_d2i(certificate, NID_subject_alt_name, &presence, NULL);
    if (!names && presence != -1) return -ENOMEM; /* the verification has parsed it before */
    const ASN1_STRING *name = first_alternative(names);
    if (!name) name = common_name(certificate);
    unsigned char *text = NULL;
    int size = name ? ASN1_STRING_to_UTF8(&text, name) : 0;
    bool is_usable = text && is_plain_text(text, size);
    if (is_usable) *out = strdup((const char *)text);
    OPENSSL_free(text);
    GENERAL_NAMES_free(names);
    return is_usable && !*out ? -ENOMEM : 0;
}
