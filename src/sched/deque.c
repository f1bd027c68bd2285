#include "sched/deque.h"

#include <sys/mman.h>

#include "base/system.h"

enum {
    FIRST_MAPPED_RING = 8192,
    MOST_FROM_BROOD = 64 /* each is a cache miss while the owner may be waiting for the lock */
};

/* Mapped, because malloc would keep the memory of a spike. */
static void move_ring(struct weft__deque *deque, weft_task **ring, size_t capacity) {
    for (size_t i = deque->head; i != deque->tail; i++)
        ring[i & (capacity - 1)] = deque->ring[i & deque->mask];
    weft__deque_destroy(deque);
    deque->ring = ring;
    deque->mask = capacity - 1;
}

void weft__deque_init(struct weft__deque *deque) {
    deque->ring = deque->small_ring;
    deque->mask = WEFT__SMALL_RING - 1;
}

void weft__deque_destroy(struct weft__deque *deque) {
    if (deque->ring != deque->small_ring) munmap(deque->ring, (deque->mask + 1) * sizeof(void *));
}

bool weft__deque_grow(struct weft__deque *deque) {
    size_t capacity = WEFT__MAX(FIRST_MAPPED_RING, 2 * (deque->mask + 1));
    weft_task **ring = weft__map(capacity * sizeof(void *), 1);
    if (ring) move_ring(deque, ring, capacity);
    return ring != NULL;
}

void weft__deque_shrink(struct weft__deque *deque) {
    if (deque->ring != deque->small_ring && deque->tail - deque->head <= WEFT__SMALL_RING / 2)
        move_ring(deque, deque->small_ring, WEFT__SMALL_RING);
}

static weft_task *take_child(struct weft__deque *deque, struct weft__brood *brood) {
    weft__poke(&deque->size, weft__deque_size(deque) - 1);
    return weft__tasks_pop(&brood->children);
}

static void drop_empty_broods(struct weft__deque *deque) {
    weft__deque_drop_newest_if_empty(deque);
    while (deque->brood_count && !deque->broods[deque->oldest].children.count) {
        deque->oldest = (deque->oldest + 1) % WEFT__BROODS;
        deque->brood_count--;
    }
}

static void release(struct weft__deque *deque, struct weft__brood *brood) {
    while (brood->children.count && weft__deque_push(deque, brood->children.first))
        take_child(deque, brood);
}

bool weft__deque_release_brood(struct weft__deque *deque, const weft_task *parent) {
    struct weft__brood *brood = weft__deque_brood_of(deque, parent);
    if (!brood) return true;
    release(deque, brood);
    drop_empty_broods(deque);
    return !brood->children.count;
}

weft_task *weft__deque_pop_oldest(struct weft__deque *deque) {
    if (!deque->brood_count) return NULL;
    weft_task *task = take_child(deque, &deque->broods[deque->oldest]);
    drop_empty_broods(deque);
    return task;
}

weft_task *weft__deque_pop_any(struct weft__deque *deque, uint64_t random) {
    for (unsigned i = 0; i < deque->brood_count; i++)
        release(deque, &deque->broods[(deque->oldest + i) % WEFT__BROODS]);
    drop_empty_broods(deque);
    size_t queued = deque->tail - deque->head;
    if (queued) {
        weft_task **front = &deque->ring[deque->head & deque->mask];
        weft_task **chosen = &deque->ring[(deque->head + random % queued) & deque->mask];
        weft_task *task = *chosen;
        *chosen = *front;
        *front = task;
    }
    return weft__deque_pop(deque, false);
}

size_t weft__deque_steal(struct weft__deque *deque, weft_task *loot[WEFT__MOST_STOLEN]) {
    size_t count;
    if (deque->brood_count) {
        count = WEFT__MIN((deque->broods[deque->oldest].children.count + 1) / 2, MOST_FROM_BROOD);
        for (size_t i = 0; i < count; i++) loot[i] = weft__deque_pop_oldest(deque);
        return count;
    }
    count = WEFT__MIN((deque->tail - deque->head + 1) / 2, WEFT__MOST_STOLEN);
    for (size_t i = 0; i < count; i++) loot[i] = deque->ring[deque->head++ & deque->mask];
    weft__poke(&deque->size, weft__deque_size(deque) - count);
    return count;
}
