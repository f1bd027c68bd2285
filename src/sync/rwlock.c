/* The holders are counted in the bits of a spin lock, so taking and giving up the lock is one
 * atomic step each while nobody has to be woken. Readers and writers wait in one list, which
 * follows sync/wait_line.h. An heir is woken as soon as the first waiter could take the lock, so a
 * row of readers wake each other in turn.
 *
 * While waiters sleep with no heir, newcomers join them, even readers that would fit. The holders
 * then dwindle, and the last one wakes the heir. */
#include <weft/rwlock.h>

#include "sync/holder.h"
#include "sync/wait_line.h"

enum {
    NEEDS_WAKE =
        1 << 1, /* there are waiters and no heir; the first does not fit beside the holders */
    RESERVED = 1 << 2, /* the heir is overdue, and nobody may overtake it */
    WRITER = 1 << 3,
    READER = 1 << 4 /* the rest counts them, up to 268 million */
};

struct WEFT__OVERLAY rwlock {
    weft__spin word;             /* its lock guards `line` */
    _Atomic weft__holder writer; /* only to find mistakes: each writer compares it with itself */
    struct weft__wait_line line; /* each op's `number` is the hold it wants: READER or WRITER */
};

_Static_assert(sizeof(struct rwlock) <= sizeof(weft_rwlock), "it fits its public type");

WEFT__INLINE bool is_held(uint32_t state) {
    return state >= WRITER; /* the writer, or any reader */
}

WEFT__INLINE bool fits(uint32_t state, uint32_t hold) {
    return hold == WRITER ? !is_held(state) : !(state & WRITER);
}

WEFT__INLINE bool admits_newcomer(uint32_t state, uint32_t hold) {
    return fits(state, hold) && !(state & (NEEDS_WAKE | RESERVED));
}

WEFT__INLINE void note_holder(struct rwlock *lock, struct weft__worker *worker, uint32_t hold) {
    if (hold == WRITER) weft__poke(&lock->writer, weft__holder_on(worker));
    weft__count_lock(worker);
}

/* Here and in `release`, the first step guesses that the caller is alone. A wrong guess still
 * brings the word into this core's cache for writing, where a load would cost a second transfer. */
WEFT__INLINE bool enter(struct rwlock *lock, struct weft__worker *worker, uint32_t hold) {
    for (uint32_t state = 0; !weft__cas(&lock->word, &state, state + hold);) {
        if (state & WEFT__LOCKED) state = weft__spin_read(&lock->word);
        if (!admits_newcomer(state, hold)) return false;
    }
    note_holder(lock, worker, hold);
    return true;
}

/* Ends every locked section: wakes an heir if the first waiter fits, and unlocks as `state`. */
static void pass_on_and_unlock(struct rwlock *lock, uint32_t state) {
    struct weft__wait_line *line = &lock->line;
    struct weft__tasks woken = {0};
    while (weft__line_needs_heir(line) && fits(state, (uint32_t)weft__line_first(line)->number)) {
        bool overdue = weft__line_is_overdue_now(line);
        if (weft__line_wake_heir(line, &woken) && overdue) state |= RESERVED;
    }
    state &= ~(uint32_t)NEEDS_WAKE;
    weft__spin_unlock_as(&lock->word, weft__line_needs_heir(line) ? state | NEEDS_WAKE : state);
    weft__wake_all(&woken);
}

static bool enter_as_heir(struct rwlock *lock, struct weft__worker *worker, uint32_t hold) {
    int64_t now = weft__recent_time(worker);
    uint32_t state = weft__spin_lock(&lock->word) & ~(uint32_t)RESERVED;
    bool takes = fits(state, hold);
    weft__line_heir_has_tried(&lock->line, takes, now);
    if (takes) note_holder(lock, worker, hold);
    pass_on_and_unlock(lock, takes ? state + hold : state);
    return takes;
}

static bool is_writer(struct rwlock *lock, struct weft__worker *worker) {
    return weft__peek(&lock->writer) == weft__holder_on(worker);
}

static int refuse_second_lock(const char *call) {
    return weft__mistake(-EDEADLK, call, "it is this lock's writer, and would wait for ever");
}

static bool lock_try(struct weft__op *op) {
    struct weft__worker *worker = weft__this_worker();
    uint32_t hold = (uint32_t)op->number;
    op->result = 0;
    if (weft__op_is_retry(op)) return enter_as_heir(op->object, worker, hold);
    if (enter(op->object, worker, hold)) return true;
    if (is_writer(op->object, worker)) op->result = refuse_second_lock(op->type->call);
    return op->result != 0;
}

static bool lock_enlist(struct weft__op *op) {
    struct rwlock *lock = op->object;
    int64_t now = weft__recent_time(weft__this_worker());
    uint32_t state = weft__spin_lock(&lock->word);
    bool waits = !admits_newcomer(state, (uint32_t)op->number);
    if (waits) weft__line_add(&lock->line, op, now);
    pass_on_and_unlock(lock, state);
    return waits;
}

/* A writer that gives up may have kept out the readers behind it. */
static void lock_withdraw(struct weft__op *op) {
    struct rwlock *lock = op->object;
    if (weft__waiters_leave(&lock->word, &lock->line.waiters, op))
        pass_on_and_unlock(lock, weft__spin_state(&lock->word));
}

static const struct weft__op_type read_op = {.call = "weft_rwlock_read",
                                             .try_now = lock_try,
                                             .enlist = lock_enlist,
                                             .withdraw = lock_withdraw,
                                             .locks = true};
static const struct weft__op_type write_op = {.call = "weft_rwlock_write",
                                              .try_now = lock_try,
                                              .enlist = lock_enlist,
                                              .withdraw = lock_withdraw,
                                              .locks = true};

static WEFT__NOINLINE int lock_contended(struct rwlock *lock, struct weft__worker *worker,
                                         const struct weft__op_type *type, uint32_t hold) {
    if (is_writer(lock, worker)) return refuse_second_lock(type->call);
    return weft__lower_priority_on_failure(
        weft__wait_parked(type, lock, weft__number_as_data(hold)));
}

WEFT__INLINE int lock_as(weft_rwlock *public, const struct weft__op_type *type, uint32_t hold) {
    struct rwlock *lock = (struct rwlock *)public;
    struct weft__worker *worker = weft__raise(weft__this_worker());
    if (!weft__wait_begins_at_once(worker, 1)) {
        bool must_wait = !admits_newcomer(weft__peek(&lock->word), hold);
        int error = weft__lock_begin(&worker, type->call, must_wait);
        if (error) return weft__lower_priority_on_failure(error);
    }
    return WEFT__LIKELY(enter(lock, worker, hold)) ? 0 : lock_contended(lock, worker, type, hold);
}

int weft_rwlock_read(weft_rwlock *lock) {
    return lock_as(lock, &read_op, READER);
}

int weft_rwlock_write(weft_rwlock *lock) {
    return lock_as(lock, &write_op, WRITER);
}

static int try_lock_as(weft_rwlock *lock, uint32_t hold) {
    struct weft__worker *worker = weft__raise(weft__this_worker());
    return weft__lower_priority_on_failure(enter((struct rwlock *)lock, worker, hold) ? 0
                                                                                      : -EAGAIN);
}

int weft_rwlock_try_read(weft_rwlock *lock) {
    return try_lock_as(lock, READER);
}

int weft_rwlock_try_write(weft_rwlock *lock) {
    return try_lock_as(lock, WRITER);
}

/* Whether another thread has the spin lock, or this is the last holder and must wake an heir. */
WEFT__INLINE bool needs_slow_release(uint32_t state, uint32_t hold) {
    return state & WEFT__LOCKED || (state & NEEDS_WAKE && !is_held(state - hold));
}

WEFT__INLINE void release(struct rwlock *lock, uint32_t hold) {
    for (uint32_t state = hold; !needs_slow_release(state, hold);)
        if (weft__cas(&lock->word, &state, state - hold)) return;
    pass_on_and_unlock(lock, weft__spin_lock(&lock->word) - hold);
}

/* Readers are not known by name, but a task that holds no lock at all is none. */
WEFT__INLINE bool may_hold(struct rwlock *lock, struct weft__worker *worker, uint32_t state) {
    if (state & WRITER) return is_writer(lock, worker);
    return is_held(state) && (!worker || *weft__locks_held(worker));
}

int weft_rwlock_unlock(weft_rwlock *public) {
    struct rwlock *lock = (struct rwlock *)public;
    struct weft__worker *worker = weft__this_worker();
    uint32_t state = weft__peek(&lock->word);
    uint32_t hold = state & WRITER ? WRITER : READER;
    if (WEFT__UNLIKELY(!may_hold(lock, worker, state)))
        return weft__mistake(-EPERM, __func__, "it does not hold this lock");
    if (hold == WRITER) weft__poke(&lock->writer, 0);
    weft__count_unlock(worker);
    release(lock, hold);
    weft__lower(worker);
    return 0;
}

weft_op weft_op_read_lock(weft_rwlock *lock) {
    return weft__op_new(&read_op, lock, weft__number_as_data(READER));
}

weft_op weft_op_write_lock(weft_rwlock *lock) {
    return weft__op_new(&write_op, lock, weft__number_as_data(WRITER));
}
