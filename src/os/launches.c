/* Launches and those who wait for them share one list, in order of arrival. A waiter is done when
 * it reaches the front, since a launch behind it began after its descriptor was closed. So the
 * first entry is always a launch. */
#include "os/launches.h"

#include <pthread.h>

#include "wait/wait.h"

static struct {
    weft__spin lock;
    struct weft__link *entries;
} launches;

/* The threads that had entries, or the lock, do not exist in a forked child. */
static void forget_in_child(void) {
    launches = (__typeof__(launches)){0};
}

__attribute__((constructor)) static void follow_forks(void) {
    pthread_atfork(NULL, NULL, forget_in_child);
}

void weft__launches_add(struct weft__launch_entry *entry) {
    entry->turn = NULL;
    weft__spin_lock(&launches.lock);
    weft__list_append(&launches.entries, &entry->link);
    weft__spin_unlock(&launches.lock);
}

void weft__launches_remove(struct weft__launch_entry *entry) {
    struct weft__tasks woken = {0};
    weft__spin_lock(&launches.lock);
    weft__list_remove(&launches.entries, &entry->link);
    while (launches.entries) {
        struct weft__launch_entry *first =
            WEFT__CONTAINER_OF(launches.entries, struct weft__launch_entry, link);
        if (!first->turn) break;
        weft__list_remove(&launches.entries, &first->link);
        weft__latch_set_into(first->turn, &woken);
    }
    weft__spin_unlock(&launches.lock);
    weft__wake_all(&woken);
}

void weft__launches_await(const char *call) {
    struct weft__latch turn = {0};
    struct weft__launch_entry entry = {.turn = &turn};
    weft__spin_lock(&launches.lock);
    bool must_wait = launches.entries;
    if (must_wait) weft__list_append(&launches.entries, &entry.link);
    weft__spin_unlock(&launches.lock);
    if (!must_wait) return;
    const struct weft__op_type awaiting = WEFT__LATCH_OP(call);
    weft__wait_shielded(&awaiting, &turn, NULL);
}
