/* The threads are stacks on one real thread, and run in the order of their clocks. */
#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "context/switch.h"
#include "model/counting/machine.h"

#define START_OF_TIME WEFT_SECONDS(1000)
#define END_OF_TIME (START_OF_TIME + WEFT_SECONDS(1))

enum {
    STACK_SIZE = 256 * 1024,
    HEAD_START = 200 /* by which a thread may get ahead of the others, which saves switches */
};

extern char __start_model_locals[], __stop_model_locals[];
#define LOCALS_SIZE ((size_t)(__stop_model_locals - __start_model_locals))

struct thread threads[MOST_THREADS], *self;
int64_t next_wake_is_late_by;

static unsigned thread_count;
static int64_t due[MOST_THREADS]; /* when each goes on: for a sleeper, its deadline */
static int64_t turn_ends;
static char first_locals[sizeof self->locals];

static struct weft__resume enter(void *unused) {
    (void)unused;
    self->body(self->arg);
    machine_sleep(self, WEFT_FOREVER);
    abort();
}

static void switch_to(struct thread *next, void **save) {
    memcpy(__start_model_locals, next->locals, LOCALS_SIZE);
    self = next;
    if (next->sp)
        weft__context_switch(save, next->sp, NULL);
    else
        weft__context_start(save, next->top, NULL, enter);
}

static void pass_turn(void) {
    unsigned first = 0;
    int64_t second = END_OF_TIME;
    for (unsigned i = 1; i < thread_count; i++) {
        if (due[i] >= second) continue;
        second = WEFT__MAX(due[i], due[first]);
        if (due[i] < due[first]) first = i;
    }
    if (due[first] >= END_OF_TIME) errx(1, "the run does not end");
    turn_ends = WEFT__MIN(second, END_OF_TIME) + HEAD_START;
    if (first == self->id) return;
    int saved_errno = errno;
    memcpy(self->locals, __start_model_locals, LOCALS_SIZE);
    switch_to(&threads[first], &self->sp);
    errno = saved_errno;
}

void machine_spend(int64_t duration) {
    if (!self->is_client) self->now += duration;
    if (self->now <= turn_ends) return;
    due[self->id] = self->now;
    pass_turn();
}

static void goes_on_at(struct thread *thread, int64_t time) {
    due[thread->id] = time;
    turn_ends = WEFT__MIN(turn_ends, time + HEAD_START);
}

void machine_sleep(const void *awaited, int64_t deadline) {
    self->awaited = awaited;
    self->slept_at = self->now;
    due[self->id] = WEFT__MAX(deadline, self->now);
    pass_turn();
    self->awaited = NULL;
    self->now = WEFT__MAX(due[self->id], self->now);
    self->time_asleep += self->now - self->slept_at;
    self->slept_at = 0;
}

void machine_wake(const void *awaited) {
    for (struct thread *thread = threads; thread < threads + thread_count; thread++) {
        if (thread->awaited != awaited) continue;
        thread->awaited = NULL;
        thread->wakes_before = ++self->wakes_before;
        counts.wakes += counts.are_taken;
        goes_on_at(thread,
                   WEFT__MIN(due[thread->id], self->now + WAKE_DELAY) + next_wake_is_late_by);
        next_wake_is_late_by = 0;
    }
}

struct thread *machine_start(void *(*body)(void *), void *arg) {
    if (thread_count == MOST_THREADS) errx(1, "too many threads");
    struct thread *thread = &threads[thread_count];
    *thread = (struct thread){.id = thread_count++, .body = body, .arg = arg};
    thread->now = self ? self->now + WAKE_DELAY : START_OF_TIME;
    thread->top = (char *)machine_map(STACK_SIZE) + STACK_SIZE;
    memcpy(thread->locals, first_locals, LOCALS_SIZE);
    goes_on_at(thread, thread->now);
    return thread;
}

void machine_run(void *(*body)(void *)) {
    if (LOCALS_SIZE > sizeof first_locals) errx(1, "the thread-local variables do not fit");
    memcpy(first_locals, __start_model_locals, LOCALS_SIZE);
    static void *unused;
    switch_to(machine_start(body, NULL), &unused);
    abort();
}
