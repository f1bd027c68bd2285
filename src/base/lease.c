#include "base/lease.h"

#include <stdlib.h>

static _Atomic(struct weft__tenant *) all_tenants;

struct weft__tenant *weft__tenant_take(void) {
    struct weft__tenant *first = weft__load(&all_tenants, seq_cst);
    for (struct weft__tenant *tenant = first; tenant; tenant = tenant->next)
        if (!weft__peek(&tenant->taken) && !weft__swap(&tenant->taken, true)) return tenant;

    struct weft__tenant *tenant = aligned_alloc(_Alignof(struct weft__tenant), sizeof *tenant);
    if (!tenant) return NULL;
    do
        *tenant = (struct weft__tenant){
            .id = first ? (uint16_t)(first->id + 1) : 1, .taken = true, .next = first};
    while (!weft__cas(&all_tenants, &first, tenant));
    return tenant;
}

void weft__tenant_give_back(struct weft__tenant *tenant) {
    weft__biased_resign(&tenant->lock);
    tenant->declines = false;
    tenant->entries = 0;
    weft__store(&tenant->taken, false, seq_cst);
}

/* With `word` held, of a lease that has another tenant than the caller. */
static WEFT__NOINLINE bool try_to_evict(struct weft__lease *lease) {
    struct weft__tenant *tenant = weft__peek(&lease->tenant);
    if (!weft__biased_try_visit(&tenant->lock)) return false;
    weft__poke(&lease->tenant, NULL);
    weft__biased_depart(&tenant->lock);
    return true;
}

/* With `word` held, and no tenant. */
static void count_use(struct weft__lease *lease, struct weft__tenant *caller) {
    uint16_t id = caller ? caller->id : 0;
    lease->streak = id == lease->last_id ? (uint8_t)(lease->streak + 1) : 0;
    lease->last_id = id;
    /* No lock of the caller's is needed: nobody can be inside as its tenant but itself. */
    if (lease->streak == WEFT__STREAK_FOR_LEASE && caller && !caller->declines)
        weft__poke(&lease->tenant, caller);
}

bool weft__lease_try_lock_as_stranger(struct weft__lease *lease, struct weft__tenant *caller) {
    if (weft__swap(&lease->word, WEFT__LOCKED)) return false;
    if (WEFT__UNLIKELY(weft__peek(&lease->tenant)) && !try_to_evict(lease)) {
        weft__spin_unlock_as(&lease->word, 0);
        if (caller) weft__biased_answer(&caller->lock); /* the tenant may be evicting it in turn */
        return false;
    }
    lease->held_as_tenant = false;
    count_use(lease, caller);
    return true;
}

WEFT__NOINLINE void weft__lease_lock_as_stranger(struct weft__lease *lease,
                                                 struct weft__tenant *caller) {
    for (unsigned rounds = 0; !weft__lease_try_lock_as_stranger(lease, caller);) {
        do weft__backoff(&rounds);
        while (weft__peek(&lease->word));
    }
}
