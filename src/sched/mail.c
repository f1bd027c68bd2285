#include "sched/mail.h"

#include "base/clock.h"
#include "sched/idle.h"

enum condition { IF_IT_COLLECTS_SOON, IF_IDLE, IF_ON_DUTY, ALWAYS };

static bool holds(enum condition condition, struct weft__worker *worker, enum weft__state state) {
    switch (condition) {
    case IF_IT_COLLECTS_SOON:
        return weft__peek(&worker->remote.collects_soon) && !weft__is_stand_in(worker);
    case IF_IDLE:
        return weft__state_is_idle(state) && !weft__is_stand_in(worker);
    case IF_ON_DUTY:
        return state > WEFT__DORMANT;
    default:
        return true;
    }
}

/* After success the runtime may be gone. */
static bool post(struct weft__worker *worker, struct weft__tasks *tasks, enum condition condition) {
    struct weft__remote *remote = &worker->remote;
    enum weft__state state = weft__remote_lock(worker);
    if (!holds(condition, worker, state)) {
        weft__remote_unlock(worker);
        return false;
    }
    weft__tasks_splice(&remote->mail, tasks);
    weft__poke(&remote->mail_count, remote->mail.count);
    weft__poke(&remote->notified, true);
    if (weft__state_is_idle(state)) {
        weft__poke(&remote->collects_soon, true);
        weft__remote_wake_and_unlock(worker);
    } else if (weft__peek(&remote->collects_soon)) {
        weft__remote_unlock(worker);
    } else {
        weft__remote_unlock_and_offer(worker);
    }
    return true;
}

/* Moves those of `tasks` that have none of the `refused` traits to the end of `taken`. */
static void sift(struct weft__tasks *tasks, unsigned refused, struct weft__tasks *taken) {
    for (size_t left = tasks->count; left; left--) {
        weft_task *task = weft__tasks_pop(tasks);
        weft__tasks_push(weft__traits_of(task) & refused ? tasks : taken, task);
    }
}

/* A burst from outside goes to one worker while that wakes, and is shared from there. */
static bool post_to_idle(weft_runtime *runtime, struct weft__crew *crew,
                         struct weft__tasks *tasks) {
    /* Acquire: pairs with the store below, since the worker may be new. */
    struct weft__worker *last = weft__load(&crew->last_woken, acquire);
    if (last && weft__peek(&last->remote.collects_soon) && post(last, tasks, IF_IT_COLLECTS_SOON))
        return true;
    for (struct weft__worker *idle; (idle = weft__idle_take(runtime, crew, 0));) {
        if (idle != weft__peek(&crew->last_woken)) weft__store(&crew->last_woken, idle, release);
        if (post(idle, tasks, IF_IDLE)) return true;
    }
    return false;
}

/* The better of two keeps the queues far more even than taking turns does. */
static WEFT__NOINLINE struct weft__worker *choose_busy(struct weft__crew *crew) {
    static _Thread_local unsigned cursor;
    unsigned count = weft__crew_count(crew), first = cursor++;
    struct weft__worker *best = crew->members[first % count];
    int64_t now = weft__clock();
    for (unsigned probe = 1; probe < WEFT__MIN(count, WEFT__MOST_PROBES); probe++) {
        struct weft__worker *other = crew->members[(first + probe) % count];
        if (weft__worker_delay(other, now) < weft__worker_delay(best, now)) best = other;
        if (!weft__worker_is_stuck(best)) break;
    }
    return best;
}

static void post_to_crew(weft_runtime *runtime, struct weft__crew *crew,
                         struct weft__tasks *tasks) {
    if (!tasks->count || post_to_idle(runtime, crew, tasks)) return;
    struct weft__worker *worker = choose_busy(crew);
    struct weft__worker *stand_in = weft__load(&runtime->stand_in, acquire); /* see helpers.c */
    if (stand_in && stand_in->crew == crew && weft__worker_is_stuck(worker)) {
        struct weft__tasks brief = {0};
        sift(tasks, weft__peek(&stand_in->refused), &brief);
        if (brief.count && !post(stand_in, &brief, IF_ON_DUTY)) weft__tasks_splice(tasks, &brief);
    }
    if (tasks->count) post(worker, tasks, ALWAYS);
}

void weft__mail_anyone(weft_runtime *runtime, struct weft__tasks *tasks) {
    if (WEFT__LIKELY(!weft__crew_count(&runtime->background))) {
        post_to_crew(runtime, &runtime->foreground, tasks);
        return;
    }
    struct weft__tasks others = {0};
    sift(tasks, WEFT__BACKGROUND, &others);
    post_to_crew(runtime, &runtime->foreground, &others);
    if (tasks->count) post_to_crew(runtime, &runtime->background, tasks);
}

void weft__mail(struct weft__worker *worker, weft_task *task) {
    assert(weft__worker_is_fixed(worker));
    post(worker, &(struct weft__tasks){task, task, 1}, ALWAYS);
}

void weft__mail_pinned(struct weft__worker *worker, weft_task *task) {
    enum weft__state state = weft__remote_lock(worker);
    assert(state != WEFT__DORMANT);
    weft__tasks_push(&worker->remote.pinned_mail, task);
    weft__poke(&worker->remote.notified, true);
    if (weft__state_is_idle(state))
        weft__remote_wake_and_unlock(worker);
    else
        weft__remote_unlock(worker);
}

void weft__mail_collect(struct weft__worker *worker, struct weft__tasks *tasks) {
    struct weft__remote *remote = &worker->remote;
    if (!weft__peek(&remote->notified)) return;
    weft__remote_lock(worker);
    weft__tasks_splice(tasks, &remote->pinned_mail);
    weft__tasks_splice(tasks, &remote->mail);
    weft__poke(&remote->mail_count, 0);
    weft__poke(&remote->notified, false);
    weft__poke(&remote->collects_soon, false);
    weft__remote_unlock(worker);
}

void weft__mail_steal(struct weft__worker *victim, unsigned refused, struct weft__tasks *tasks) {
    struct weft__remote *remote = &victim->remote;
    if (!weft__mail_count(victim)) return;
    weft__remote_lock(victim);
    sift(&remote->mail, refused, tasks);
    weft__poke(&remote->mail_count, remote->mail.count);
    weft__remote_unlock(victim);
}
