#include "sched/quota.h"

#include "base/clock.h"
#include "base/cores.h"
#include "base/system.h"

/* The kernel's usual period. Nine tenths of the quota and a twentieth saved up stay within it. */
#define PERIOD WEFT_MS(100)

bool weft__quota_is_spent(struct weft__quota_account *account, unsigned quota, int64_t now,
                          int64_t cpu_time) {
    int64_t per_period = PERIOD / WEFT__CORE * quota;
    int64_t elapsed = WEFT__MIN(now - account->time, PERIOD);
    int64_t used = account->time ? cpu_time - account->cpu_time : 0;
    int64_t credit = account->credit + elapsed * quota / WEFT__CORE * 9 / 10 - used;
    account->credit = WEFT__MAX(WEFT__MIN(credit, per_period / 20), -per_period);
    account->time = now;
    account->cpu_time = cpu_time;
    return account->credit < 0;
}

unsigned weft__background_width(weft_runtime *runtime) {
    unsigned quota = weft__peek(&runtime->quota);
    if (!quota) return runtime->worker_count;
    return WEFT__MIN(WEFT__MAX(quota / WEFT__CORE, 2U) - 1, runtime->worker_count);
}

void weft__await_quota(weft_runtime *runtime) {
    if (WEFT__LIKELY(!weft__peek(&runtime->quota_is_spent))) return;
    int64_t end = weft__clock() + PERIOD;
    while (weft__peek(&runtime->quota_is_spent) && weft__clock() < end)
        weft__futex_wait(&runtime->quota_is_spent, true, end);
}
