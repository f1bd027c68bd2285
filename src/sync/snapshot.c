/* Views are counted by core. A read locks its core's shard, and counts itself there as opened. A
 * release, on whatever core, takes one from the edition's balance for the core of the read. So each
 * balance is zero or less while its edition is current.
 *
 * A set locks every shard, so that all cores change edition at one moment, and moves each shard's
 * count into the old edition's balance. From then on a balance is the number of views that are
 * left, and whoever brings the last balance to zero drops the value. */
#include <weft/snapshot.h>

#include <sched.h>
#include <stdlib.h>
#include <sys/sysinfo.h>
#include <weft/time.h>

#include "wait/wait.h"

struct WEFT__OWN_LINE balance {
    _Atomic int64_t views;
    struct edition *edition;
};

/* One value, from its set to its drop. */
struct edition {
    void *value;
    uint64_t version;
    void (*drop)(void *value);
    _Atomic unsigned
        references; /* the snapshot's, and each balance's until it is closed and zero */
    struct balance balances[];
};

struct WEFT__OWN_LINE shard {
    weft__spin lock;
    int64_t opened;
};

struct weft_snapshot {
    struct edition *current; /* changes under every lock, so any one of them suffices to read it */
    void (*drop)(void *value);
    unsigned shard_count; /* a power of two */
    WEFT__OWN_LINE weft__spin lock;
    struct weft__link *waiters;
    struct shard shards[];
};

static struct edition *edition_new(const weft_snapshot *snapshot, void *value) {
    unsigned count = snapshot->shard_count;
    struct edition *edition =
        aligned_alloc(WEFT__CACHE_LINE, sizeof *edition + count * sizeof(struct balance));
    if (!edition) return NULL;
    *edition = (struct edition){
        .value = value, .version = 1, .drop = snapshot->drop, .references = count + 1};
    for (unsigned i = 0; i < count; i++)
        edition->balances[i] = (struct balance){.edition = edition};
    return edition;
}

static void release_edition(struct edition *edition, unsigned count) {
    if (weft__fetch_sub(&edition->references, count) != count) return;
    WEFT_SHIELD();
    if (edition->drop && edition->value) edition->drop(edition->value);
    free(edition);
}

/* With the shard locked or out of use. Whether no view of that core is left. */
static bool close_balance(struct balance *balance, struct shard *shard) {
    int64_t opened = shard->opened;
    shard->opened = 0;
    return weft__fetch_add(&balance->views, opened) + opened == 0;
}

weft_snapshot *weft_snapshot_new(void *value, void (*drop)(void *value)) {
    unsigned count = 1;
    for (int cores = get_nprocs_conf(); (int)count < cores;) count *= 2;
    weft_snapshot *snapshot =
        aligned_alloc(WEFT__CACHE_LINE, sizeof *snapshot + count * sizeof(struct shard));
    if (!snapshot) return NULL;
    *snapshot = (weft_snapshot){.drop = drop, .shard_count = count};
    for (unsigned i = 0; i < count; i++) snapshot->shards[i] = (struct shard){0};
    snapshot->current = edition_new(snapshot, value);
    if (snapshot->current) return snapshot;
    free(snapshot);
    return NULL;
}

weft_view weft_snapshot_read(weft_snapshot *snapshot) {
    /* Any shard is correct, so it does no harm if the thread moves or the call fails. */
    unsigned core = (unsigned)sched_getcpu() & (snapshot->shard_count - 1);
    struct shard *shard = &snapshot->shards[core];
    weft__spin_lock(&shard->lock);
    struct edition *edition = snapshot->current;
    shard->opened++;
    weft__spin_unlock_as(&shard->lock, 0);
    return (weft_view){edition->value, edition->version, &edition->balances[core]};
}

void weft_view_release(weft_view *view) {
    struct balance *balance = view->private_;
    *view = (weft_view){0};
    if (balance && weft__fetch_sub(&balance->views, 1) == 1) release_edition(balance->edition, 1);
}

int weft_snapshot_set(weft_snapshot *snapshot, void *value) {
    struct edition *edition = edition_new(snapshot, value);
    if (!edition) return -ENOMEM;
    weft__spin_lock(&snapshot->lock);
    for (unsigned i = 0; i < snapshot->shard_count; i++) weft__spin_lock(&snapshot->shards[i].lock);
    struct edition *old = snapshot->current;
    edition->version = old->version + 1;
    snapshot->current = edition;
    unsigned closed = 0;
    for (unsigned i = 0; i < snapshot->shard_count; i++) {
        closed += close_balance(&old->balances[i], &snapshot->shards[i]);
        weft__spin_unlock_as(&snapshot->shards[i].lock, 0);
    }
    struct weft__tasks woken = {0};
    weft__waiters_finish_all(&snapshot->waiters, 0, &woken);
    weft__spin_unlock_as(&snapshot->lock, 0);
    weft__wake_all(&woken);
    release_edition(old, closed + 1);
    return 0;
}

void weft_snapshot_free(weft_snapshot *snapshot) {
    if (!snapshot) return;
    /* A reader can see a new value before its set has let go of the snapshot. */
    weft__spin_read(&snapshot->lock);
    struct edition *last = snapshot->current;
    unsigned closed = 0;
    for (unsigned i = 0; i < snapshot->shard_count; i++)
        closed += close_balance(&last->balances[i], &snapshot->shards[i]);
    free(snapshot);
    release_edition(last, closed + 1);
}

/* With the lock held. */
static bool has_changed(const weft_snapshot *snapshot, const struct weft__op *op) {
    return snapshot->current->version != (uint64_t)op->number;
}

static bool changed_try(struct weft__op *op) {
    weft_snapshot *snapshot = op->object;
    weft__spin_lock(&snapshot->lock);
    bool changed = has_changed(snapshot, op);
    weft__spin_unlock_as(&snapshot->lock, 0);
    op->result = 0;
    return changed;
}

static bool changed_enlist(struct weft__op *op) {
    weft_snapshot *snapshot = op->object;
    weft__spin_lock(&snapshot->lock);
    bool waits = !has_changed(snapshot, op);
    if (waits) weft__waiters_add(&snapshot->waiters, op);
    weft__spin_unlock_as(&snapshot->lock, 0);
    return waits;
}

static void changed_withdraw(struct weft__op *op) {
    weft_snapshot *snapshot = op->object;
    weft__waiters_withdraw(&snapshot->lock, &snapshot->waiters, op);
}

static const struct weft__op_type changed_op = {.call = "weft_snapshot_wait",
                                                .try_now = changed_try,
                                                .enlist = changed_enlist,
                                                .withdraw = changed_withdraw};

int weft_snapshot_wait(weft_snapshot *snapshot, uint64_t version) {
    return weft__wait(&changed_op, snapshot, weft__number_as_data((int64_t)version));
}

weft_op weft_op_changed(weft_snapshot *snapshot, uint64_t version) {
    return weft__op_new(&changed_op, snapshot, weft__number_as_data((int64_t)version));
}
