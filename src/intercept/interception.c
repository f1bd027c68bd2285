/* weft_intercept, and how a hook finds out that it is inside one.
 *
 * An intercepted task keeps its thread, so each thread has a table of its own, with no lock. A task
 * leaves the table while a hook parks it. So the table is empty whenever another task runs, unless
 * `fn` has parked in a call of weft's, and the other task's hooks cost one load. */
#include "interception.h"

#include <weft/intercept.h>

enum { CHAINS = 61 };

static _Thread_local struct weft__interception *table[CHAINS];
_Thread_local unsigned weft__interceptions_here;

static struct weft__interception **chain_of(const weft_task *task) {
    return &table[(uintptr_t)task % CHAINS];
}

struct weft__interception *weft__interception_find(void) {
    if (weft_is_own_call()) return NULL;
    weft_task *task = weft_self();
    struct weft__interception *self = *chain_of(task);
    while (self && self->task != task) self = self->next;
    return self;
}

static void list(struct weft__interception *self) {
    self->link = chain_of(self->task);
    self->next = *self->link;
    if (self->next) self->next->link = &self->next;
    /* A signal handler's hooks read the table. */
    atomic_signal_fence(memory_order_seq_cst);
    *self->link = self;
    weft__interceptions_here++;
}

static void unlist(struct weft__interception *self) {
    weft__interceptions_here--;
    *self->link = self->next;
    if (self->next) self->next->link = self->link;
}

void weft__interception_suspend(struct weft__interception *self) {
    unlist(self);
    self->calls = 0;
    self->tls_errors = weft__tls_errors_take();
}

void weft__interception_resume(struct weft__interception *self) {
    self->sent_on = -1;
    weft__tls_errors_put(self->tls_errors);
    list(self);
}

/* The child of a fork has no runtime, so its calls must block. */
static void stop_in_child(void) {
    for (size_t i = 0; i < CHAINS; i++)
        while (table[i]) unlist(table[i]);
}

static void start(void) {
    weft__check_link_order();
    weft__tls_errors_look_for_library();
    pthread_atfork(NULL, NULL, stop_in_child);
}

static void end(struct weft__interception *self) {
    if (!weft__interceptions_here) return; /* this is the child of a fork */
    unlist(self);
    weft_unpin();
}

/* Not inlined, since weft_pin may have moved the task, and its thread-locals with it. */
__attribute__((noinline)) static int run_pinned(weft_task *task, weft_fn *fn, void *arg) {
    /* A C++ exception may leave `fn`. */
    __attribute__((cleanup(end))) struct weft__interception self = {.task = task};
    weft__interception_resume(&self);
    return fn(arg);
}

int weft_intercept(weft_fn *fn, void *arg) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    WEFT__NEXT(pthread_once)(&once, start);
    weft_task *task = weft_self();
    if (!task || weft__intercepting()) return fn(arg);
    int error = weft_pin();
    return error ? error : run_pinned(task, fn, arg);
}
