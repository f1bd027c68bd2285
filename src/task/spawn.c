#include "task/spawn.h"

#include <stdlib.h>
#include <string.h>

#include "sched/class.h"
#include "sched/mail.h"
#include "sched/steal.h"
#include "sched/stop.h"
#include "task/local.h"
#include "task/records.h"
#include "wait/wait.h"

void weft__task_free(weft_task *task, uint32_t life) {
    weft_runtime *runtime = weft__runtime_of(task);
    struct weft__worker *worker = weft__worker_in(runtime);
    if (WEFT__UNLIKELY(!worker)) {
        weft__records_take_back(task, life);
        return;
    }
    weft__poke(&task->life, 0);
    if (WEFT__UNLIKELY(life & WEFT__HAS_EXTRAS)) {
        free(task->extras->name);
        weft__record_give(&worker->extras, task->extras);
    }
    weft__record_give(&worker->records, task);
}

WEFT__INLINE void init_record(weft_task *task, weft_fn *fn, void *arg, unsigned traits) {
    weft__poke(&task->claim, WEFT__NOT_WAITING);
    weft__poke(&task->place, WEFT__UNSTARTED);
    weft__poke(&task->traits, (uint8_t)(traits | WEFT__NEW));
    task->body = (void (*)(void))fn;
    task->arg = arg;
    task->waiters = NULL;
}

/* The class of stack that the options ask for, or -EINVAL. */
static int check_options(const weft_runtime *runtime, const weft_task_options *options) {
    static const weft_task_options zero;
    if (memcmp(options->reserved_, zero.reserved_, sizeof zero.reserved_) != 0)
        return weft__mistake(-EINVAL, "weft_spawn_with", "options.reserved_ is not zero");
    if (options->stack_size > WEFT__LARGEST_STACK)
        return weft__mistake(-EINVAL, "weft_spawn_with", "options.stack_size is over 1 GiB");
    if ((unsigned)options->priority > WEFT_PRIORITY_BACKGROUND)
        return weft__mistake(-EINVAL, "weft_spawn_with", "options.priority is unknown");
    int stack_class = 0;
    while (runtime->config.stack_size << stack_class < options->stack_size) stack_class++;
    return stack_class;
}

static unsigned traits_for(weft_runtime *runtime, const struct weft__spawn *spawn) {
    weft_priority priority = spawn->options ? spawn->options->priority : WEFT_PRIORITY_INHERIT;
    weft_task *parent = weft_self();
    if (priority == WEFT_PRIORITY_INHERIT && parent) priority = weft__priority_of(parent);
    return weft__class_traits(runtime, priority) | (spawn->spread ? WEFT__SPREAD : 0);
}

/* Until the task has a life, `result` holds the bits that it will start with. */
int weft__task_new(weft_runtime *runtime, const struct weft__spawn *spawn,
                   struct weft__group *parent, weft_task **out) {
    static const weft_task_options defaults;
    const weft_task_options *options = spawn->options ? spawn->options : &defaults;
    if (!spawn->fn) weft__misuse("weft_spawn", "the function is NULL");
    int stack_class = spawn->options ? check_options(runtime, options) : 0;
    if (stack_class < 0) return stack_class;

    struct weft__worker *worker = weft__worker_in(runtime);
    weft_task *task = worker ? weft__pool_take(&runtime->records, &worker->records)
                             : weft__pool_take_shared(&runtime->records);
    if (!task) return -ENOMEM;
    init_record(task, spawn->fn, spawn->arg, traits_for(runtime, spawn));
    task->result = 0;
    struct weft__inherited *inherited =
        spawn->is_chore ? NULL : weft__inherited_of(weft__acting_task());
    if (parent || spawn->at_end || spawn->must_run || options->name || options->pinned ||
        stack_class || inherited) {
        struct weft__extras *extras = weft__extras_new(task);
        if (extras) {
            task->extras = extras;
            task->result = WEFT__HAS_EXTRAS | (options->pinned ? WEFT__PINNED : 0);
            extras->parent = parent;
            extras->inherited = weft__inherited_retain(inherited);
            extras->at_end = spawn->at_end;
            extras->at_end_arg = spawn->at_end_arg;
            extras->must_run = spawn->must_run;
            extras->stack_class = (uint8_t)stack_class;
        }
        if (!extras || (options->name && !(extras->name = strdup(options->name)))) {
            weft__task_discard(task);
            return -ENOMEM;
        }
    }
    *out = task;
    return 0;
}

/* For a new record that will not run. */
static void disinherit(weft_task *task) {
    if (task->result & WEFT__HAS_EXTRAS) weft__inherited_release(task->extras->inherited);
}

void weft__task_discard(weft_task *task) {
    disinherit(task);
    weft__task_free(task, (uint32_t)task->result);
}

void weft__task_give_life(weft_task *task, uint32_t life) {
    /* Release: pairs with weft__task_try_retain. */
    weft__store(&task->life, (life | (uint32_t)task->result) + WEFT__ONE_REF, release);
}

/* `parent` is as for weft__run_queue_push_new. */
WEFT__INLINE void launch_here(struct weft__worker *worker, struct weft__lineage *parent,
                              weft_task *task) {
    weft__tally(&worker->counts.spawned, 1);
    weft__trace(worker, WEFT__TRACE_WAKE, task);
    weft__run_queue_lock(&worker->queue);
    weft__run_queue_push_new(&worker->queue, parent, task);
    weft__run_queue_unlock(&worker->queue);
    weft__share(worker);
}

static void launch_from(struct weft__worker *worker, struct weft__lineage *parent,
                        weft_task *task) {
    unsigned traits = weft__traits_of(task);
    bool spreads = traits & WEFT__SPREAD && !(traits & WEFT__BACKGROUND);
    weft__change_traits(task, WEFT__SPREAD, 0);
    struct weft__worker *target = spreads ? weft__next_in_turn(worker) : worker;
    if (target != worker && !weft__worker_is_stuck(target)) {
        weft__tally(&worker->counts.spawned, 1);
        weft__mail(target, task);
    } else if (traits & weft__peek(&worker->refused)) {
        weft__tally(&worker->counts.spawned, 1);
        weft__mail_anyone(worker->runtime, &(struct weft__tasks){task, task, 1});
    } else {
        launch_here(worker, parent, task);
    }
}

bool weft__task_launch(weft_task *task, bool may_refuse) {
    weft_runtime *runtime = weft__runtime_of(task);
    struct weft__worker *worker = weft__worker_in(runtime);
    if (!worker) return weft__admit(runtime, task, may_refuse);
    /* A lineage is good for one class, so a child of another class must not disturb it. */
    weft_task *parent = weft__worker_task(worker);
    bool is_alike = parent && weft__traits_of(parent) & weft__traits_of(task) & WEFT__ANY_CLASS;
    launch_from(worker, is_alike ? &worker->running.lineage : NULL, task);
    return true;
}

void weft__task_launch_in_order(weft_task *task) {
    weft_runtime *runtime = weft__runtime_of(task);
    struct weft__worker *worker = weft__worker_in(runtime);
    if (worker)
        launch_from(worker, NULL, task);
    else
        weft__admit(runtime, task, false);
}

int weft__spawn(weft_runtime *runtime, const struct weft__spawn *spawn, weft_task **out) {
    weft_task *task;
    int error = weft__task_new(runtime, spawn, NULL, &task);
    if (error) return error;
    weft__task_give_life(task, WEFT__JOINABLE | WEFT__ONE_REF);
    if (weft__task_launch(task, true)) {
        *out = task;
        return 0;
    }
    disinherit(task);
    /* A walk over the records may hold a reference by now. */
    uint32_t life = weft__spin_lock(&task->life) & ~(uint32_t)WEFT__JOINABLE;
    weft__spin_unlock_as(&task->life, (life | WEFT__DONE) - WEFT__ONE_REF);
    weft_task_release(task);
    return -EPIPE;
}

static weft_task *spawn_into(weft_runtime *runtime, const weft_task_options *options, weft_fn *fn,
                             void *arg) {
    weft_task *task;
    struct weft__spawn spawn = {.fn = fn, .arg = arg, .options = options};
    return weft__spawn(runtime, &spawn, &task) == 0 ? task : NULL;
}

weft_task *weft_spawn(weft_fn *fn, void *arg) {
    struct weft__worker *worker = weft__task_worker(__func__);
    if (!fn) weft__misuse(__func__, "the function is NULL");
    weft_task *parent = weft__peek(&worker->current);
    unsigned traits = weft__traits_of(parent);
    traits = (traits & (WEFT__ANY_CLASS | WEFT__RAISED)) | WEFT__NEW;
    if (WEFT__UNLIKELY(traits & (WEFT__RAISED | weft__peek(&worker->refused)) ||
                       weft__inherited_of(parent)))
        return spawn_into(worker->runtime, NULL, fn, arg);
    weft_task *task = weft__pool_take(&worker->runtime->records, &worker->records);
    if (WEFT__UNLIKELY(!task)) return NULL;
    init_record(task, fn, arg, traits);
    /* Release: pairs with weft__task_try_retain. */
    weft__store(&task->life, WEFT__JOINABLE | 2 * WEFT__ONE_REF, release);
    launch_here(worker, &worker->running.lineage, task);
    return task;
}

weft_task *weft_spawn_with(const weft_task_options *options, weft_fn *fn, void *arg) {
    return spawn_into(weft__task_worker(__func__)->runtime, options, fn, arg);
}

weft_task *weft_runtime_spawn(weft_runtime *runtime, weft_fn *fn, void *arg) {
    return spawn_into(runtime, NULL, fn, arg);
}
