#include "task/spawn.h"

#include <stdlib.h>
#include <string.h>
#include <weft/time.h>

#include "sched/run.h"
#include "sched/wake.h"
#include "task/group.h"
#include "task/join.h"
#include "task/local.h"
#include "wait/wait.h"

static struct weft__worker *worker_of(weft_runtime *runtime) {
    struct weft__worker *worker = weft__this_worker();
    return worker && worker->runtime == runtime ? worker : NULL;
}

static struct weft__extras *extras_new(weft_task *task) {
    weft_runtime *runtime = weft__runtime_of(task);
    struct weft__worker *worker = worker_of(runtime);
    struct weft__extras *extras = worker ? weft__pool_take(&runtime->extras, &worker->extras)
                                         : weft__pool_take_shared(&runtime->extras);
    if (extras) *extras = (struct weft__extras){.arg = task->arg, .task = task};
    return extras;
}

struct weft__extras *weft__task_need_extras(weft_task *task) {
    struct weft__extras *extras = weft__task_extras(task);
    if (extras || !(extras = extras_new(task))) return extras;
    task->extras = extras;
    weft__spin_unlock_as(&task->life, weft__spin_lock(&task->life) | WEFT__HAS_EXTRAS);
    return extras;
}

void weft__task_free(weft_task *task, uint32_t life) {
    weft_runtime *runtime = weft__runtime_of(task);
    struct weft__worker *worker = worker_of(runtime);
    if (WEFT__UNLIKELY(!worker)) {
        weft__scheduler_take_back(task, life);
        return;
    }
    weft__poke(&task->life, 0);
    if (WEFT__UNLIKELY(life & WEFT__HAS_EXTRAS)) {
        free(task->extras->name);
        weft__record_give(&worker->extras, task->extras);
    }
    weft__record_give(&worker->records, task);
}

WEFT__INLINE void init_record(weft_task *task, weft_fn *fn, void *arg) {
    weft__poke(&task->claim, WEFT__NOT_WAITING);
    weft__poke(&task->place, WEFT__UNSTARTED);
    task->brood = 0;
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
    int stack_class = 0;
    while (runtime->config.stack_size << stack_class < options->stack_size) stack_class++;
    return stack_class;
}

/* Until the task has a life, `result` holds the bits that it will start with. */
int weft__task_new(weft_runtime *runtime, const struct weft__spawn *spawn,
                   struct weft__group *parent, weft_task **out) {
    static const weft_task_options defaults;
    const weft_task_options *options = spawn->options ? spawn->options : &defaults;
    if (!spawn->fn) weft__misuse("weft_spawn", "the function is NULL");
    int stack_class = spawn->options ? check_options(runtime, options) : 0;
    if (stack_class < 0) return stack_class;

    struct weft__worker *worker = worker_of(runtime);
    weft_task *task = worker ? weft__pool_take(&runtime->records, &worker->records)
                             : weft__pool_take_shared(&runtime->records);
    if (!task) return -ENOMEM;
    init_record(task, spawn->fn, spawn->arg);
    task->result = 0;
    if (parent || spawn->at_end || spawn->must_run || options->name || options->pinned ||
        stack_class) {
        struct weft__extras *extras = extras_new(task);
        if (extras) {
            task->extras = extras;
            task->result = WEFT__HAS_EXTRAS | (options->pinned ? WEFT__PINNED : 0);
            extras->parent = parent;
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

void weft__task_discard(weft_task *task) {
    weft__task_free(task, (uint32_t)task->result);
}

void weft__task_give_life(weft_task *task, uint32_t life) {
    /* Release: pairs with weft__task_try_retain. */
    weft__store(&task->life, (life | (uint32_t)task->result) + WEFT__ONE_REF, release);
}

WEFT__INLINE void launch_here(struct weft__worker *worker, weft_task *task) {
    weft__tally(&worker->counts.spawned, 1);
    weft__trace(worker, WEFT__TRACE_WAKE, task);
    weft__biased_enter(&worker->deque.lock);
    weft__deque_push_child(&worker->deque, weft__peek(&worker->current), task);
    weft__biased_exit(&worker->deque.lock);
    weft__share_beyond(worker, worker->kept != 0); /* nothing tells how long a new task runs */
}

bool weft__task_launch(weft_task *task, bool may_refuse) {
    weft_runtime *runtime = weft__runtime_of(task);
    struct weft__worker *worker = worker_of(runtime);
    if (!worker) return weft__idle_admit(runtime, task, may_refuse);
    launch_here(worker, task);
    return true;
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
    /* A walk over the records may hold a reference by now. */
    uint32_t life = weft__spin_lock(&task->life) & ~(uint32_t)WEFT__JOINABLE;
    weft__spin_unlock_as(&task->life, (life | WEFT__DONE) - WEFT__ONE_REF);
    weft_task_release(task);
    return -EPIPE;
}

weft_task *weft_spawn(weft_fn *fn, void *arg) {
    struct weft__worker *worker = weft__task_worker(__func__);
    if (!fn) weft__misuse(__func__, "the function is NULL");
    weft_task *task = weft__pool_take(&worker->runtime->records, &worker->records);
    if (WEFT__UNLIKELY(!task)) return NULL;
    init_record(task, fn, arg);
    /* Release: pairs with weft__task_try_retain. */
    weft__store(&task->life, WEFT__JOINABLE | 2 * WEFT__ONE_REF, release);
    launch_here(worker, task);
    return task;
}

static weft_task *spawn_into(weft_runtime *runtime, const weft_task_options *options, weft_fn *fn,
                             void *arg) {
    weft_task *task;
    struct weft__spawn spawn = {.fn = fn, .arg = arg, .options = options};
    return weft__spawn(runtime, &spawn, &task) == 0 ? task : NULL;
}

weft_task *weft_spawn_with(const weft_task_options *options, weft_fn *fn, void *arg) {
    return spawn_into(weft__task_worker(__func__)->runtime, options, fn, arg);
}

weft_task *weft_runtime_spawn(weft_runtime *runtime, weft_fn *fn, void *arg) {
    return spawn_into(runtime, NULL, fn, arg);
}

void weft__task_clean_up(weft_task *task, int result, bool ran) {
    struct weft__extras *extras = task->extras;
    if (ran) {
        task->deadline = WEFT_FOREVER;
        task->shield = 0;
        weft__locals_destroy(extras);
    }
    if (extras->at_end) extras->at_end(extras->at_end_arg, result, ran);
    if (ran) weft__locals_destroy(extras);
    if (extras->pinned_to) weft__fetch_sub(&extras->pinned_to->pinned_count, 1);
}

void weft__task_end(struct weft__worker *worker, weft_task *task, int result) {
    struct weft__tasks woken = {0};
    weft__tally(&worker->counts.ended, 1);
    task->result = result;
    uint32_t life = weft__spin_lock(&task->life) | WEFT__DONE;
    if (task->waiters) weft__tell_watchers(task, &woken);

    bool in_group = life & WEFT__HAS_EXTRAS && task->extras->parent;
    if (WEFT__UNLIKELY(in_group || (result < 0 && life & WEFT__DETACHED))) {
        weft__spin_unlock_as(&task->life, life);
        if (in_group)
            weft__group_child_ended(task, life, &woken);
        else
            weft__task_log_failure(task);
        life = weft__spin_lock(&task->life);
    }
    weft__task_drop_reference(task, life);
    weft__wake_all(&woken);
}
