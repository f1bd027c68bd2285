/* The hook of getaddrinfo. The resolver's own calls cannot be seen, and nothing can interrupt it.
 * So a name is looked up on a thread of its own, which the task may leave behind. It is not one of
 * the blocking pool's, since those are awaited, and a task that holds a lock cannot park for one.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>

#include "waits.h"

/* As many as weft_resolve has. Further lookups wait for a permit. */
enum { MOST_THREADS = 64 };
static weft_semaphore permits;

struct lookup {
    atomic_int users; /* the task and the thread */
    int done;         /* an eventfd */
    bool has_permit;
    char *name, *service;
    struct addrinfo hints;
    struct addrinfo *found;
    int error;
    atomic_int status; /* publishes the two above */
};

static void release(struct lookup *lookup) {
    if (atomic_fetch_sub(&lookup->users, 1) > 1) return;
    if (lookup->has_permit) weft_semaphore_release(&permits);
    if (lookup->found) freeaddrinfo(lookup->found);
    if (lookup->done >= 0) WEFT__NEXT(close)(lookup->done);
    free(lookup->name);
    free(lookup->service);
    free(lookup);
}

static void *look_up(void *arg) {
    struct lookup *lookup = arg;
    struct addrinfo *found = NULL;
    int status = WEFT__NEXT(getaddrinfo)(lookup->name, lookup->service, &lookup->hints, &found);
    lookup->error = errno;
    if (status == 0) lookup->found = found;
    atomic_store(&lookup->status, status);
    eventfd_write(lookup->done, 1);
    release(lookup);
    return NULL;
}

static void make_permits(void) {
    weft_semaphore_init(&permits, MOST_THREADS, 0);
}

/* A task that holds a lock goes without, since the permits may be with tasks on its own thread. */
static int take_permit(struct weft__interception *self, struct lookup *lookup) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (weft__locks_held(self)) return weft_check();
    WEFT__NEXT(pthread_once)(&once, make_permits);
    weft__interception_suspend(self);
    int error = weft_semaphore_acquire(&permits);
    weft__interception_resume(self);
    lookup->has_permit = error == 0;
    return error;
}

/* The program's signal handlers must not run on a thread that it knows nothing of. */
static int start_thread(struct lookup *lookup) {
    sigset_t all, saved;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &saved);
    pthread_t thread;
    atomic_store(&lookup->users, 2);
    int error = pthread_create(&thread, NULL, look_up, lookup);
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    if (error)
        atomic_store(&lookup->users, 1);
    else
        pthread_detach(thread);
    return -error;
}

/* If a standard descriptor is closed, what the program writes there must not end a lookup. */
static int open_eventfd(void) {
    int fd = eventfd(0, EFD_CLOEXEC);
    if (fd < 0 || fd > STDERR_FILENO) return fd;
    int moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    WEFT__NEXT(close)(fd);
    return moved;
}

/* 0 once the thread has answered, or a negative errno. */
static int run(struct weft__interception *self, struct lookup *lookup, const char *name,
               const char *service) {
    lookup->name = strdup(name);
    lookup->service = service ? strdup(service) : NULL;
    if (!lookup->name || (service && !lookup->service)) return -ENOMEM;
    int error = take_permit(self, lookup);
    if (error) return error;
    lookup->done = open_eventfd();
    error = lookup->done < 0 ? -errno : start_thread(lookup);
    if (error) return error;
    int ready =
        weft__interception_poll(self, &(struct pollfd){lookup->done, POLLIN}, 1, WEFT_FOREVER);
    return ready < 0 ? ready : 0;
}

WEFT__HOOK(int, getaddrinfo, const char *name, const char *service, const struct addrinfo *hints,
           struct addrinfo **found) {
    struct weft__interception *self = weft__intercepting();
    if (!self || !name || (hints && hints->ai_flags & AI_NUMERICHOST))
        return WEFT__NEXT(getaddrinfo)(name, service, hints, found);

    /* No hints mean these flags, as the manual says. */
    struct addrinfo asked =
        hints ? *hints : (struct addrinfo){.ai_flags = AI_V4MAPPED | AI_ADDRCONFIG};
    struct addrinfo numeric = asked;
    numeric.ai_flags |= AI_NUMERICHOST;
    int status = WEFT__NEXT(getaddrinfo)(name, service, &numeric, found);
    if (status == 0)
        for (struct addrinfo *entry = *found; entry; entry = entry->ai_next)
            entry->ai_flags &= ~AI_NUMERICHOST;
    if (status != EAI_NONAME) return status;

    struct lookup *lookup = malloc(sizeof *lookup);
    if (!lookup) return EAI_MEMORY;
    *lookup = (struct lookup){.users = 1, .done = -1, .hints = asked};
    int error = -run(self, lookup, name, service);
    status = error ? EAI_SYSTEM : atomic_load(&lookup->status);
    if (!error) error = lookup->error;
    if (status == 0) {
        *found = lookup->found;
        lookup->found = NULL;
    }
    release(lookup);
    if (status == EAI_SYSTEM) errno = error;
    return status;
}
