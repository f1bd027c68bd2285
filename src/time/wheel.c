/* Times are read as digits of 6 bits. A timer stands at the level of the highest digit in which it
 * differs from `base`, in the slot of that digit, so the first occupied slot of the lowest occupied
 * level holds the earliest timers. When that slot comes due, `base` moves up to its soonest time
 * and its timers sink to lower levels; those that equal `base` fire. */
#include "time/wheel.h"

#include <weft/time.h>

enum { DIGIT_BITS = 6, MOST_EXPIRED = 512 };

struct place {
    unsigned level, digit;
};

static struct weft__timer *timer_of(struct weft__link *link) {
    return WEFT__CONTAINER_OF(link, struct weft__timer, link);
}

static struct place place_of(const struct weft__wheel *wheel, int64_t time) {
    unsigned bit = 63 - (unsigned)__builtin_clzll((uint64_t)(time ^ wheel->base) | 1);
    unsigned level = bit / DIGIT_BITS;
    return (struct place){level, (unsigned)(time >> level * DIGIT_BITS) % WEFT__WHEEL_SLOTS};
}

static void file_timer(struct weft__wheel *wheel, struct weft__timer *timer) {
    struct place place = place_of(wheel, timer->deadline);
    struct weft__wheel_slot *slot = &wheel->slots[place.level][place.digit];
    if (!slot->timers || timer->deadline < slot->soonest) slot->soonest = timer->deadline;
    weft__list_append(&slot->timers, &timer->link);
    wheel->occupied[place.level] |= 1ULL << place.digit;
}

static void add(struct weft__wheel *wheel, struct weft__timer *timer) {
    timer->deadline = WEFT__MAX(timer->deadline, wheel->base);
    file_timer(wheel, timer);
    if (!weft__peek(&wheel->count) || timer->deadline < weft__peek(&wheel->soonest))
        weft__poke(&wheel->soonest, timer->deadline);
    weft__tally(&wheel->count, 1);
    weft__store(&timer->wheel, wheel, relaxed); /* read again under the lock */
}

static void take_out(struct weft__wheel *wheel, struct weft__timer *timer) {
    struct place place = place_of(wheel, timer->deadline);
    struct weft__wheel_slot *slot = &wheel->slots[place.level][place.digit];
    weft__list_remove(&slot->timers, &timer->link);
    if (!slot->timers) wheel->occupied[place.level] &= ~(1ULL << place.digit);
    weft__poke(&wheel->count, weft__peek(&wheel->count) - 1);
}

/* The wheel must not be empty. */
static struct place first_place(const struct weft__wheel *wheel) {
    unsigned level = 0;
    while (!wheel->occupied[level]) level++;
    return (struct place){level, (unsigned)__builtin_ctzll(wheel->occupied[level])};
}

static struct weft__wheel_slot *first_slot(struct weft__wheel *wheel) {
    if (!weft__peek(&wheel->count)) return NULL;
    struct place place = first_place(wheel);
    return &wheel->slots[place.level][place.digit];
}

static void sink_first_slot(struct weft__wheel *wheel) {
    struct place place = first_place(wheel);
    struct weft__wheel_slot *slot = &wheel->slots[place.level][place.digit];
    struct weft__link *link = slot->timers;
    slot->timers = NULL;
    wheel->occupied[place.level] &= ~(1ULL << place.digit);
    wheel->base = slot->soonest;
    link->prev->next = NULL;
    for (struct weft__link *next; link; link = next) {
        next = link->next;
        file_timer(wheel, timer_of(link));
    }
}

static int64_t unlock_with_soonest(struct weft__wheel *wheel) {
    struct weft__wheel_slot *slot = first_slot(wheel);
    int64_t soonest = slot ? slot->soonest : WEFT_FOREVER;
    weft__poke(&wheel->soonest, soonest);
    weft__spin_unlock(&wheel->lock);
    return soonest;
}

void weft__wheel_arm(struct weft__wheel *wheel, struct weft__timer *timer, int64_t now) {
    weft__spin_lock(&wheel->lock);
    if (!weft__peek(&wheel->count)) wheel->base = now;
    add(wheel, timer);
    weft__spin_unlock(&wheel->lock);
}

bool weft__wheel_disarm(struct weft__timer *timer) {
    /* Acquire: pairs with weft__wheel_expire. */
    for (struct weft__wheel *wheel; (wheel = weft__load(&timer->wheel, acquire));) {
        weft__spin_lock(&wheel->lock);
        bool here = weft__peek(&timer->wheel) == wheel;
        if (here) take_out(wheel, timer);
        weft__spin_unlock(&wheel->lock);
        if (here) return true;
    }
    return false;
}

void weft__wheel_expire(struct weft__wheel *wheel, int64_t now,
                        void (*fire)(struct weft__timer *timer, void *arg), void *arg) {
    weft__spin_lock(&wheel->lock);
    struct weft__wheel_slot *slot;
    for (unsigned fired = 0;
         fired < MOST_EXPIRED && (slot = first_slot(wheel)) && slot->soonest <= now;) {
        struct weft__timer *timer = timer_of(slot->timers);
        if (timer->deadline != slot->soonest) {
            sink_first_slot(wheel);
            continue;
        }
        take_out(wheel, timer);
        fire(timer, arg);
        weft__store(&timer->wheel, NULL, release); /* the last touch; see weft__wheel_disarm */
        fired++;
    }
    unlock_with_soonest(wheel);
}

int64_t weft__wheel_next(struct weft__wheel *wheel) {
    weft__spin_lock(&wheel->lock);
    return unlock_with_soonest(wheel);
}

void weft__wheel_move(struct weft__wheel *from, struct weft__wheel *to) {
    weft__spin_lock(&from->lock);
    weft__spin_lock(&to->lock);
    for (struct weft__wheel_slot *slot; (slot = first_slot(from));) {
        struct weft__timer *timer = timer_of(slot->timers);
        take_out(from, timer);
        add(to, timer);
    }
    weft__spin_unlock(&to->lock);
    weft__spin_unlock(&from->lock);
}
