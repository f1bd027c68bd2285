/* OpenSSL queues its errors by thread, and SSL_get_error takes any entry for a failure of the last
 * call. So a task takes its entries along when it parks, and finds no others when it goes on. */
#ifndef WEFT_INTERCEPT_TLS_ERRORS_H
#define WEFT_INTERCEPT_TLS_ERRORS_H

struct weft__tls_errors;

/* This library does not link OpenSSL. The calls below do nothing until this one has found it. */
void weft__tls_errors_look_for_library(void);

/* Empties the thread's queue into the result, which is NULL if there was nothing. */
struct weft__tls_errors *weft__tls_errors_take(void);

/* Makes `errors`, which may be NULL, all that the thread's queue holds, and frees them. */
void weft__tls_errors_put(struct weft__tls_errors *errors);

#endif
