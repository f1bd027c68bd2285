/* Atomic variables, with weak memory. Each keeps its last few stores. A load may give any of them
 * that C11 allows: none older than one which its thread is bound to see. Stores take effect in the
 * order in which they are made, and a load never sees a later one. */
#include <string.h>

#include "model/engine/engine.h"

enum { HISTORY = 4, MOST_VARIABLES = 2048, SLOTS = 4096 };
#define NEVER UINT32_MAX

struct store {
    uint64_t value;
    uint64_t serial; /* in the count of all stores, if it is seq_cst; else 0 */
    bool releases;
    struct clock seen_at; /* when each thread first made or read it, or NEVER */
    struct knowledge released;
};

struct variable {
    const void *at;
    unsigned size; /* 0 for what model_touch was given */
    unsigned count;
    uint64_t initial;
    struct clock touched_at[2]; /* each thread's last read, and last change */
    unsigned points[2][MOST_THREADS];
    struct store stores[HISTORY];
};

static struct variable variables[MOST_VARIABLES];
static unsigned variable_count;
static uint16_t slots[SLOTS]; /* 1 + an index into `variables` */
static struct clock fenced;   /* the steps that some fence has made visible */
static uint64_t serial;

static uint64_t read_memory(const void *at, unsigned size) {
    if (size == 8) return *(const volatile uint64_t *)at;
    if (size == 4) return *(const volatile uint32_t *)at;
    if (size == 2) return *(const volatile uint16_t *)at;
    return size ? *(const volatile uint8_t *)at : 0;
}

static void write_memory(void *at, unsigned size, uint64_t value) {
    if (size == 8) *(volatile uint64_t *)at = value;
    if (size == 4) *(volatile uint32_t *)at = (uint32_t)value;
    if (size == 2) *(volatile uint16_t *)at = (uint16_t)value;
    if (size == 1) *(volatile uint8_t *)at = (uint8_t)value;
}

static bool is_static(const void *at) {
    extern char etext[], end[];
    return (const char *)at > etext && (const char *)at < end;
}

/* This also restores the library's statics. */
void model_reset_atomics(void) {
    for (struct variable *at = variables; at < variables + variable_count; at++)
        if (is_static(at->at)) write_memory((void *)at->at, at->size, at->initial);
    memset(slots, 0, sizeof slots);
    variable_count = 0;
}

static struct store *store_at(struct variable *variable, unsigned age) {
    return &variable->stores[(variable->count - 1 - age) % HISTORY];
}

static uint16_t *slot_of(const void *at) {
    size_t index = (uintptr_t)at * 0x9e3779b97f4a7c15U >> 40;
    while (slots[index %= SLOTS] && variables[slots[index] - 1].at != at) index++;
    return &slots[index];
}

WEFT__INLINE struct variable *variable_at(const void *at, unsigned size) {
    uint16_t *slot = slot_of(at);
    uint64_t value = read_memory(at, size);
    if (!*slot) {
        if (variable_count == MOST_VARIABLES) model_fail("too many atomic variables");
        struct variable *fresh = &variables[variable_count];
        *slot = (uint16_t)++variable_count;
        fresh->at = at;
        fresh->initial = value;
        fresh->count = 0;
    }
    struct variable *variable = &variables[*slot - 1];
    if (!variable->count || variable->size != size || store_at(variable, 0)->value != value) {
        /* A plain store made it. That was in no race, so everybody sees it. */
        variable->size = size;
        variable->count = 1;
        variable->stores[0].value = value;
        variable->stores[0].releases = false;
        variable->stores[0].seen_at = (struct clock){0};
    }
    return variable;
}

static uint32_t own_time(void) {
    return model_self->knows.before.of[model_self->id];
}

static void end_step(void) {
    struct thread *self = model_self;
    self->knows.visible.of[self->id] = ++self->knows.before.of[self->id];
}

/* Tells the search of the earlier steps that could as well have come after this one. */
static void note_conflicts(struct variable *variable, bool changes) {
    if (!model_has_begun) return;
    const struct clock *before = &model_self->knows.before;
    for (unsigned kind = !changes; kind < 2; kind++)
        for (unsigned i = 0; i < model_thread_count; i++)
            if (variable->touched_at[kind].of[i] > before->of[i])
                model_want(variable->points[kind][i], model_self);
    variable->touched_at[changes].of[model_self->id] = own_time();
    variable->points[changes][model_self->id] = model_self->point;
}

static void trace(const char *where, const char *verb, uint64_t value) {
    if (!model_traces) return;
    const char *space = strchr(where, ' ');
    const char *name = memrchr(where, '/', space ? (size_t)(space - where) : 0);
    model_trace("%s %s %#lx", name ? name + 1 : where, verb, value);
}

void model_touch(const void *object, bool changes, const char *what) {
    model_step();
    uint16_t slot = *slot_of(object);
    note_conflicts(slot ? &variables[slot - 1] : variable_at(object, 0), changes);
    model_trace("%s", what);
    if (changes) model_stir();
    end_step();
}

static bool is_bound_to_see(const struct store *store, memory_order order) {
    bool is_total = order == memory_order_seq_cst;
    if (store->serial && (is_total || store->serial <= model_self->fenced_at)) return true;
    for (unsigned i = 0; i < model_thread_count; i++) {
        uint32_t seen_at = store->seen_at.of[i];
        if (seen_at <= model_self->knows.visible.of[i] || (is_total && seen_at <= fenced.of[i]))
            return true;
    }
    return false;
}

static struct store *choose_store(struct variable *variable, memory_order order) {
    struct store *newest = store_at(variable, 0);
    if (is_bound_to_see(newest, order) || !model_may_deviate()) return newest;
    unsigned ages = 0;
    for (unsigned age = 1; age < WEFT__MIN(variable->count, HISTORY); age++) {
        if (store_at(variable, age)->value != newest->value) ages |= 1U << age;
        if (is_bound_to_see(store_at(variable, age), order)) break;
    }
    int age = model_deviate(ages, true);
    if (age < 0) return newest;
    model_trace("reads an old value:");
    model_self->disturbed = true;
    return store_at(variable, (unsigned)age);
}

static uint64_t observe(struct store *store, memory_order order) {
    uint32_t *seen_at = &store->seen_at.of[model_self->id];
    if (*seen_at == NEVER) *seen_at = own_time();
    if (order != memory_order_relaxed && store->releases)
        learn(&model_self->knows, &store->released);
    return store->value;
}

static void publish(struct variable *variable, uint64_t value, memory_order order) {
    uint64_t old = store_at(variable, 0)->value;
    write_memory((void *)variable->at, variable->size, value);
    variable->count++;
    struct store *store = store_at(variable, 0);
    store->value = read_memory(variable->at, variable->size);
    store->serial = order == memory_order_seq_cst ? ++serial : 0;
    store->releases = order != memory_order_relaxed;
    if (store->releases) store->released = model_self->knows;
    for (unsigned i = 0; i < MOST_THREADS; i++) store->seen_at.of[i] = NEVER;
    store->seen_at.of[model_self->id] = own_time();
    if (store->value != old) model_stir();
}

/* The set-up has one schedule, so it keeps no history, but for statics, which must be restored. */
static bool is_set_up(const void *at) {
    if (model_has_begun || is_static(at)) return false;
    model_stir();
    return true;
}

/* Against plain accesses, every atomic one counts as a read. */
uint64_t model_load(const void *at, unsigned size, memory_order order, const char *where) {
    if (!model_has_begun) return read_memory(at, size);
    model_step();
    struct variable *variable = variable_at(at, size);
    note_conflicts(variable, false);
    uint64_t value = observe(choose_store(variable, order), order);
    trace(where, "is", value);
    model_access(at, size, false, SITE);
    end_step();
    return value;
}

void model_store(void *at, unsigned size, uint64_t value, memory_order order, const char *where) {
    if (is_set_up(at)) {
        write_memory(at, size, value);
        return;
    }
    model_step();
    trace(where, "=", value);
    model_access(at, size, false, SITE);
    struct variable *variable = variable_at(at, size);
    note_conflicts(variable, true);
    publish(variable, value, order);
    end_step();
}

static void finish_change(struct variable *variable, const void *site) {
    model_access(variable->at, variable->size, false, site);
    model_self->at_last_change = model_self->knows.visible;
    end_step();
}

uint64_t model_change(void *at, unsigned size, uint64_t operand, enum model_change change,
                      const char *where) {
    model_step();
    struct variable *variable = variable_at(at, size);
    note_conflicts(variable, true);
    uint64_t old = observe(store_at(variable, 0), memory_order_seq_cst);
    publish(variable, model_apply(change, old, operand), memory_order_seq_cst);
    trace(where, "is changed from", old);
    finish_change(variable, SITE);
    return old;
}

bool model_cas(void *at, unsigned size, void *expected, uint64_t value, const char *where) {
    if (is_set_up(at) && read_memory(at, size) == read_memory(expected, size)) {
        write_memory(at, size, value);
        return true;
    }
    model_step();
    struct variable *variable = variable_at(at, size);
    bool matches = read_memory(at, size) == read_memory(expected, size);
    note_conflicts(variable, matches);
    uint64_t old = observe(store_at(variable, 0), memory_order_seq_cst);
    if (matches) publish(variable, value, memory_order_seq_cst);
    write_memory(expected, size, old);
    trace(where, matches ? "is swapped to" : "is not swapped, being", matches ? value : old);
    finish_change(variable, SITE);
    return matches;
}

static void see_fenced(struct thread *thread) {
    merge(&thread->knows.visible, &fenced);
    thread->fenced_at = serial;
}

/* The present count is that of the step to come. */
static void fence_steps_of(const struct thread *thread) {
    struct clock done = thread->knows.visible;
    done.of[thread->id]--;
    merge(&fenced, &done);
}

void model_fence(void) {
    fence_steps_of(model_self);
    see_fenced(model_self);
}

/* The weaker of the two that it can be: on x86, it orders only what came before the lock. */
void model_fence_after_lock(void) {
    merge(&fenced, &model_self->at_last_change);
    see_fenced(model_self);
}

void model_fence_all(void) {
    for (unsigned i = 0; i < model_thread_count; i++) fence_steps_of(&model_threads[i]);
    for (unsigned i = 0; i < model_thread_count; i++) see_fenced(&model_threads[i]);
}
