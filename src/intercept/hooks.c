/* Finding what each hook stands in front of. */
#include "hooks.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <stdlib.h>
#include <string.h>

/* A sanitizer has hooks of its own, under these names too. */
#define DECLARE_SANITIZERS(name)                                                                   \
    WEFT_API extern void __interceptor_##name(void) __attribute__((weak));
WEFT__HOOKS(DECLARE_SANITIZERS)

/* Naming every hook here also makes a static link take all of them. */
#define DESCRIBE(name) {#name, (void *)weft__hook_##name, (void *)__interceptor_##name},
static const struct {
    const char *name;
    void *ours, *sanitizers;
} hooks[] = {WEFT__HOOKS(DESCRIBE)};

_Atomic(void *) weft__next_definitions[WEFT__HOOK_COUNT];

/* A lookup that succeeds allocates nothing, so an allocator may call a hook as it starts. */
static void *look_up(void *library, enum weft__hook hook) {
#ifdef __x86_64__
    /* Before glibc 2.36, dlsym may give these in a version that has another pthread_cond_t. */
    if (hook == WEFT__HOOK_pthread_cond_wait || hook == WEFT__HOOK_pthread_cond_timedwait ||
        hook == WEFT__HOOK_pthread_cond_signal || hook == WEFT__HOOK_pthread_cond_broadcast)
        return dlvsym(library, hooks[hook].name, "GLIBC_2.3.2");
#endif
    return dlsym(library, hooks[hook].name);
}

static void *look_up_in_libc(enum weft__hook hook) {
    void *libc = dlopen(LIBC_SO, RTLD_NOW | RTLD_NOLOAD);
    return libc ? look_up(libc, hook) : NULL;
}

/* A sanitizer must see each call once. If it comes before the hook, it has seen this one. */
static void *find(enum weft__hook hook) {
    bool hides_sanitizer =
        hooks[hook].sanitizers && dlsym(RTLD_DEFAULT, hooks[hook].name) == hooks[hook].ours;
    void *next = hides_sanitizer ? hooks[hook].sanitizers : look_up(RTLD_NEXT, hook);
    if (!next) next = look_up_in_libc(hook);
    atomic_store_explicit(&weft__next_definitions[hook], next, memory_order_relaxed);
    return next;
}

void *weft__find_next_definition(enum weft__hook hook) {
    void *next = find(hook);
    if (next) return next;
    dprintf(STDERR_FILENO, "weft: weft::intercept finds no %s; it needs the shared C library\n",
            hooks[hook].name);
    abort();
}

/* A hook's first call may be in a signal handler, where a lookup is not safe. */
__attribute__((constructor)) static void find_all(void) {
    for (enum weft__hook hook = 0; hook < WEFT__HOOK_COUNT; hook++) find(hook);
}

static bool is_reached(enum weft__hook hook) {
    void *first = dlsym(RTLD_DEFAULT, hooks[hook].name);
    void *libcs = look_up_in_libc(hook);
    if (!libcs || first == hooks[hook].ours) return true;
#ifdef WEFT__UNDER_TSAN
    /* ThreadSanitizer passes the calls on conditions straight to the C library. */
    return false;
#else
    /* Whatever else comes first passes its calls on, but only as far as the C library. */
    void *after_ours = dlsym(RTLD_NEXT, hooks[hook].name);
    return first != libcs && after_ours && first != after_ours;
#endif
}

void weft__check_link_order(void) {
    for (enum weft__hook hook = 0; hook < WEFT__HOOK_COUNT; hook++) {
        if (is_reached(hook)) continue;
        dprintf(STDERR_FILENO,
                "weft: weft_intercept cannot work, because calls to %s do not reach it. Link "
                "weft-intercept into the program itself, before any -lc, and do not hide its "
                "symbols. Under ThreadSanitizer, link it statically.\n",
                hooks[hook].name);
        abort();
    }
}
