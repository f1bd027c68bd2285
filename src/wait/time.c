#include <weft/time.h>

#include "base/clock.h"
#include "sched/scheduler.h"
#include "wait/scope.h"
#include "wait/wait.h"

/* In a weft_scope, beside the shield: tells one that was set from one that was not. */
#define SCOPE_MARK INT64_C(0x7765667473630000)

WEFT__INLINE int64_t read_clock(struct weft__worker *worker) {
    if (!worker) return weft__clock();
    if (!worker->runtime->config.virtual_time) worker->now = weft__clock();
    return worker->now;
}

int64_t weft_now(void) {
    return read_clock(weft__this_worker());
}

static bool try_sleep(struct weft__op *op) {
    op->result = 0;
    return true;
}

static int64_t due_after(struct weft__op *op) {
    return weft__time_add(weft_now(), op->number);
}

/* Reads the clock, so that a time that has passed is seen to have. */
static int64_t due_at(struct weft__op *op) {
    (void)weft_now();
    return op->number;
}

static const struct weft__op_type sleep_op = {"weft_sleep", try_sleep, NULL, NULL, due_after};
static const struct weft__op_type until_op = {"weft_sleep_until", try_sleep, NULL, NULL, due_at};

weft_op weft_op_sleep(int64_t duration) {
    return weft__op_new(&sleep_op, NULL, weft__number_as_data(duration));
}

weft_op weft_op_sleep_until(int64_t time) {
    return weft__op_new(&until_op, NULL, weft__number_as_data(time));
}

int weft_sleep(int64_t duration) {
    weft__task_worker(__func__);
    return duration > 0 ? weft__wait(&sleep_op, NULL, weft__number_as_data(duration))
                        : weft_yield();
}

int weft_sleep_until(int64_t time) {
    weft__task_worker(__func__);
    return weft__wait(&until_op, NULL, weft__number_as_data(time));
}

static weft_scope scope_of(const weft_task *task) {
    return (weft_scope){{task->deadline, SCOPE_MARK | task->shield}};
}

WEFT__INLINE weft_scope shorten(int64_t limit, bool from_now) {
    struct weft__worker *worker = weft__this_worker();
    weft_task *task = weft__caller_on(worker);
    weft_scope outer = scope_of(task);
    int64_t now = read_clock(worker);
    if (from_now) limit = weft__time_add(now, limit);
    task->deadline = WEFT__MIN(task->deadline, limit);
    return outer;
}

weft_scope weft_timeout(int64_t duration) {
    return shorten(duration, true);
}

weft_scope weft_deadline(int64_t time) {
    return shorten(time, false);
}

int64_t weft_time_left(void) {
    int64_t deadline = weft__caller()->deadline;
    if (deadline == WEFT_FOREVER) return WEFT_FOREVER;
    int64_t now = weft_now();
    return deadline > now ? deadline - now : 0;
}

weft_scope weft_shield(void) {
    weft_task *task = weft__caller();
    weft_scope outer = scope_of(task);
    unsigned level = task->group ? task->group->level + 1U : 1U;
    task->deadline = WEFT_FOREVER;
    task->shield = (uint16_t)WEFT__MAX(level, task->shield);
    return outer;
}

void weft_restore(const weft_scope *outer) {
    if ((outer->private_[1] & ~(int64_t)UINT16_MAX) != SCOPE_MARK)
        weft__misuse(__func__, "the scope was never set; did a goto or a case label jump over it?");
    weft_task *task = weft__caller();
    task->deadline = outer->private_[0];
    task->shield = (uint16_t)outer->private_[1];
}
