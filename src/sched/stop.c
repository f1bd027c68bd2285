/* Nobody keeps a count of awake workers or of living tasks, since all would write it. Instead,
 * while the runtime is stopping, each worker that lies down looks at all the others. The last of
 * them sees nobody awake, and adds up their counts. The gate's lock keeps spawns from outside away
 * from that. */
#include "sched/stop.h"

#include "sched/idle.h"
#include "sched/mail.h"

bool weft__admit(weft_runtime *runtime, weft_task *task, bool may_refuse) {
    struct weft__gate *gate = &runtime->gate;
    struct weft__tasks tasks = {task, task, 1};
    weft__spin_lock(&gate->lock);
    bool refused =
        may_refuse && (weft__peek(&runtime->exiting) || weft__peek(&runtime->cancelling));
    if (!refused) weft__tally(&gate->admitted, 1);
    /* A task that is counted but not handed over would look like a deadlock. */
    if (!refused && runtime->config.virtual_time) weft__mail_anyone(runtime, &tasks);
    weft__spin_unlock_as(&gate->lock, 0);
    if (!refused && tasks.count) weft__mail_anyone(runtime, &tasks);
    return !refused;
}

uint64_t weft__tasks_alive(weft_runtime *runtime) {
    uint64_t ended = 0;
    /* Acquire: pairs with the end of a task. So each task that is counted as ended is also counted
     * as spawned below, and so are its children. */
    for (unsigned i = 0; i < weft__slot_count(runtime); i++)
        ended += weft__load(&runtime->workers[i]->counts.ended, acquire);
    uint64_t spawned = weft__peek(&runtime->gate.admitted);
    for (unsigned i = 0; i < weft__slot_count(runtime); i++)
        spawned += weft__peek(&runtime->workers[i]->counts.spawned);
    return spawned - ended;
}

bool weft__all_tasks_wait(weft_runtime *runtime) {
    weft__spin_lock(&runtime->gate.lock);
    bool wait = weft__tasks_alive(runtime) && !weft__peek(&runtime->workers[0]->remote.notified);
    weft__spin_unlock_as(&runtime->gate.lock, 0);
    return wait;
}

bool weft__any_worker_is_awake(weft_runtime *runtime) {
    for (unsigned i = 0; i < weft__slot_count(runtime); i++)
        if (weft__load(&runtime->workers[i]->remote.state, seq_cst) >= WEFT__SPINNING) return true;
    return false;
}

/* With the gate locked, which it gives up. */
static void unlock_and_exit(weft_runtime *runtime) {
    bool first = !weft__swap(&runtime->exiting, true);
    weft__spin_unlock_as(&runtime->gate.lock, 0);
    if (!first) return;
    weft__fence(); /* pairs with weft__call_up: a new worker is seen here, or sees `exiting` */
    for (unsigned i = 0; i < weft__slot_count(runtime); i++) {
        enum weft__state state = weft__remote_lock(runtime->workers[i]);
        if (state == WEFT__OFF_DUTY || state == WEFT__AWAKE)
            weft__remote_unlock(runtime->workers[i]);
        else
            weft__remote_wake_and_unlock(runtime->workers[i]);
    }
    runtime->upcalls->exited(runtime);
}

void weft__exit_now(weft_runtime *runtime) {
    weft__spin_lock(&runtime->gate.lock);
    unlock_and_exit(runtime);
}

void weft__exit_if_done(weft_runtime *runtime) {
    weft__fence();
    if (!weft__load(&runtime->stopping, seq_cst) || weft__any_worker_is_awake(runtime)) return;
    weft__spin_lock(&runtime->gate.lock);
    /* A worker may have woken since the first look, and be in the middle of the last task's end. */
    if (!weft__tasks_alive(runtime) && !weft__any_worker_is_awake(runtime))
        unlock_and_exit(runtime);
    else
        weft__spin_unlock_as(&runtime->gate.lock, 0);
}

void weft__exit_when_done(weft_runtime *runtime) {
    weft__store(&runtime->stopping, true, seq_cst);
    weft__exit_if_done(runtime);
}
