#include "base/inversion.h"

#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/system.h"

/* In nanoseconds. However many threads wait, workers are asked to pause no more often. */
enum { SHORTEST_INTERVAL = 500000 };

static struct { WEFT__OWN_LINE _Atomic int64_t at; } requests[WEFT__WORKERS_PAUSE + 1];

static WEFT__OWN_LINE _Atomic int awake_count; /* of the nice threads */
static _Atomic uint32_t any_dozes;
static _Thread_local bool is_nice;

static void forget_in_child(void) {
    is_nice = false;
    weft__poke(&awake_count, 0);
}

static void follow_forks(void) {
    pthread_atfork(NULL, NULL, forget_in_child);
}

void weft__become_nice(int nice) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, follow_forks);
    is_nice = true;
    weft__nice_thread_rests(false);
    /* On Linux this is the one thread's. If it is refused, the kernel shares cores equally. */
    (void)setpriority(PRIO_PROCESS, (id_t)gettid(), nice);
}

WEFT__NOINLINE void weft__nice_thread_rests(bool rests) {
    if (is_nice) weft__fetch_add(&awake_count, rests ? -1 : 1);
}

bool weft__nice_thread_dozes(int64_t since, int64_t deadline) {
    weft__swap(&any_dozes, true); /* this sees the request, or its maker sees this */
    if (weft__pause_asked_at(WEFT__NICE_THREADS_PAUSE) > since) return true;
    weft__nice_thread_rests(false); /* it stays awake in the count, which the wait would lower */
    weft__futex_wait(&any_dozes, true, deadline);
    weft__nice_thread_rests(true);
    return false;
}

WEFT__NOINLINE bool weft__ask_for_pause(enum weft__stage stage) {
    if (is_nice || !weft__peek(&awake_count)) return false;
    int64_t now = weft__clock();
    weft__poke(&requests[WEFT__NICE_THREADS_PAUSE].at, now);
    if (stage == WEFT__WORKERS_PAUSE && now - weft__pause_asked_at(stage) >= SHORTEST_INTERVAL)
        weft__poke(&requests[stage].at, now);
    if (weft__swap(&any_dozes, false)) weft__futex_wake(&any_dozes);
    return true;
}

int64_t weft__pause_asked_at(enum weft__stage stage) {
    return weft__peek(&requests[stage].at);
}
