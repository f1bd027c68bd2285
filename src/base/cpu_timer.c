#include "base/cpu_timer.h"

#include "base/compiler.h"

static const struct sigaction unhandled = {.sa_handler = SIG_DFL};

static struct sigaction handled_by(weft__signal_handler *handler) {
    return (struct sigaction){.sa_sigaction = handler,
                              .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART};
}

/* Unless the signal's handler is other than `expected`. The program may set its own at any time. */
static bool replace_handler(int number, struct sigaction expected, struct sigaction next) {
    struct sigaction found;
    if (sigaction(number, NULL, &found) != 0 || found.sa_handler != expected.sa_handler ||
        sigaction(number, &next, &found) != 0)
        return false;
    if (found.sa_handler == expected.sa_handler) return true;
    sigaction(number, &found, NULL);
    return false;
}

int weft__signal_borrow(weft__signal_handler *handler, const sigset_t *blocked) {
    static const int candidates[] = {SIGURG, SIGWINCH};
    struct sigaction own = handled_by(handler);
    /* Whoever took the signal over during an earlier loan may have put this handler back since. */
    for (size_t i = 0; i < WEFT__COUNT_OF(candidates); i++)
        if (!sigismember(blocked, candidates[i]) &&
            (replace_handler(candidates[i], unhandled, own) ||
             replace_handler(candidates[i], own, own)))
            return candidates[i];
    return 0;
}

void weft__signal_give_back(int number, weft__signal_handler *handler) {
    replace_handler(number, handled_by(handler), unhandled);
}

/* What pthread_getcpuclockid gives, but safe for a thread that may have ended. */
static clockid_t cpu_clock_of(pid_t thread) {
    enum { RUN_TIME_OF_THREAD = 6 };
    return ~thread * 8 + RUN_TIME_OF_THREAD;
}

bool weft__cpu_timer_new(timer_t *timer, pid_t thread, int number, void *value) {
    struct sigevent event = {
        .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = number, .sigev_value.sival_ptr = value};
    event._sigev_un._tid = thread;
    return timer_create(cpu_clock_of(thread), &event, timer) == 0;
}
