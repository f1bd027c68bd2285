/* Blocks, mappings, threads and timers: they can be refused, and each is accounted for. */
#include <openssl/ssl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "faults/inject.h"
#include "support/check.h"

enum { MOST_BLOCKS = 4096 };

static struct {
    pthread_mutex_t lock;
    size_t count;
    struct block {
        const void *address, *caller;
    } at[MOST_BLOCKS];
} blocks = {PTHREAD_MUTEX_INITIALIZER};

static atomic_long mapped_pages, unjoined_threads, timers;

static void *note(void *address, const void *caller) {
    if (!address || !current_plan()) return address;
    pthread_mutex_lock(&blocks.lock);
    CHECK_LE(blocks.count + 1, MOST_BLOCKS);
    blocks.at[blocks.count++] = (struct block){address, caller};
    pthread_mutex_unlock(&blocks.lock);
    return address;
}

/* Blocks that the C library made for itself are not in the list. */
static void forget(const void *address) {
    pthread_mutex_lock(&blocks.lock);
    for (size_t i = blocks.count; i-- > 0;) {
        if (blocks.at[i].address != address) continue;
        blocks.at[i] = blocks.at[--blocks.count];
        break;
    }
    pthread_mutex_unlock(&blocks.lock);
}

#define WRAP_NEW(type, name, arguments, ...)                                                       \
    WRAP(type, name, __VA_ARGS__) {                                                                \
        if (fails(NO_MEMORY, #name, ENOMEM)) return NULL;                                          \
        return note(__real_##name arguments, __builtin_return_address(0));                         \
    }                                                                                              \
    END_WRAP

#define WRAP_FREE(type, name)                                                                      \
    WRAP(void, name, type object) {                                                                \
        forget(object);                                                                            \
        __real_##name(object);                                                                     \
    }                                                                                              \
    END_WRAP

WRAP_NEW(void *, malloc, (size), size_t size);
WRAP_NEW(void *, calloc, (count, size), size_t count, size_t size);
WRAP_NEW(void *, aligned_alloc, (alignment, size), size_t alignment, size_t size);
WRAP_NEW(char *, strdup, (text), const char *text);
WRAP_NEW(char *, strndup, (text, size), const char *text, size_t size);
WRAP_NEW(char *, realpath, (path, none), const char *path, char *none);
WRAP_NEW(SSL_CTX *, SSL_CTX_new, (method), const SSL_METHOD *method);
WRAP_NEW(SSL *, SSL_new, (context), SSL_CTX *context);
WRAP_NEW(BIO_METHOD *, BIO_meth_new, (type, name), int type, const char *name);
WRAP_FREE(void *, free);
WRAP_FREE(SSL_CTX *, SSL_CTX_free);
WRAP_FREE(SSL *, SSL_free);
WRAP_FREE(BIO_METHOD *, BIO_meth_free);

/* The library keeps these for the life of the process, and later runtimes reuse them. */
WRAP(void *, weft__tenant_take, void) {
    void *tenant = __real_weft__tenant_take();
    forget(tenant);
    return tenant;
}

WRAP(BIO *, BIO_new, const BIO_METHOD *method) {
    return strikes(NO_MEMORY, "BIO_new") ? NULL : __real_BIO_new(method);
}

WRAP(void *, realloc, void *old, size_t size) {
    if (fails(NO_MEMORY, "realloc", ENOMEM)) return NULL;
    forget(old);
    return note(__real_realloc(old, size), __builtin_return_address(0));
}

WRAP(void *, reallocarray, void *old, size_t count, size_t size) {
    return __wrap_realloc(old, count * size);
}

static long pages(size_t size) {
    return current_plan() ? ((long)size + getpagesize() - 1) / getpagesize() : 0;
}

WRAP(void *, mmap, void *address, size_t size, int protection, int flags, int fd, off_t offset) {
    if (fails(NO_MEMORY, "mmap", ENOMEM)) return MAP_FAILED;
    void *memory = __real_mmap(address, size, protection, flags, fd, offset);
    if (memory != MAP_FAILED) mapped_pages += pages(size);
    return memory;
}

WRAP(int, munmap, void *address, size_t size) {
    mapped_pages -= pages(size);
    return __real_munmap(address, size);
}

WRAP_CALL(int, mprotect, NO_MEMORY, ENOMEM, (at, size, how), void *at, size_t size, int how);
WRAP_CALL(int, madvise, NO_MEMORY, ENOMEM, (at, size, how), void *at, size_t size, int how);

WRAP(int, pthread_create, pthread_t *thread, const pthread_attr_t *attributes,
     void *(*body)(void *), void *arg) {
    if (strikes(NO_MEMORY, "pthread_create")) return EAGAIN;
    int error = __real_pthread_create(thread, attributes, body, arg);
    unjoined_threads += !error;
    return error;
}

WRAP(int, pthread_join, pthread_t thread, void **result) {
    unjoined_threads--;
    return __real_pthread_join(thread, result);
}

WRAP(int, pthread_detach, pthread_t thread) {
    unjoined_threads--;
    return __real_pthread_detach(thread);
}

WRAP(int, pthread_tryjoin_np, pthread_t thread, void **result) {
    int error = __real_pthread_tryjoin_np(thread, result);
    unjoined_threads -= !error;
    return error;
}

WRAP(int, pthread_atfork, void (*before)(void), void (*parent)(void), void (*child)(void)) {
    if (strikes(NO_MEMORY, "pthread_atfork")) return ENOMEM;
    return __real_pthread_atfork(before, parent, child);
}

WRAP(int, timer_create, clockid_t clock, struct sigevent *event, timer_t *timer) {
    if (fails(NO_MEMORY, "timer_create", EAGAIN)) return -1;
    int result = __real_timer_create(clock, event, timer);
    timers += result == 0;
    return result;
}

WRAP(int, timer_delete, timer_t timer) {
    timers--;
    return __real_timer_delete(timer);
}

void check_all_given_back(void) {
    extern const char __executable_start[];
    CHECK_THAT(!blocks.count, "%zu blocks leaked; addr2line -e fault_sweep %#tx made the first",
               blocks.count, (const char *)blocks.at[0].caller - __executable_start);
    CHECK_EQ(mapped_pages, 0);
    CHECK_EQ(unjoined_threads, 0);
    CHECK_EQ(timers, 0);
}
