#include "tls/certificate.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "support/check.h"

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
    X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "CN", MBSTRING_ASC,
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
