/* The model's threads. They are stacks on one real thread, and take turns as the search says. */
#include <stdlib.h>

#include "base/inversion.h"
#include "base/system.h"
#include "context/switch.h"
#include "model/engine/engine.h"

#define START_OF_TIME WEFT_SECONDS(1000)
/* A wait that only a later deadline would end is a hang. So the timers that trim memory and retire
 * threads cannot cover for a lost wake. */
#define HORIZON (START_OF_TIME + WEFT_MS(80))
#define SPIN_NAP WEFT_US(50)

enum {
    STACK_SIZE = 128 * 1024,
    MOST_STEPS = 200000,
    PAUSE_ROUNDS = 6 /* of weft__backoff, in which the thread keeps its core */
};

extern char __start_model_locals[], __stop_model_locals[];

struct thread model_threads[MOST_THREADS], *model_self;
unsigned model_thread_count;
uint32_t model_epoch;
int64_t model_now;

static struct thread searcher; /* the real thread's own stack */
static unsigned steps, spinners;
static char starved; /* what such threads await */

static struct weft__resume thread_entry(void *unused);

static void switch_threads(struct thread *from, struct thread *to) {
    size_t size = (size_t)(__stop_model_locals - __start_model_locals);
    if (size > sizeof to->locals) abort();
    __builtin_memcpy(from->locals, __start_model_locals, size);
    if (to->sp)
        __builtin_memcpy(__start_model_locals, to->locals, size);
    else
        __builtin_memcpy(__start_model_locals, searcher.locals, size);
    from->saved_errno = errno;
    from->disturbed = true;
    model_self = to == &searcher ? NULL : to;
    if (to->sp)
        weft__context_switch(&from->sp, to->sp, NULL);
    else
        weft__context_start(&from->sp, to->top, NULL, thread_entry);
    errno = from->saved_errno;
}

void model_stop(void) {
    switch_threads(model_self, &searcher);
    abort();
}

static void make_ready(struct thread *thread) {
    spinners -= thread->state == SPINNING;
    thread->state = READY;
}

static void resume(struct thread *thread) {
    if (thread->state != READY) model_now = WEFT__MAX(model_now, thread->deadline);
    make_ready(thread);
    if (thread != model_self) switch_threads(model_self, thread);
}

static bool can_run(const struct thread *thread) {
    return thread->state == READY || thread->deadline <= model_now;
}

/* Another may run in place of `usual` if it is ready, or once the clock has moved on. */
static struct thread *choose(struct thread *usual) {
    if (!model_may_deviate()) return usual;
    unsigned options = 0;
    for (unsigned i = 0; i < model_thread_count; i++) {
        const struct thread *thread = &model_threads[i];
        if (thread->state == READY || (thread->state != SPINNING && thread->deadline < HORIZON))
            options |= 1U << i;
    }
    int option = model_deviate(options & ~(1U << usual->id), false);
    return option < 0 ? usual : &model_threads[option];
}

static void pass_turn(void) {
    struct thread *next = NULL;
    for (unsigned i = 1; i <= model_thread_count && !(next && can_run(next)); i++) {
        struct thread *thread = &model_threads[(model_self->id + i) % model_thread_count];
        if (!next || can_run(thread) || thread->deadline < next->deadline) next = thread;
    }
    if (!can_run(next) && next->deadline >= HORIZON) model_fail("a hang: every thread waits");
    resume(choose(next));
}

/* A nice thread gets no core again until somebody asks for that. */
static void preempt_for(struct thread *next) {
    if (next != model_self && model_self->is_nice) {
        model_trace("starves");
        model_self->state = COMPUTING;
        model_self->awaited = &starved;
        model_self->deadline = WEFT_FOREVER;
    }
    resume(next);
}

void model_step(void) {
    struct thread *self = model_self;
    if (++steps > MOST_STEPS) model_fail("a livelock: the run does not end");
    self->steps++;
    if (self->repeats)
        self->repeats--;
    else
        preempt_for(choose(self));
    self->point = model_point;
}

void weft__become_nice(int nice) {
    (void)nice;
    model_self->is_nice = true;
}

bool weft__ask_for_pause(enum weft__stage stage) {
    (void)stage;
    if (!model_self->is_nice) model_wake(&starved);
    return true;
}

bool model_wait(enum thread_state state, const void *awaited, int64_t deadline) {
    model_trace("%s", state == SPINNING ? "spins" : state == ENDED ? "ends" : "waits");
    model_self->state = state;
    model_self->awaited = awaited;
    model_self->deadline = deadline;
    spinners += state == SPINNING;
    pass_turn();
    return model_now < deadline;
}

void model_wake(const void *awaited) {
    for (struct thread *thread = model_threads; thread < model_threads + model_thread_count;
         thread++) {
        if (thread->state == READY || thread->awaited != awaited) continue;
        /* Its deadline could have come first. */
        if (thread->state != SPINNING && thread->deadline < HORIZON)
            model_want(model_self->point, thread);
        make_ready(thread);
    }
}

void model_stir(void) {
    if (spinners) model_wake(&spinners);
}

/* Another round shows nothing new unless something has changed since the last one began. */
void weft__backoff(unsigned *rounds) {
    struct thread *self = model_self;
    bool is_vain = *rounds && !self->disturbed;
    if (*rounds < PAUSE_ROUNDS) {
        ++*rounds;
    } else if (is_vain) {
        weft__ask_for_pause(WEFT__WORKERS_PAUSE);
        model_wait(SPINNING, &spinners, model_now + SPIN_NAP);
    }
    self->repeats = is_vain && !self->disturbed ? self->steps : 0;
    self->steps = 0;
    self->disturbed = false;
}

static struct weft__resume thread_entry(void *unused) {
    (void)unused;
    struct thread *self = model_self;
    self->body(self->arg);
    model_wake(self);
    model_wait(ENDED, NULL, WEFT_FOREVER);
    abort();
}

struct thread *model_spawn(void *(*body)(void *), void *arg) {
    if (model_thread_count == MOST_THREADS) model_fail("too many threads");
    unsigned id = model_thread_count++;
    struct thread *thread = &model_threads[id];
    *thread = (struct thread){.id = id, .body = body, .arg = arg};
    thread->top = (char *)weft__map(STACK_SIZE, 0) + STACK_SIZE - id * 512;
    if (model_self) {
        thread->knows = model_self->knows;
        model_self->knows.visible.of[model_self->id] =
            ++model_self->knows.before.of[model_self->id];
    } else {
        for (unsigned i = 0; i < MOST_THREADS; i++)
            thread->knows.before.of[i] = thread->knows.visible.of[i] = model_epoch;
    }
    thread->knows.before.of[id] = thread->knows.visible.of[id] = model_epoch + 1;
    return thread;
}

void model_run(void *(*body)(void *)) {
    for (unsigned i = 0; i < model_thread_count; i++)
        model_epoch = WEFT__MAX(model_epoch, model_threads[i].knows.before.of[i]);
    if (model_epoch > UINT32_MAX - 2 * MOST_STEPS) abort();
    model_thread_count = steps = spinners = 0;
    model_now = START_OF_TIME;
    switch_threads(&searcher, model_spawn(body, NULL));
}
