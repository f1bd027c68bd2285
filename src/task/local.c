/* A task's own values are in an array that only it uses. Its inherited values are in one that never
 * changes, so a child shares it for the price of a count. To set such a key is to make a new array.
 */
#include "task/local.h"

#include <stdlib.h>

#include "wait/wait.h"

/* Programs have a handful of keys, for which a scan beats a table. */
struct weft__locals {
    size_t count, capacity;
    struct entry {
        const weft_local *key;
        void *value;
    } entries[];
};

static struct entry *find(const weft_task *task, const weft_local *key) {
    struct weft__extras *extras = weft__task_extras(task);
    struct weft__locals *locals = extras ? extras->locals : NULL;
    for (size_t i = 0; locals && i < locals->count; i++)
        if (locals->entries[i].key == key) return &locals->entries[i];
    return NULL;
}

static struct entry *add(weft_task *task) {
    struct weft__extras *extras = weft__task_need_extras(task);
    if (!extras) return NULL;
    struct weft__locals *locals = extras->locals;
    size_t count = locals ? locals->count : 0;
    if (!locals || count == locals->capacity) {
        size_t capacity = 2 * count + 2;
        locals = realloc(locals, sizeof *locals + capacity * sizeof locals->entries[0]);
        if (!locals) return NULL;
        locals->capacity = capacity;
        extras->locals = locals;
    }
    locals->count = count + 1;
    return &locals->entries[count];
}

/* One value of an inherited key, counted by the arrays that hold it. */
struct binding {
    _Atomic size_t references;
    struct entry entry;
};

struct weft__inherited {
    _Atomic size_t references;
    size_t count;
    struct binding *bindings[];
};

static _Thread_local weft_task *acted_for;

void weft__act_for(weft_task *task) {
    acted_for = task;
}

weft_task *weft__acting_task(void) {
    weft_task *task = weft_self();
    return task ? task : acted_for;
}

struct weft__inherited *weft__inherited_retain(struct weft__inherited *values) {
    if (values) weft__fetch_add(&values->references, 1);
    return values;
}

static void destroy(struct entry entry) {
    if (entry.value && entry.key->destroy) entry.key->destroy(entry.value);
}

void weft__inherited_release(struct weft__inherited *values) {
    if (!values || weft__fetch_sub(&values->references, 1) > 1) return;
    for (size_t i = values->count; i-- > 0;) {
        struct binding *binding = values->bindings[i];
        if (weft__fetch_sub(&binding->references, 1) > 1) continue;
        destroy(binding->entry);
        free(binding);
    }
    free(values);
}

static struct binding *find_binding(const struct weft__inherited *values, const weft_local *key) {
    for (size_t i = 0; values && i < values->count; i++)
        if (values->bindings[i]->entry.key == key) return values->bindings[i];
    return NULL;
}

static void *inherited_value(const weft_task *task, const weft_local *key) {
    struct binding *binding = find_binding(weft__inherited_of(task), key);
    return binding ? binding->entry.value : NULL;
}

/* A task keeps the values that it started with until its very end, so that it can put one back. */
static void keep_original(struct weft__extras *extras) {
    if (!extras->has_set_inherited) extras->original = weft__inherited_retain(extras->inherited);
    extras->has_set_inherited = true;
}

static struct binding *retain_binding(struct binding *binding) {
    weft__fetch_add(&binding->references, 1);
    return binding;
}

/* NULL without memory. */
static struct binding *bind_value(const struct weft__inherited *original, struct entry entry) {
    struct binding *binding = find_binding(original, entry.key);
    if (binding && binding->entry.value == entry.value) return retain_binding(binding);
    binding = malloc(sizeof *binding);
    if (binding) *binding = (struct binding){.references = 1, .entry = entry};
    return binding;
}

static int set_inherited(weft_task *task, const weft_local *key, void *value) {
    if (inherited_value(task, key) == value) return 0; /* or it would be destroyed twice */
    struct weft__extras *extras = weft__task_need_extras(task);
    if (!extras) return -ENOMEM;
    keep_original(extras);
    struct weft__inherited *old = extras->inherited;
    size_t old_count = old ? old->count : 0;
    struct weft__inherited *values = malloc(sizeof *values + (old_count + 1) * sizeof(void *));
    if (!values) return -ENOMEM;
    *values = (struct weft__inherited){.references = 1};
    if (value) {
        values->bindings[values->count++] =
            bind_value(extras->original, (struct entry){key, value});
        if (!values->bindings[0]) {
            free(values);
            return -ENOMEM;
        }
    }
    for (size_t i = 0; i < old_count; i++)
        if (old->bindings[i]->entry.key != key)
            values->bindings[values->count++] = retain_binding(old->bindings[i]);
    if (!values->count) { /* so that its children take the quick way again */
        free(values);
        values = NULL;
    }
    extras->inherited = values;
    weft__inherited_release(old);
    return 0;
}

int weft_local_set(const weft_local *key, void *value) {
    weft_task *task = weft__peek(&weft__task_worker(__func__)->current);
    if (key->inherited) return set_inherited(task, key, value);
    struct entry *entry = find(task, key);
    if (!entry && !(entry = add(task))) return -ENOMEM;
    *entry = (struct entry){key, value};
    return 0;
}

void *weft_local_get(const weft_local *key) {
    if (key->inherited) return inherited_value(weft__acting_task(), key);
    struct entry *entry = find(weft__caller(), key);
    return entry ? entry->value : NULL;
}

void weft__locals_destroy(struct weft__extras *extras) {
    if (!extras->locals) return;
    /* A destructor may read and set other keys, which can move the array. */
    while (extras->locals->count) destroy(extras->locals->entries[--extras->locals->count]);
    free(extras->locals);
    extras->locals = NULL;
}
