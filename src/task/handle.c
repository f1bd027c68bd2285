/* What the holder of a handle can do. */
#include "sched/task.h"

#include "task/join.h"
#include "task/spawn.h"
#include "wait/wait.h"

static uint32_t life_of(const weft_task *task) {
    return weft__spin_read(&task->life);
}

static void check_held(uint32_t life, const char *call) {
    if (life < WEFT__ONE_REF) weft__misuse(call, "the handle was given up already");
}

static void check_joinable(uint32_t life, const char *call) {
    if (WEFT__UNLIKELY(!(life & WEFT__JOINABLE)))
        weft__misuse(call, "the task was joined or detached already, or belongs to a group");
}

static void add_reference(weft_task *task, uint32_t life) {
    if (life > UINT32_MAX - WEFT__ONE_REF)
        weft__misuse("weft_task_retain", "a task has more than eight million references");
    weft__spin_unlock_as(&task->life, life + WEFT__ONE_REF);
}

bool weft__task_try_retain(weft_task *task) {
    /* The record is never locked unless it is alive: freeing and reusing it are plain stores. */
    for (uint32_t life = life_of(task); life >= WEFT__ONE_REF && !(life & WEFT__DONE);
         life = life_of(task))
        if (weft__spin_change(&task->life, &life, life + WEFT__ONE_REF)) return true;
    return false;
}

weft_task *weft_task_retain(weft_task *task) {
    if (!task) return NULL;
    uint32_t life = weft__spin_lock(&task->life);
    check_held(life, __func__);
    add_reference(task, life);
    return task;
}

void weft_task_release(weft_task *task) {
    if (!task) return;
    uint32_t life = weft__spin_lock(&task->life);
    uint32_t others = !(life & WEFT__DONE) + (life & WEFT__JOINABLE ? 1U : 0U);
    if (life / WEFT__ONE_REF <= others) weft__misuse(__func__, "the handle was not retained");
    weft__task_drop_reference(task, life);
}

void weft__task_interrupt(weft_task *task, uint32_t bits, unsigned level,
                          struct weft__tasks *woken) {
    uint32_t life;
    do {
        life = life_of(task);
        if (life & WEFT__DONE) return;
        check_held(life, "weft_cancel");
    } while (!weft__spin_change(&task->life, &life, life | bits));

    uint16_t claim = weft__load(&task->claim, seq_cst);
    if (claim != WEFT__NOT_WAITING && claim <= WEFT__WAITING + level &&
        weft__cas(&task->claim, &claim, WEFT__NOT_WAITING)) {
        weft__expect_short_turn(task);
        weft__tasks_push(woken, task);
    }
}

void weft_cancel(weft_task *task) {
    if (!task) return;
    struct weft__tasks woken = {0};
    weft__task_interrupt(task, WEFT__CANCELLED, 0, &woken);
    weft__wake_all(&woken);
}

void weft__cancel_unless_in_group(weft_task *task, void *unused) {
    (void)unused;
    struct weft__extras *extras = weft__task_extras(task);
    if (!extras || !extras->parent) weft_cancel(task);
}

void weft__task_check_joinable(weft_task *task, const char *call) {
    check_joinable(life_of(task), call);
    if (task == weft__caller()) weft__misuse(call, "a task cannot wait for its own end");
}

WEFT__INLINE int collect(weft_task *task, uint32_t life, const char *call) {
    int result = task->result;
    /* Nobody gains a reference to an ended task but from one that they hold. */
    if (WEFT__UNLIKELY(life >= 2 * WEFT__ONE_REF)) life = weft__spin_lock(&task->life);
    check_joinable(life, call);
    weft__task_drop_reference(task, life & ~(uint32_t)WEFT__JOINABLE);
    return result;
}

int weft__task_collect(weft_task *task, const char *call) {
    return collect(task, life_of(task), call);
}

static WEFT__NOINLINE int join_unfinished(weft_task *task) {
    weft__task_check_joinable(task, "weft_join");
    int reason = weft__await_end(task, false);
    bool caused = reason && !weft_task_cancelled(task);
    if (reason) {
        weft_cancel(task);
        weft__await_end(task, true);
        caused = caused && weft_task_cancelled(task);
    }
    int result = weft__task_collect(task, "weft_join");
    return caused && result == -ECANCELED ? reason : result;
}

int weft_join(weft_task *task) {
    if (WEFT__UNLIKELY(!task)) return -ENOMEM;
    uint32_t life = life_of(task);
    if (!(life & WEFT__DONE)) {
        check_joinable(life, __func__);
        weft__join_directly();
        life = life_of(task);
        if (!(life & WEFT__DONE)) return join_unfinished(task);
    }
    return collect(task, life, __func__);
}

void weft_detach(weft_task *task) {
    if (!task) return;
    uint32_t life = weft__spin_lock(&task->life);
    check_joinable(life, __func__);
    if (life & WEFT__DONE && task->result < 0) {
        weft__spin_unlock_as(&task->life, life);
        weft__task_log_failure(task);
        life = weft__spin_lock(&task->life);
    }
    weft__task_drop_reference(task, (life & ~(uint32_t)WEFT__JOINABLE) | WEFT__DETACHED);
}

bool weft_task_done(const weft_task *task) {
    return !task || life_of(task) & WEFT__DONE;
}

int weft_task_result(const weft_task *task) {
    if (!task) return -ENOMEM;
    return weft_task_done(task) ? task->result : -EINPROGRESS;
}

bool weft_task_cancelled(const weft_task *task) {
    return task && life_of(task) & WEFT__CANCELLED;
}

struct visit {
    void (*visit)(weft_task *task, void *arg);
    void *arg;
};

static void visit_if_alive(void *record, void *arg) {
    const struct visit *visit = arg;
    if (!weft__task_try_retain(record)) return;
    visit->visit(record, visit->arg);
    weft_task_release(record);
}

void weft__each_task(weft_runtime *runtime, void (*visit)(weft_task *task, void *arg), void *arg) {
    weft__records_walk(&runtime->records, visit_if_alive, &(struct visit){visit, arg});
}
