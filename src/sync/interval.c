#include <weft/interval.h>

#include <limits.h>
#include <weft/time.h>

#include "base/clock.h"
#include "wait/wait.h"

struct WEFT__OVERLAY interval {
    int64_t next; /* the time of the first tick that no wait has taken */
    int64_t period;
};

_Static_assert(sizeof(struct interval) <= sizeof(weft_interval), "it fits its public type");

/* A bad period is due at once, so that the try can report it. */
static int64_t tick_due(struct weft__op *op) {
    const struct interval *interval = op->object;
    return interval->period > 0 ? interval->next : 0;
}

static bool tick_try(struct weft__op *op) {
    struct interval *interval = op->object;
    if (interval->period <= 0) {
        op->result = -EINVAL;
        return true;
    }
    int64_t now = weft_now();
    if (now < interval->next) return false;
    /* Unsigned, because a first tick far in the past would overflow the difference. */
    uint64_t late = (uint64_t)now - (uint64_t)interval->next;
    uint64_t period = (uint64_t)interval->period;
    interval->next = weft__time_add(now, (int64_t)(period - late % period));
    op->result = (int)WEFT__MIN(late / period + 1, INT_MAX);
    return true;
}

static const struct weft__op_type tick_op = {
    .call = "weft_interval_wait", .try_now = tick_try, .due = tick_due};

void weft_interval_init(weft_interval *interval, int64_t period) {
    weft_interval_init_at(interval, weft__time_add(weft_now(), period), period);
}

void weft_interval_init_at(weft_interval *interval, int64_t first, int64_t period) {
    *(struct interval *)interval = (struct interval){.next = first, .period = period};
}

int weft_interval_wait(weft_interval *interval) {
    weft__task_worker(tick_op.call);
    return weft__wait(&tick_op, interval, NULL);
}

weft_op weft_op_tick(weft_interval *interval) {
    return weft__op_new(&tick_op, interval, NULL);
}
