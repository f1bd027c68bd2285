#include "sched/quota.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/cores.h"
#include "base/cpu_timer.h"
#include "base/inversion.h"
#include "base/system.h"

/* The kernel's usual period. Nine tenths of the quota and a twentieth saved up stay within it. */
#define PERIOD WEFT_MS(100)
/* How often a paced thread looks at the account. The kernel rounds a timer's period up to its own
 * tick. A doze is long enough for the monitor to see the thread starve. */
#define PACE WEFT_MS(1)
#define DOZE (3 * WEFT__MONITOR_TIME)

/* The paced threads of all runtimes share one signal. */
static struct {
    pthread_mutex_t lock;
    unsigned users;
    int number;
    _Atomic int64_t resumed_at;
} shared = {.lock = PTHREAD_MUTEX_INITIALIZER};

static _Thread_local struct {
    bool is_user, has_timer;
    timer_t timer;
} pacing;

bool weft__quota_is_spent(struct weft__quota_account *account, unsigned quota, int64_t now,
                          int64_t cpu_time) {
    int64_t per_period = PERIOD / WEFT__CORE * quota;
    int64_t elapsed = WEFT__MIN(now - account->time, PERIOD);
    int64_t used = account->time ? cpu_time - account->cpu_time : 0;
    int64_t credit = account->credit + elapsed * quota / WEFT__CORE * 9 / 10 - used;
    account->credit = WEFT__MAX(WEFT__MIN(credit, per_period / 20), -per_period);
    account->time = now;
    account->cpu_time = cpu_time;
    if (account->credit < 0) account->spent_at = now;
    return account->credit < 0;
}

bool weft__quota_holds_back(const struct weft__quota_account *account, int64_t now) {
    return account->spent_at && now - account->spent_at < PERIOD;
}

unsigned weft__background_width(weft_runtime *runtime) {
    unsigned quota = weft__peek(&runtime->quota);
    if (!quota) return runtime->worker_count;
    return WEFT__MIN(WEFT__MAX(quota / WEFT__CORE, 2U) - 1, runtime->worker_count);
}

/* So that the class does not starve, one of its threads goes on in each period regardless. */
static int64_t end_of_patience(weft_runtime *runtime, int64_t now) {
    return now + PERIOD * weft__crew_count(&runtime->background);
}

/* A thread that resumes runs for a tick of the kernel's at least, so they must not all do so. */
static bool may_resume(weft_runtime *runtime, int64_t now) {
    int64_t last = weft__peek(&shared.resumed_at);
    return !weft__peek(&runtime->quota_is_spent) &&
           now - last >= 2 * DOZE / weft__background_width(runtime) &&
           weft__cas(&shared.resumed_at, &last, now);
}

/* The thread may hold anything here, so it goes on as soon as another may be waiting for it. */
static void doze(weft_runtime *runtime) {
    int64_t began = weft__clock();
    int64_t end = end_of_patience(runtime, began);
    for (int64_t now = began; now < end && !may_resume(runtime, now); now = weft__clock())
        if (weft__nice_thread_dozes(began, now + DOZE)) return;
}

bool weft__take_pacing_signal(const siginfo_t *info) {
    struct weft__worker *worker = weft__this_worker();
    if (info->si_code != SI_TIMER || !worker || info->si_value.sival_ptr != worker) return false;
    if (weft__worker_task(worker) && weft__peek(&worker->runtime->quota_is_spent))
        doze(worker->runtime);
    return true;
}

static void on_timer(int number, siginfo_t *info, void *context) {
    (void)number, (void)context;
    weft__take_pacing_signal(info);
}

/* The child has none of the paced threads, and one of those may have held the lock. */
static void forget_in_child(void) {
    if (shared.users && shared.number) weft__signal_give_back(shared.number, on_timer);
    shared.users = 0;
    pthread_mutex_init(&shared.lock, NULL);
}

static void follow_forks(void) {
    pthread_atfork(NULL, NULL, forget_in_child);
}

/* Without a free signal or a timer, the thread waits only between turns. */
static void start_pacing(weft_runtime *runtime) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, follow_forks);
    pthread_mutex_lock(&shared.lock);
    if (!shared.users++) shared.number = weft__signal_borrow(on_timer, &runtime->signal_mask);
    int number = shared.number;
    pthread_mutex_unlock(&shared.lock);
    pacing.is_user = true;
    pacing.has_timer =
        number && weft__cpu_timer_new(&pacing.timer, gettid(), number, weft__this_worker());
    struct itimerspec times = {weft__timespec(PACE), weft__timespec(PACE)};
    if (pacing.has_timer) timer_settime(pacing.timer, 0, &times, NULL);
}

void weft__stop_pacing(void) {
    if (!pacing.is_user) return;
    if (pacing.has_timer) timer_delete(pacing.timer);
    pthread_mutex_lock(&shared.lock);
    if (!--shared.users && shared.number) weft__signal_give_back(shared.number, on_timer);
    pthread_mutex_unlock(&shared.lock);
}

void weft__await_quota(weft_runtime *runtime) {
    if (WEFT__UNLIKELY(weft__peek(&runtime->quota)) && !pacing.is_user) start_pacing(runtime);
    if (WEFT__LIKELY(!weft__peek(&runtime->quota_is_spent))) return;
    int64_t end = end_of_patience(runtime, weft__clock());
    while (weft__peek(&runtime->quota_is_spent) && weft__clock() < end)
        weft__futex_wait(&runtime->quota_is_spent, true, end);
}
