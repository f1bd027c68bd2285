#include "sched/helpers.h"

#include "base/clock.h"
#include "base/cores.h"
#include "base/inversion.h"
#include "base/system.h"
#include "sched/idle.h"
#include "sched/loop.h"

/* NULL without memory. */
static struct weft__worker *add_slot(weft_runtime *runtime, enum weft__role role) {
    weft__spin_lock(&runtime->roster);
    unsigned count = weft__slot_count(runtime);
    struct weft__worker *worker =
        count < runtime->slot_capacity ? weft__worker_new(runtime, count, role) : NULL;
    if (worker) {
        weft__poke(&worker->tracer, weft__peek(&runtime->workers[0]->tracer));
        runtime->workers[count] = worker;
        weft__store(&runtime->slot_count, count + 1, release); /* pairs with weft__slot_count */
    }
    weft__spin_unlock(&runtime->roster);
    return worker;
}

/* Puts a worker of that role on duty, with a new slot if need be. NULL if the host refuses. */
static struct weft__worker *call_up(weft_runtime *runtime, enum weft__role role, unsigned refused,
                                    bool stands_in) {
    struct weft__worker *worker = NULL;
    for (unsigned i = runtime->worker_count; !worker && i < weft__slot_count(runtime); i++)
        if (runtime->workers[i]->role == role && !weft__worker_is_on_duty(runtime->workers[i]))
            worker = runtime->workers[i];
    if (!worker) worker = add_slot(runtime, role);
    if (!worker) return NULL;
    weft__poke(&worker->refused, (uint8_t)refused);
    weft__poke(&worker->monitored.stands_in, stands_in);
    weft__poke(&worker->monitored.dismissed, false);
    return weft__worker_start(worker) == 0 ? worker : NULL;
}

/* Dismisses up to `count` spares, or else stand-ins. It leaves those that are needed or pinned to.
 */
static void dismiss(weft_runtime *runtime, bool stand_ins, unsigned count) {
    for (unsigned i = weft__slot_count(runtime); count && i-- > runtime->worker_count;) {
        struct weft__worker *helper = runtime->workers[i];
        if (helper->role != WEFT__HELPER || !weft__worker_is_on_duty(helper) ||
            weft__is_stand_in(helper) != stand_ins || helper == weft__peek(&runtime->stand_in) ||
            weft__peek(&helper->remote.pinned_count) || (!stand_ins && helper->monitored.asleep))
            continue;
        count--;
        if (weft__peek(&helper->monitored.dismissed)) continue;
        weft__poke(&helper->monitored.dismissed, true);
        weft__idle_notify(helper);
    }
}

/* Returns whether it has called any. */
static bool staff_spares(weft_runtime *runtime, struct weft__staffing *staffing,
                         const struct weft__headcount *workers) {
    unsigned spares = workers->on_duty - runtime->worker_count;
    staffing->surplus_looks = spares > workers->blocked ? staffing->surplus_looks + 1 : 0;
    if (staffing->surplus_looks >= WEFT__HELPER_LOOKS) {
        staffing->surplus_looks = 0;
        dismiss(runtime, false, spares - workers->blocked);
    }
    if (workers->blocked <= spares || workers->idle || !workers->waiting) return false;

    /* Where many have blocked, the waiting tasks are likely to block too. */
    size_t wanted = WEFT__MAX(workers->blocked - spares, workers->blocked / 2);
    wanted = WEFT__MIN(wanted, workers->waiting);
    size_t called = 0;
    while (called < wanted && spares + called < WEFT__MOST_SPARES &&
           call_up(runtime, WEFT__HELPER, WEFT__BACKGROUND, false))
        called++;
    if (called < wanted && !staffing->has_warned) {
        staffing->has_warned = true;
        weft__log(WEFT_LOG_WARNING,
                  "tasks are blocking the workers, and no further spare thread can start (the "
                  "cap is %d); move blocking calls to weft_blocking",
                  WEFT__MOST_SPARES);
    }
    return called;
}

/* The last stand-ins are kept for short tasks that have begun. If all other threads are blocked, a
 * long one may hold what they wait for. */
static unsigned refused_by_stand_in(weft_runtime *runtime, const struct weft__headcount *workers,
                                    unsigned stuck_stand_ins) {
    if (stuck_stand_ins < (WEFT__STAND_INS_PER_WORKER - 1) * runtime->worker_count)
        return WEFT__BACKGROUND | (workers->endless == workers->on_duty ? 0 : WEFT__LONG);
    return WEFT__BACKGROUND | WEFT__NEW | (workers->blocked == workers->on_duty ? 0 : WEFT__LONG);
}

/* One that is only slow to get a core will do. Its successor would be no quicker. */
static bool can_stand_in(struct weft__worker *helper) {
    return weft__is_stand_in(helper) && weft__worker_is_on_duty(helper) &&
           !weft__peek(&helper->monitored.dismissed) &&
           !(weft__worker_is_stuck(helper) && weft__worker_task(helper));
}

/* Pinned tasks keep a stand-in on duty after its time. */
static struct weft__worker *find_stand_in(weft_runtime *runtime) {
    for (unsigned i = runtime->worker_count; i < weft__slot_count(runtime); i++)
        if (can_stand_in(runtime->workers[i])) return runtime->workers[i];
    return NULL;
}

/* A loan outlasts a child that ran long, but must not keep its siblings behind endless turns. */
static void end_old_loans(weft_runtime *runtime) {
    for (unsigned i = runtime->worker_count; i < weft__slot_count(runtime); i++) {
        struct weft__thief *thief = &runtime->workers[i]->thief;
        uint64_t standing = weft__swap(&thief->standing_loan, 0);
        if (standing) weft__cas(&thief->borrowed, &standing, 0);
        if (!weft__worker_is_on_duty(runtime->workers[i])) weft__poke(&thief->borrowed, 0);
    }
}

static void staff_stand_in(weft_runtime *runtime, struct weft__staffing *staffing,
                           const struct weft__census *census, bool all_held) {
    /* It takes a few looks to tell that a new turn is long too, and nobody should wait for that. */
    if (all_held) staffing->needed_until = census->now + WEFT__HELPER_LOOKS * WEFT__MONITOR_TIME;
    bool was_needed_lately = census->now < staffing->needed_until;
    bool is_needed = was_needed_lately && census->workers.stuck == census->workers.on_duty &&
                     census->workers.waiting + census->stand_ins.waiting;
    struct weft__worker *stand_in = weft__peek(&runtime->stand_in);
    if (stand_in && (!can_stand_in(stand_in) || !was_needed_lately)) stand_in = NULL;
    if (!stand_in && is_needed) stand_in = find_stand_in(runtime);

    if (census->workers.endless == census->workers.on_duty) end_old_loans(runtime);
    unsigned others = census->stand_ins.on_duty - (stand_in && census->stand_ins.on_duty);
    unsigned refused = refused_by_stand_in(runtime, &census->workers, others);
    if (stand_in) {
        weft__poke(&stand_in->refused, (uint8_t)refused);
        if (is_needed) weft__idle_notify(stand_in);
    } else if (is_needed && others < WEFT__STAND_INS_PER_WORKER * runtime->worker_count) {
        stand_in = call_up(runtime, WEFT__HELPER, refused, true);
    }
    /* A borrowed child may be waiting for its sibling. Only the first stand-ins go to that, so that
     * one parent cannot have them all. */
    if (stand_in)
        weft__poke(&stand_in->monitored.ignores_loans,
                   census->workers.endless == census->workers.on_duty &&
                       others < runtime->worker_count);
    /* Release: pairs with a sender of mail, since the stand-in may be new. */
    if (stand_in != weft__peek(&runtime->stand_in))
        weft__store(&runtime->stand_in, stand_in, release);
    if (others) dismiss(runtime, true, others);
}

/* Whether a state that began at `*since` has lasted for `duration`. */
static bool has_lasted(bool holds, int64_t *since, int64_t now, int64_t duration) {
    if (!holds || !*since) *since = holds ? now : 0;
    return holds && now - *since >= duration;
}

static void tell_of_hang(struct weft__staffing *staffing, const struct weft__census *census) {
    bool all_blocked = staffing->has_warned && census->workers.waiting &&
                       census->workers.blocked == census->workers.on_duty &&
                       census->stand_ins.blocked == census->stand_ins.on_duty;
    if (!has_lasted(all_blocked, &staffing->all_blocked_since, census->now, WEFT__STALL_TIME) ||
        staffing->has_told_of_hang)
        return;
    staffing->has_told_of_hang = true;
    weft__log(WEFT_LOG_WARNING,
              "all %u threads are blocked inside tasks, so no task can run. If that lasts, a task "
              "is waiting inside a pthread mutex, pthread_once or the initialiser of a C++ static",
              census->workers.on_duty + census->stand_ins.on_duty);
}

/* With `hiring` held. */
static bool add_background_thread(weft_runtime *runtime) {
    struct weft__crew *crew = &runtime->background;
    struct weft__worker *worker =
        call_up(runtime, WEFT__BACKGROUND_THREAD, WEFT__URGENT | WEFT__NORMAL, false);
    if (!worker || weft__load(&runtime->exiting, seq_cst)) return false;
    unsigned count = weft__crew_count(crew);
    crew->members[count] = worker;
    weft__store(&crew->count, count + 1, release); /* pairs with weft__crew_count */
    return true;
}

bool weft__start_background(weft_runtime *runtime) {
    struct weft__crew *crew = &runtime->background;
    if (WEFT__LIKELY(weft__crew_count(crew))) return true;
    pthread_mutex_lock(&runtime->hiring);
    if (!weft__crew_count(crew)) {
        weft__poke(&runtime->quota, weft__binding_quota());
        for (unsigned left = weft__background_width(runtime); left; left--)
            if (!add_background_thread(runtime)) break;
    }
    if (!weft__crew_count(crew) && !runtime->lacks_background && !weft__peek(&runtime->exiting)) {
        runtime->lacks_background = true;
        weft__log(WEFT_LOG_WARNING, "no thread can start for background tasks, so they run as "
                                    "normal ones");
    }
    pthread_mutex_unlock(&runtime->hiring);
    return weft__crew_count(crew) != 0;
}

/* Background tasks that block, or never end, must not stop the rest of their class either. */
static void staff_background(weft_runtime *runtime, struct weft__staffing *staffing,
                             const struct weft__census *census) {
    const struct weft__headcount *threads = &census->background;
    bool all_held = threads->waiting && threads->held == threads->on_duty;
    /* Under a quota another thread means more time, so only turns that may never end call for one.
     */
    bool is_long =
        weft__peek(&runtime->quota)
            ? threads->endless == threads->on_duty
            : has_lasted(all_held, &staffing->background_held_since, census->now, WEFT__STALL_TIME);
    bool has_free_core = threads->on_duty - threads->blocked < weft__background_width(runtime) &&
                         !weft__quota_holds_back(&staffing->quota, census->now);
    if (!all_held || !(is_long || has_free_core) || pthread_mutex_trylock(&runtime->hiring) != 0)
        return;
    if (weft__crew_count(&runtime->background) <
        WEFT__BACKGROUND_THREADS_PER_WORKER * runtime->worker_count)
        add_background_thread(runtime);
    pthread_mutex_unlock(&runtime->hiring);
}

/* A worker that has fallen asleep may be waiting for a lock that a starved thread holds. And with
 * no sign at all, that thread may have claimed a task and not yet woken it. */
static void feed_background(struct weft__staffing *staffing, const struct weft__census *census) {
    const struct weft__headcount *workers = &census->workers;
    bool starves = census->background.starved && workers->idle < workers->on_duty;
    /* What the quota holds back does not lack a core. */
    bool lacks_core = starves && !weft__quota_holds_back(&staffing->quota, census->now);
    bool is_due =
        has_lasted(lacks_core, &staffing->starved_since, census->now, WEFT__LONGEST_STARVATION);
    bool may_wait = workers->newly_asleep || census->stand_ins.newly_asleep;
    if (!is_due && !(starves && may_wait)) return;
    staffing->starved_since = census->now;
    weft__ask_for_pause(WEFT__WORKERS_PAUSE);
}

static void keep_quota(weft_runtime *runtime, struct weft__staffing *staffing, int64_t now) {
    unsigned quota = weft__peek(&runtime->quota);
    if (!quota) return;
    bool is_spent = weft__quota_is_spent(&staffing->quota, quota, now,
                                         weft__clock_of(CLOCK_PROCESS_CPUTIME_ID));
    if (weft__peek(&runtime->quota_is_spent) == is_spent) return;
    weft__poke(&runtime->quota_is_spent, is_spent);
    if (!is_spent) weft__futex_wake(&runtime->quota_is_spent);
}

bool weft__staff(weft_runtime *runtime, struct weft__staffing *staffing,
                 const struct weft__census *census) {
    const struct weft__headcount *workers = &census->workers;
    if (workers->on_duty < runtime->worker_count) return false; /* it is exiting */
    bool has_new_spares = staff_spares(runtime, staffing, workers);
    staff_stand_in(runtime, staffing, census, !has_new_spares && workers->held == workers->on_duty);
    tell_of_hang(staffing, census);
    staff_background(runtime, staffing, census);
    keep_quota(runtime, staffing, census->now);
    feed_background(staffing, census);
    for (unsigned i = runtime->worker_count; i < weft__slot_count(runtime); i++) {
        struct weft__worker *helper = runtime->workers[i];
        if (helper->role == WEFT__HELPER && weft__worker_is_on_duty(helper) &&
            !weft__peek(&helper->remote.pinned_count))
            return true;
    }
    return false;
}
