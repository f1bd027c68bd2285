/* Under a cgroup's CPU quota a high nice value shields nobody: once the quota is spent, the kernel
 * stops every thread of the process. So the monitor keeps account of the process's time, and
 * background threads wait while it is overdrawn: between turns, and in the middle of a long one.
 * For that, each is paced by a timer of base/cpu_timer.h. */
#ifndef WEFT_SCHED_QUOTA_H
#define WEFT_SCHED_QUOTA_H

#include "sched/scheduler.h"

/* The monitor's. All zero is a valid start. */
struct weft__quota_account {
    int64_t credit; /* processor time that may still be spent at once */
    int64_t time, cpu_time;
    int64_t spent_at; /* when it was last overdrawn */
};

/* Takes in that the process has used `cpu_time` by `now`, under a quota in thousandths of a core.
 * Returns whether background work must wait. */
bool weft__quota_is_spent(struct weft__quota_account *account, unsigned quota, int64_t now,
                          int64_t cpu_time);

/* How many background threads may compute at once. They are slow to stop, so they leave the workers
 * a core's worth of the quota where they can. */
unsigned weft__background_width(weft_runtime *runtime);

/* For a background thread at home: waits while the quota is spent, but not so long as to starve. */
void weft__await_quota(weft_runtime *runtime);
/* For any worker's thread, as it ends. */
void weft__stop_pacing(void);
/* For a handler that may have taken the borrowed signal over. If the signal is the timer's, this
 * deals with it and returns true. */
bool weft__take_pacing_signal(const siginfo_t *info);

/* Whether background threads may be asleep inside their tasks because of the quota. */
bool weft__quota_holds_back(const struct weft__quota_account *account, int64_t now);

#endif
