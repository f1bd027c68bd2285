#ifndef WEFT_TESTS_TLS_CERTIFICATE_H
#define WEFT_TESTS_TLS_CERTIFICATE_H

/* Writes `file`: a certificate whose subject is `file`, the chain up to the root, and the key.
 * `names` is as in "DNS:a,IP:127.0.0.1", or NULL for an authority. With no `issuer` it signs
 * itself. It expires in `days`, which may be negative. */
void make_certificate(const char *file, const char *names, const char *issuer, int days);

#endif
