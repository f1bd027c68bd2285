#include "inspect/inspect.h"

#include <stdlib.h>

#include "inspect/dump.h"
#include "inspect/inspector.h"
#include "inspect/survey.h"
#include "sched/scheduler.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct weft__inspector *inspectors;

/* Where weft-gdb.py finds things. With this it needs no debug information for the library. It reads
 * the entries by name, up to the one that has none. */
#define FIELD(type, field)                                                                         \
    { #type "." #field, offsetof(struct type, field) }
#define VALUE(name)                                                                                \
    { #name, name }
__attribute__((used, retain)) static const struct {
    const char *name;
    uintptr_t value;
} weft__layout[] = {
    {"inspectors", (uintptr_t)&inspectors},
    {"op_stride", sizeof(weft_op)},
    {"stack_record_size", sizeof(struct weft__stack)},
    FIELD(weft__inspector, runtime),
    FIELD(weft__inspector, next),
    FIELD(weft_runtime, heap.depots),
    FIELD(weft_runtime, records),
    FIELD(weft_runtime, workers),
    FIELD(weft_runtime, slot_count),
    FIELD(weft__depot, pool),
    FIELD(weft__depot, next),
    FIELD(weft__depot, slabs),
    FIELD(weft__slab, next),
    FIELD(weft__slab, items),
    FIELD(weft__slab, stride),
    FIELD(weft__worker, current),
    FIELD(weft__worker, thread_id),
    FIELD(weft_task, life),
    FIELD(weft_task, claim),
    FIELD(weft_task, place),
    FIELD(weft_task, op),
    FIELD(weft_task, arms),
    FIELD(weft_task, sp),
    FIELD(weft_task, stack),
    FIELD(weft_task, awaits),
    FIELD(weft_task, body),
    FIELD(weft_task, extras),
    FIELD(weft__stack, base),
    FIELD(weft__stack, top),
    FIELD(weft__extras, name),
    FIELD(weft__op, type),
    FIELD(weft__op, object),
    FIELD(weft__op, number),
    FIELD(weft__op_type, call),
    VALUE(WEFT__SLAB_SIZE),
    VALUE(WEFT__CANCELLED),
    VALUE(WEFT__DONE),
    VALUE(WEFT__HAS_EXTRAS),
    VALUE(WEFT__ONE_REF),
    VALUE(WEFT__UNSTARTED),
    VALUE(WEFT__STACKLESS),
    VALUE(WEFT__ON_STACK),
    VALUE(WEFT__RUNNING),
    {NULL, 0},
};

/* The child of a fork has none of the parent's threads, and so none of its runtimes. */
static void forget_parent(void) {
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    inspectors = NULL;
    weft__sample_forget();
}

#if WEFT__ASAN
static void before_leak_check(void) {
    weft__each_runtime(weft__root_moved_frames);
}
#endif

static void watch_process(void) {
    pthread_atfork(NULL, NULL, forget_parent);
#if WEFT__ASAN
    atexit(before_leak_check); /* the check was registered earlier, and so runs later */
#endif
}

int weft__inspect_start(weft_runtime *runtime) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_process);
    struct weft__inspector *inspector = calloc(1, sizeof *inspector);
    if (!inspector) return -ENOMEM;
    inspector->runtime = runtime;
    runtime->observer = (struct weft__observer){
        .stall = weft__report_stall, .deadlock = weft__dump_here, .inspector = inspector};
    pthread_mutex_lock(&lock);
    inspector->next = inspectors;
    inspectors = inspector;
    pthread_mutex_unlock(&lock);
    return 0;
}

void weft__inspect_free(weft_runtime *runtime) {
    struct weft__inspector *inspector = runtime->observer.inspector;
    if (!inspector) return;
    pthread_mutex_lock(&lock);
    struct weft__inspector **at = &inspectors;
    while (*at && *at != inspector) at = &(*at)->next;
    if (*at) *at = inspector->next;
    pthread_mutex_unlock(&lock);
    weft__stall_reports_finish(&inspector->stalls);
    weft__trace_destroy(&inspector->trace);
    free(inspector);
}

void weft__each_runtime(void (*visit)(weft_runtime *runtime)) {
    pthread_mutex_lock(&lock);
    for (struct weft__inspector *at = inspectors; at; at = at->next) visit(at->runtime);
    pthread_mutex_unlock(&lock);
}
