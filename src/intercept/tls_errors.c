#include "tls_errors.h"

#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

#include "hooks.h"

/* As <openssl/err.h> has them from OpenSSL 3 on. The weak names find a copy that is linked
 * statically, which dlsym cannot. */
#pragma GCC visibility push(default)
__attribute__((weak)) unsigned long ERR_peek_error(void);
__attribute__((weak)) void ERR_clear_error(void);
__attribute__((weak)) unsigned long ERR_get_error_all(const char **file, int *line,
                                                      const char **function, const char **text,
                                                      int *flags);
__attribute__((weak)) void ERR_new(void);
__attribute__((weak)) void ERR_set_debug(const char *file, int line, const char *function);
__attribute__((weak)) void ERR_set_error(int library, int reason, const char *format, ...);
#pragma GCC visibility pop

enum { LIBRARY_SHIFT = 23, LIBRARY_MASK = 0xff, REASON_MASK = 0x7fffff, SYSTEM_LIBRARY = 2 };
#define SYSTEM_FLAG 0x80000000UL

#define CALLS(X)                                                                                   \
    X(ERR_peek_error)                                                                              \
    X(ERR_clear_error) X(ERR_get_error_all) X(ERR_new) X(ERR_set_debug) X(ERR_set_error)
#define MEMBER(name) __typeof__(&(name)) name; // NOLINT(bugprone-macro-parentheses)
static struct { CALLS(MEMBER) } openssl;
static atomic_bool is_found; /* publishes `openssl` */

struct weft__tls_errors {
    struct weft__tls_errors *next;
    unsigned long code;
    int line;
    char strings[]; /* the file, the function and the text, each with its NUL */
};

static int name_libcrypto(struct dl_phdr_info *object, size_t size, void *path) {
    (void)size;
    if (!strstr(object->dlpi_name, "/libcrypto.so")) return 0;
    *(const char **)path = object->dlpi_name;
    return 1;
}

void weft__tls_errors_look_for_library(void) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    if (atomic_load(&is_found)) return;
    const char *path = NULL;
    if (!ERR_peek_error && !dl_iterate_phdr(name_libcrypto, (void *)&path)) return;
    /* The handle is never closed, so the library stays. */
    void *library = path ? dlopen(path, RTLD_NOW | RTLD_NOLOAD) : NULL;

    WEFT__NEXT(pthread_mutex_lock)(&lock);
    if (!atomic_load(&is_found)) {
#define FIND(name) openssl.name = library ? (__typeof__(&(name)))dlsym(library, #name) : (name);
        CALLS(FIND)
        atomic_store(&is_found, openssl.ERR_peek_error && openssl.ERR_clear_error);
    }
    WEFT__NEXT(pthread_mutex_unlock)(&lock);
}

static bool has_errors(void) {
    return atomic_load(&is_found) && openssl.ERR_peek_error();
}

struct weft__tls_errors *weft__tls_errors_take(void) {
    struct weft__tls_errors *first = NULL, **last = &first;
    /* Before OpenSSL 3 an entry cannot be put back, and is only cleared. */
    while (has_errors() && openssl.ERR_get_error_all) {
        const char *file, *function, *text;
        int line, flags;
        unsigned long code = openssl.ERR_get_error_all(&file, &line, &function, &text, &flags);
        struct weft__tls_errors *error =
            malloc(sizeof *error + strlen(file) + strlen(function) + strlen(text) + 3);
        if (!error) continue;
        *error = (struct weft__tls_errors){.code = code, .line = line};
        stpcpy(stpcpy(stpcpy(error->strings, file) + 1, function) + 1, text);
        *last = error;
        last = &error->next;
    }
    return first;
}

static void put_one(const struct weft__tls_errors *error) {
    const char *file = error->strings;
    const char *function = file + strlen(file) + 1;
    const char *text = function + strlen(function) + 1;
    int library = (int)(error->code >> LIBRARY_SHIFT & LIBRARY_MASK);
    if (error->code & SYSTEM_FLAG) library = SYSTEM_LIBRARY;
    openssl.ERR_new();
    openssl.ERR_set_debug(file, error->line, function);
    openssl.ERR_set_error(library, (int)(error->code & REASON_MASK), *text ? "%s" : NULL, text);
}

void weft__tls_errors_put(struct weft__tls_errors *errors) {
    if (has_errors()) openssl.ERR_clear_error();
    while (errors) {
        struct weft__tls_errors *next = errors->next;
        put_one(errors);
        free(errors);
        errors = next;
    }
}
