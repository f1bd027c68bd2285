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

int weft_local_set(const weft_local *key, void *value) {
    weft_task *task = weft__peek(&weft__task_worker(__func__)->current);
    struct entry *entry = find(task, key);
    if (!entry && !(entry = add(task))) return -ENOMEM;
    *entry = (struct entry){key, value};
    return 0;
}

void *weft_local_get(const weft_local *key) {
    struct entry *entry = find(weft__caller(), key);
    return entry ? entry->value : NULL;
}

void weft__locals_destroy(struct weft__extras *extras) {
    if (!extras->locals) return;
    /* A destructor may read and set other keys, which can move the array. */
    while (extras->locals->count) {
        struct entry entry = extras->locals->entries[--extras->locals->count];
        if (entry.value && entry.key->destroy) entry.key->destroy(entry.value);
    }
    free(extras->locals);
    extras->locals = NULL;
}
