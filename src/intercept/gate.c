#include "gate.h"

#include <signal.h>

#include "hooks.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct weft__gate *held; /* a short list: a thread makes one attempt at a time */

/* The child of a fork has none of the threads that held the gates. */
static void reset(void) {
    pthread_mutex_init(&mutex, NULL);
    held = NULL;
}

__attribute__((constructor(101))) static void start(void) {
    pthread_atfork(NULL, NULL, reset);
}

/* Signals are blocked, because a handler that writes to a pipe would need the mutex too. */
static void lock(sigset_t *saved) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, saved);
    WEFT__NEXT(pthread_mutex_lock)(&mutex);
}

static void unlock(const sigset_t *saved) {
    WEFT__NEXT(pthread_mutex_unlock)(&mutex);
    pthread_sigmask(SIG_SETMASK, saved, NULL);
}

static bool is_same(const struct weft__gate *a, const struct weft__gate *b) {
    return a->file.device == b->file.device && a->file.inode == b->file.inode &&
           a->events == b->events;
}

/* The link to the held gate that is the same as `gate`, or else the list's end. */
static struct weft__gate **find(const struct weft__gate *gate) {
    struct weft__gate **link = &held;
    while (*link && !is_same(*link, gate)) link = &(*link)->next;
    return link;
}

bool weft__gate_take(struct weft__gate *gate) {
    sigset_t saved;
    lock(&saved);
    struct weft__gate **link = find(gate);
    bool is_free = !*link;
    if (is_free) {
        gate->next = NULL;
        *link = gate;
    }
    unlock(&saved);
    return is_free;
}

void weft__gate_release(struct weft__gate *gate) {
    sigset_t saved;
    lock(&saved);
    *find(gate) = gate->next;
    unlock(&saved);
}
