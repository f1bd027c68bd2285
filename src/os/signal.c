/* Signals, by a handler: a mask would have to be set in every thread of the program.
 *
 * The handler walks the list of open sets without a lock. In each set that names the signal, it
 * sets the signal's bit and, if that was clear, adds a token to the set's eventfd. A waiter takes a
 * token and then a bit, so there is a bit for each token.
 *
 * A close unlinks its set and then waits until no handler is walking, before it frees anything. A
 * handler counts itself before it reads the list, so either it is waited for or it misses the set.
 *
 * A forked child shares the eventfds. Its fork handler gives the dispositions back and forgets the
 * sets. A signal can come before that has run, or in a child made without fork handlers, so the
 * signal handler checks the process ID as well. */
#include <weft/signal.h>

#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "io/source.h"
#include "sched/quota.h"
#include "stream/linger.h"

enum { LAST_SIGNAL = 64 };

/* ThreadSanitizer puts a handler off until the call that the signal interrupted has returned. */
enum { HANDLER_FLAGS = SA_SIGINFO | SA_ONSTACK | (WEFT__TSAN ? 0 : SA_RESTART) };

struct weft_signals {
    struct weft__source source;
    uint64_t named;
    _Atomic uint64_t arrived;
    int last_taken; /* guarded by the source */
    weft_signals *_Atomic next;
};

static struct {
    pthread_mutex_t lock; /* for all changes but those of `walkers` */
    weft_signals *_Atomic first;
    _Atomic unsigned walkers;
    _Atomic pid_t process;
    bool follows_forks;
    unsigned users[LAST_SIGNAL + 1];
    struct sigaction earlier[LAST_SIGNAL + 1];
} sets = {.lock = PTHREAD_MUTEX_INITIALIZER};

static uint64_t bit_of(int number) {
    return UINT64_C(1) << (number - 1);
}

static void deliver(int number) {
    uint64_t bit = bit_of(number);
    weft__fetch_add(&sets.walkers, 1);
    for (weft_signals *set = weft__load(&sets.first, seq_cst); set;
         set = weft__load(&set->next, seq_cst)) {
        if ((set->named & bit) && !(weft__fetch_or(&set->arrived, bit) & bit))
            eventfd_write(set->source.fd, 1);
    }
    weft__fetch_sub(&sets.walkers, 1);
}

static void on_signal(int number, siginfo_t *info, void *context) {
    (void)context;
    if (weft__take_pacing_signal(info)) return;
    int saved = errno;
    if (getpid() == weft__load(&sets.process, seq_cst)) {
        deliver(number);
    } else {
        sigaction(number, &sets.earlier[number], NULL);
        raise(number);
    }
    errno = saved;
}

static bool is_caught(int number) {
    struct sigaction current;
    return sigaction(number, NULL, &current) == 0 && current.sa_sigaction == on_signal;
}

static void give_back(int number) {
    if (is_caught(number)) sigaction(number, &sets.earlier[number], NULL);
}

static void lock_sets(void) {
    pthread_mutex_lock(&sets.lock);
}

static void unlock_sets(void) {
    pthread_mutex_unlock(&sets.lock);
}

static void forget_sets_in_child(void) {
    for (int number = 1; number <= LAST_SIGNAL; number++) {
        if (sets.users[number]) give_back(number);
        sets.users[number] = 0;
    }
    weft__store(&sets.first, NULL, seq_cst);
    weft__store(&sets.walkers, 0, seq_cst);
    unlock_sets();
}

/* A handler that returns from a fault would only run into it again. The C library refuses to show
 * the signals that it keeps for itself. */
static bool can_catch(int number) {
    struct sigaction current;
    return number >= 1 && number <= LAST_SIGNAL && number != SIGKILL && number != SIGSTOP &&
           number != SIGSEGV && number != SIGBUS && number != SIGFPE && number != SIGILL &&
           sigaction(number, NULL, &current) == 0;
}

static int add_locked(weft_signals *set) {
    if (!sets.follows_forks && pthread_atfork(lock_sets, unlock_sets, forget_sets_in_child) != 0)
        return -ENOMEM;
    sets.follows_forks = true;
    weft__store(&sets.process, getpid(), seq_cst);
    weft__store(&set->next, weft__load(&sets.first, seq_cst), seq_cst);
    weft__store(&sets.first, set, seq_cst);

    const struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = HANDLER_FLAGS};
    for (int number = 1; number <= LAST_SIGNAL; number++) {
        if (!(set->named & bit_of(number))) continue;
        sets.users[number]++;
        if (!is_caught(number)) sigaction(number, &action, &sets.earlier[number]);
    }
    return 0;
}

static void remove_locked(weft_signals *set) {
    weft_signals *_Atomic *link = &sets.first;
    for (weft_signals *other; (other = weft__load(link, seq_cst)) != set; link = &other->next)
        if (!other) return; /* it was inherited through a fork */

    for (int number = 1; number <= LAST_SIGNAL; number++)
        if ((set->named & bit_of(number)) && --sets.users[number] == 0) give_back(number);
    weft__store(link, weft__load(&set->next, seq_cst), seq_cst);
    for (unsigned rounds = 0; weft__load(&sets.walkers, seq_cst);) weft__backoff(&rounds);
}

int weft_signals_open(weft_signals **out, const int signals[], size_t count) {
    *out = NULL;
    uint64_t named = 0;
    for (size_t i = 0; i < count; i++) {
        if (!can_catch(signals[i])) return -EINVAL;
        named |= bit_of(signals[i]);
    }
    if (!named) return -EINVAL;

    int fd = WEFT__FD_MAKE(eventfd(0, EFD_SEMAPHORE | EFD_NONBLOCK | EFD_CLOEXEC));
    if (fd < 0) return fd;
    weft_signals *set = calloc(1, sizeof *set);
    int error = -ENOMEM;
    if (set) {
        weft__source_init(&set->source, fd);
        set->named = named;
        lock_sets();
        error = add_locked(set);
        unlock_sets();
    }
    if (error) {
        close(fd);
        free(set);
        return error;
    }
    *out = set;
    return 0;
}

static int take_signal(struct weft__source *source, void *unused) {
    (void)unused;
    weft_signals *set = WEFT__CONTAINER_OF(source, weft_signals, source);
    eventfd_t token;
    if (eventfd_read(source->fd, &token) < 0) return -errno;

    uint64_t arrived = weft__load(&set->arrived, seq_cst);
    uint64_t later = arrived & (UINT64_MAX << (set->last_taken % LAST_SIGNAL));
    set->last_taken = __builtin_ctzll(later ? later : arrived) + 1;
    weft__fetch_and(&set->arrived, ~bit_of(set->last_taken));
    return set->last_taken;
}

static const struct weft__source_op taking =
    WEFT__SOURCE_OP("weft_signals_wait", WEFT__IN, take_signal);

int weft_signals_wait(weft_signals *signals) {
    return weft__source_wait(&taking, &signals->source, NULL);
}

weft_op weft_op_signal(weft_signals *signals) {
    return weft__op_new(&taking.type, &signals->source, NULL);
}

void weft_signals_close(weft_signals *signals) {
    if (!signals) return;
    lock_sets();
    remove_locked(signals);
    unlock_sets();
    int fd = signals->source.fd;
    weft__source_close(&signals->source);
    close(fd);
    free(signals);
}
