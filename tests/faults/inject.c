#include "faults/inject.h"

#include <stddef.h>
#include <time.h>

#include "support/rng.h"

enum { A_WHILE_NS = 3 * 1000 * 1000 };

static struct plan *_Atomic the_plan;
static atomic_llong shortage_ends;

void follow_plan(struct plan *plan) {
    the_plan = plan;
}

struct plan *current_plan(void) {
    return the_plan;
}

static long long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static bool is_due(const struct plan *plan, unsigned count) {
    if (plan->pattern == ONE_IN_N)
        return rng_below(&(struct rng){(uint64_t)plan->n << 32 | count}, plan->n) == 0;
    if (plan->pattern == ONCE || count < plan->n) return count == plan->n;
    if (count > plan->n) return now() < shortage_ends;
    shortage_ends = now() + A_WHILE_NS;
    return true;
}

bool strikes(enum fault fault, const char *call) {
    struct plan *plan = the_plan;
    if (!plan || !plan->has_started) return false;
    unsigned count = ++plan->calls[fault];
    if (fault != plan->fault || !plan->n || !is_due(plan, count)) return false;
    atomic_compare_exchange_strong(&plan->first_struck, &(const char *){NULL}, call);
    return true;
}
