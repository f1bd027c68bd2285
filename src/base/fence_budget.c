#include "base/fence_budget.h"

#include "base/atomic.h"

/* When all fences so far will have been paid for. Only a fence writes it. */
static WEFT__OWN_LINE _Atomic int64_t paid_at;

void weft__fence_budget_charge(int64_t now) {
    int64_t seen = weft__peek(&paid_at);
    while (!weft__cas(&paid_at, &seen, WEFT__MAX(seen, now) + WEFT__FENCE_INTERVAL)) continue;
}

bool weft__fence_budget_is_overdrawn(int64_t now) {
    return weft__peek(&paid_at) - now > (int64_t)WEFT__FENCE_BURST * WEFT__FENCE_INTERVAL;
}
