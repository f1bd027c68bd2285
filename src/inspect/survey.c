/* A task can be read only while no worker can resume it, and a worker picks a task only with its
 * deque locked. So the survey holds all deques, but for one batch of tasks at a time. Workers that
 * are inside a task do not notice until they next switch, spawn or wake.
 *
 * A running task changes under the reader. Only what is fixed is read of it, and its stack is
 * sampled once the deques are free again. Other stacks are copied, and unwound then too. */
#include "inspect/survey.h"

#include <stdlib.h>
#include <weft/time.h>

#include "base/clock.h"
#include "base/roots.h"
#include "inspect/memory.h"
#include "sched/class.h"
#include "sched/run.h"
#include "sched/scheduler.h"
#include "task/group.h"
#include "task/spawn.h"
#include "wait/steps.h"

/* For a running task's thread to get a core: each of them, and all together. */
#define PATIENCE WEFT_MS(250)
#define ALL_PATIENCE WEFT_SECONDS(2)

enum {
    BATCH = 256,
    MOST_OPS_READ = 64,
    MOST_WORDS_COPIED = 32 * 1024, /* of one stack */
    BATCH_WORDS = 4 * MOST_WORDS_COPIED
};

struct survey {
    weft_runtime *runtime;
    struct weft__unwinder unwinder;
    weft_task **tasks; /* retained */
    size_t count, room;
    bool short_of_memory;
    int64_t patience;
    struct weft__sighting batch[BATCH];
    uintptr_t copied[BATCH_WORDS]; /* the batch's stacks */
    size_t copied_count;
    size_t turn_count;
    struct weft__turn turns[]; /* of the workers that were in a task as the pause began */
};

static void collect(weft_task *task, void *arg) {
    struct survey *survey = arg;
    if (survey->count == survey->room && !survey->short_of_memory) {
        size_t room = 2 * survey->room + BATCH;
        weft_task **tasks = reallocarray(survey->tasks, room, sizeof *tasks);
        survey->short_of_memory = !tasks;
        if (!tasks) return;
        survey->tasks = tasks;
        survey->room = room;
    }
    if (!survey->short_of_memory) survey->tasks[survey->count++] = weft_task_retain(task);
}

static void pause_workers(struct survey *survey) {
    weft_runtime *runtime = survey->runtime;
    weft__spin_lock(&runtime->roster);
    survey->turn_count = 0;
    for (unsigned i = 0; i < weft__slot_count(runtime); i++) {
        struct weft__worker *worker = runtime->workers[i];
        if (worker == weft__this_worker())
            weft__run_queue_lock(&worker->queue);
        else
            weft__biased_visit(weft__run_queue_lock_of(&worker->queue));
        struct weft__turn turn = {worker, weft__peek(&worker->current), weft__worker_turns(worker)};
        if (turn.task != &worker->home) survey->turns[survey->turn_count++] = turn;
    }
}

static void resume_workers(weft_runtime *runtime) {
    for (unsigned i = 0; i < weft__slot_count(runtime); i++) {
        struct weft__worker *worker = runtime->workers[i];
        if (worker == weft__this_worker())
            weft__run_queue_unlock(&worker->queue);
        else
            weft__biased_depart(weft__run_queue_lock_of(&worker->queue));
    }
    weft__spin_unlock(&runtime->roster);
}

static void read_ops(struct weft__sighting *sighting, enum weft__place place) {
    size_t count;
    struct weft__op *ops = weft__parked_ops(sighting->task, place, &count);
    const char **calls = sighting->likeness.calls;
    if (count == 1) sighting->object = ops->object;
    for (size_t i = 0; i < WEFT__MIN(count, MOST_OPS_READ); i++) {
        const struct weft__op *op = weft__op_at(ops, i);
        if (op->type->due) sighting->wake_at = WEFT__MIN(sighting->wake_at, op->due);
        size_t at = 0;
        while (at < WEFT__MOST_CALLS && calls[at] && calls[at] != op->type->call) at++;
        if (at < WEFT__MOST_CALLS) calls[at] = op->type->call;
    }
}

static void read_stackless(struct weft__sighting *sighting, weft_task *task, bool waits) {
    struct weft__op *op = &task->op;
    sighting->likeness.stackless = true;
    if (op->scoped) {
        sighting->deadline = task->extras->deadline;
        sighting->likeness.shielded = task->extras->shield;
    }
    if (waits) read_ops(sighting, WEFT__STACKLESS);
}

/* A library may have moved the task to a stack of its own, whose bounds are unknown. */
static bool is_on_own_stack(const weft_task *task) {
    uintptr_t sp = (uintptr_t)task->sp;
    return sp >= (uintptr_t)task->stack->base && sp <= (uintptr_t)task->stack->top;
}

static struct weft__stack_view copy_stack(struct survey *survey, const weft_task *task) {
    const uintptr_t *from = task->sp;
    uintptr_t *to = survey->copied + survey->copied_count;
    size_t used = (size_t)(task->stack->top - (char *)task->sp) / sizeof *from;
    size_t count = WEFT__MIN(used, MOST_WORDS_COPIED);
    for (size_t i = 0; i < count; i++) to[i] = weft__glance(from + i);
    survey->copied_count += count;
    return (struct weft__stack_view){(char *)to, (uintptr_t)from, count * sizeof *to};
}

static void read_on_stack(struct survey *survey, struct weft__sighting *sighting, weft_task *task,
                          bool waits) {
    sighting->deadline = task->deadline;
    sighting->likeness.shielded = task->shield;
    if (waits) read_ops(sighting, WEFT__ON_STACK);
    if (is_on_own_stack(task)) sighting->stack = copy_stack(survey, task);
}

/* With no task in it, unless `task` is running. */
static struct weft__turn turn_of(const struct survey *survey, const weft_task *task) {
    for (size_t i = 0; i < survey->turn_count; i++)
        if (survey->turns[i].task == task) return survey->turns[i];
    return (struct weft__turn){0};
}

/* During the pause. */
static void read_task(struct survey *survey, struct weft__sighting *sighting) {
    weft_task *task = sighting->task;
    struct weft__likeness *likeness = &sighting->likeness;
    sighting->turn = turn_of(survey, task);
    likeness->function = weft__glance(&task->body);
    enum weft__place place = sighting->turn.task ? WEFT__RUNNING : weft__place_of(task);
    if (place > WEFT__ON_STACK) {
        likeness->state = WEFT__TASK_RUNNING;
        likeness->worker =
            sighting->turn.task ? (uint16_t)sighting->turn.worker->index : UINT16_MAX;
    } else if (place == WEFT__UNSTARTED) {
        likeness->state = WEFT__TASK_UNSTARTED;
    } else {
        bool waits = weft__peek(&task->claim) != WEFT__NOT_WAITING;
        likeness->state = waits ? WEFT__TASK_WAITING : WEFT__TASK_READY;
        if (place == WEFT__STACKLESS)
            read_stackless(sighting, task, waits);
        else
            read_on_stack(survey, sighting, task, waits);
    }
}

/* False if the task has ended. It cannot end under this lock, and so neither can its group, nor the
 * group's owner. */
static bool read_life(struct weft__sighting *sighting) {
    weft_task *task = sighting->task;
    uint32_t life = weft__spin_lock(&task->life);
    sighting->likeness.cancelled = life & WEFT__CANCELLED;
    weft_priority priority = weft__priority_of(task);
    if (priority != WEFT_PRIORITY_NORMAL)
        sighting->likeness.priority = weft__priority_name(priority);
    sighting->likeness.pinned = life & WEFT__PINNED;
    sighting->id = weft__task_id_if_any(task);
    bool alive = !(life & WEFT__DONE);
    struct weft__group *group = alive && life & WEFT__HAS_EXTRAS ? task->extras->parent : NULL;
    if (group) {
        sighting->group = group;
        sighting->owner = group->owner;
        sighting->likeness.owner_function = weft__glance(&group->owner->body);
        const char *name = weft_task_name(group->owner);
        memcpy(sighting->owner_name, name, strnlen(name, sizeof sighting->owner_name - 1));
    }
    weft__spin_unlock_as(&task->life, life);
    return alive;
}

static void sample(struct survey *survey, struct weft__sighting *sighting) {
    int64_t began = weft__clock();
    sighting->likeness.activity =
        (uint8_t)weft__sample(&survey->unwinder, sighting->turn,
                              began + WEFT__MIN(PATIENCE, survey->patience), &sighting->backtrace);
    survey->patience -= weft__clock() - began;
}

/* Reads the first tasks, and returns how many: a whole batch, unless their stacks are deep. */
static size_t read_batch(struct survey *survey, weft_task **tasks, size_t most) {
    for (size_t i = 0; i < most; i++)
        survey->batch[i] = (struct weft__sighting){
            .task = tasks[i], .deadline = WEFT_FOREVER, .wake_at = WEFT_FOREVER};
    survey->copied_count = 0;
    size_t count = 0;
    pause_workers(survey);
    while (count < most && survey->copied_count + MOST_WORDS_COPIED <= BATCH_WORDS)
        read_task(survey, &survey->batch[count++]);
    resume_workers(survey->runtime);
    return count;
}

static int visit_batch(struct survey *survey, size_t count, weft__sighting_visitor *visit,
                       void *arg) {
    int error = 0;
    for (struct weft__sighting *at = survey->batch; !error && at < survey->batch + count; at++) {
        if (!read_life(at)) continue;
        if (at->turn.task) sample(survey, at);
        if (at->stack.size)
            weft__unwind_switched_out(&survey->unwinder, &at->stack, &at->backtrace);
        error = visit(at, arg);
    }
    return error;
}

/* NULL without memory. */
static struct survey *survey_new(weft_runtime *runtime) {
    size_t slots = runtime->slot_capacity;
    struct survey *survey = calloc(1, sizeof *survey + slots * sizeof survey->turns[0]);
    if (!survey) return NULL;
    survey->runtime = runtime;
    survey->patience = ALL_PATIENCE;
    return survey;
}

int weft__survey(weft_runtime *runtime, weft__sighting_visitor *visit, void *arg) {
    struct survey *survey = survey_new(runtime);
    if (!survey) return -ENOMEM;
    weft__each_task(runtime, collect, survey);

    int error = survey->short_of_memory ? -ENOMEM : 0;
    for (size_t done = 0; done < survey->count;) {
        size_t count = WEFT__MIN(survey->count - done, BATCH);
        if (!error) {
            count = read_batch(survey, survey->tasks + done, count);
            error = visit_batch(survey, count, visit, arg);
        }
        for (; count; count--) weft_task_release(survey->tasks[done++]);
    }
    weft__symbols_clear(&survey->unwinder.symbols);
    free(survey->tasks);
    free(survey);
    return error;
}

#if WEFT__ASAN
/* A function keeps the address of its moved frame in its real one, or in a saved register. */
static void root_moved_frames(weft_task *task, void *survey) {
    if (turn_of(survey, task).task || weft__place_of(task) != WEFT__ON_STACK) return;
    if (!is_on_own_stack(task)) return;
    for (void **word = task->sp; word < (void **)(void *)task->stack->top; word++) {
        void *start;
        void *end;
        if (__asan_addr_is_in_fake_stack(task->stack->sanitizer, (void *)weft__glance(word), &start,
                                         &end))
            weft__root_add(start, (size_t)((char *)end - (char *)start));
    }
}

void weft__root_moved_frames(weft_runtime *runtime) {
    struct survey *survey = survey_new(runtime);
    if (!survey) return;
    pause_workers(survey);
    weft__each_task(runtime, root_moved_frames, survey);
    resume_workers(runtime);
    free(survey);
}
#endif

int64_t weft__survey_clock(weft_runtime *runtime) {
    if (!runtime->config.virtual_time) return weft__clock();
    return (int64_t)weft__glance(&runtime->workers[0]->now);
}
