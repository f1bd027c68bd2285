/* Stand-ins for what the library asks of the host, apart from memory and I/O. */
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/cores.h"
#include "base/fence_budget.h"
#include "base/spin_wait.h"
#include "base/system.h"
#include "context/crash.h"
#include "inspect/inspect.h"
#include "model/engine/engine.h"
#include "wait/wait.h"

#define CLOCK_READ WEFT_US(1)

/* A thread's processor time stands still. */
int clock_gettime(clockid_t clock, struct timespec *time) {
    *time = weft__timespec(
        clock == CLOCK_MONOTONIC || clock == CLOCK_MONOTONIC_COARSE ? model_now += CLOCK_READ : 1);
    return 0;
}

int weft__thread_start(pthread_t *thread, bool quiet, void *(*body)(void *), void *arg) {
    (void)quiet;
    *thread = model_spawn(body, arg)->id;
    return 0;
}

int pthread_join(pthread_t id, void **result) {
    (void)result;
    struct thread *thread = &model_threads[id];
    while (thread->state != ENDED) model_wait(ASLEEP, thread, WEFT_FOREVER);
    learn(&model_self->knows, &thread->knows);
    return 0;
}

int pthread_detach(pthread_t thread) {
    (void)thread;
    return 0;
}

pid_t gettid(void) {
    return (pid_t)model_self->id;
}

bool weft__thread_is_asleep(pid_t thread) {
    return model_threads[thread].state == ASLEEP;
}

weft_task *weft__thread_task(void) {
    if (!model_self->task) {
        model_self->task = malloc(sizeof(weft_task));
        *model_self->task = (weft_task){.life = WEFT__THREAD, .deadline = WEFT_FOREVER};
    }
    return model_self->task;
}

/* A futex orders nothing: it only compares with the newest value. */
static void wait_on_futex(enum thread_state state, _Atomic uint32_t *word, uint32_t expected,
                          int64_t deadline) {
    model_touch((const void *)word, true, "futex wait");
    if (state == ASLEEP) model_enter_kernel(false);
    model_check_allocated((const void *)word);
    if (*word == expected) model_wait(state, (const void *)word, deadline);
}

void weft__futex_wait(_Atomic uint32_t *word, uint32_t expected, int64_t deadline) {
    wait_on_futex(ASLEEP, word, expected, deadline);
}

void weft__futex_wake(_Atomic uint32_t *word) {
    model_touch((const void *)word, true, "futex wake");
    model_wake((const void *)word);
}

int pthread_mutex_lock(pthread_mutex_t *mutex) {
    weft__spin_lock((weft__spin *)mutex);
    return 0;
}

int pthread_mutex_trylock(pthread_mutex_t *mutex) {
    return weft__spin_try_lock((weft__spin *)mutex) ? 0 : EBUSY;
}

int pthread_mutex_unlock(pthread_mutex_t *mutex) {
    weft__spin_unlock_as((weft__spin *)mutex, 0);
    return 0;
}

/* So workers leave the bias of their locks as a scenario has set it. */
bool weft__fence_all_threads_works(void) {
    return false;
}

bool weft__fence_all_threads(void) {
    model_step();
    model_trace("fences all threads");
    model_fence_all();
    model_enter_kernel(true);
    return true;
}

void weft__log(weft_log_level level, const char *format, ...) {
    if (level == WEFT_LOG_WARNING) return;
    char text[400];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    model_fail("the library logs: %s", text);
}

/* One look stands for all of them. */
bool weft__spin_wait(struct weft__spin_history *spins, bool (*has_come)(void *), void *arg) {
    (void)spins;
    return has_come(arg);
}

/* What has no bearing on a schedule. */

/* The budget is a static, and would carry over from one schedule to the next. */
void weft__fence_budget_charge(int64_t now) {
    (void)now;
}

int weft__inspect_start(weft_runtime *runtime) {
    (void)runtime;
    return 0;
}

void weft__inspect_free(weft_runtime *runtime) {
    (void)runtime;
}

char *getenv(const char *name) {
    (void)name;
    return NULL;
}

int pthread_sigmask(int how, const sigset_t *set, sigset_t *old) {
    (void)how, (void)set, (void)old;
    return 0;
}

unsigned weft__binding_quota(void) {
    return 0;
}

unsigned weft__usable_cores(void) {
    return 1;
}

void weft__thread_name(const char *format, ...) {
    (void)format;
}

enum weft__guard weft__guard_install(char *start) {
    (void)start;
    return WEFT__GUARD_MARKED;
}

void weft__crash_watch(const struct weft__crash_witness *witness) {
    (void)witness;
}

void *weft__signal_stack_new(void) {
    static char unused;
    return &unused;
}

void weft__signal_stack_free(void *stack) {
    (void)stack;
}

bool weft__signal_stack_use(void *stack) {
    (void)stack;
    return false;
}

/* For scenarios. */

pthread_t model_start(void (*body)(void *), void *arg) {
    return model_spawn((void *(*)(void *))(void (*)(void))body, arg)->id;
}

void model_join(pthread_t thread) {
    pthread_join(thread, NULL);
}

void model_compute(int64_t duration) {
    model_wait(COMPUTING, NULL, model_now + duration);
}

void model_sleep(int64_t duration) {
    model_enter_kernel(false);
    model_wait(ASLEEP, NULL, model_now + duration);
}

void model_compute_until(model_flag *flag) {
    while (!weft__load(flag, seq_cst)) wait_on_futex(COMPUTING, flag, 0, WEFT_FOREVER);
}

void model_sleep_until(model_flag *flag) {
    while (!weft__load(flag, seq_cst)) wait_on_futex(ASLEEP, flag, 0, WEFT_FOREVER);
}

void model_raise(model_flag *flag) {
    weft__store(flag, 1, seq_cst);
    weft__futex_wake(flag);
}
