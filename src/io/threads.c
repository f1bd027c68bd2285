/* Others ask a thread for work by changing a word and then waking its hub, which remembers a wake
 * that comes early. The thread reads the words after each wait. */
#include "io/threads.h"

#include <stdlib.h>

#include "base/system.h"
#include "io/ring.h"

struct WEFT__OWN_LINE weft__io_thread {
    struct weft__hub *hub;
    pthread_t id;
    unsigned group;
    _Atomic bool must_exit;
    _Atomic uint32_t stuck; /* a bit for each worker of the group that is to be rescued */
};

static void wake(struct weft__io_thread *thread) {
    thread->hub->poller.calls->wake(&thread->hub->poller);
}

static void rescue_stuck(struct weft__io_thread *thread) {
    if (!weft__load(&thread->stuck, seq_cst)) return;
    struct weft__worker **workers =
        thread->hub->runtime->workers + (size_t)thread->group * WEFT__WORKERS_PER_IO_THREAD;
    for (uint32_t stuck = weft__swap(&thread->stuck, 0); stuck; stuck &= stuck - 1)
        weft__hub_rescue(weft__hub_of(weft__worker_poller(workers[__builtin_ctz(stuck)])));
}

static void *serve(void *arg) {
    struct weft__io_thread *thread = arg;
    struct weft__poller *poller = &thread->hub->poller;
    weft__thread_name("weft-io-%u", thread->group);
    while (!weft__load(&thread->must_exit, seq_cst)) {
        poller->calls->wait(poller, WEFT_FOREVER);
        poller->calls->poll(poller, SIZE_MAX);
        rescue_stuck(thread);
    }
    poller->calls->retire(poller);
    return NULL;
}

void weft__hub_list(struct weft__hub *first, struct weft__hub *hub) {
    struct weft__hub *next = weft__load(&first->next_hub, seq_cst);
    do weft__poke(&hub->next_hub, next);
    while (!weft__cas(&first->next_hub, &next, hub));
}

static bool start(struct weft__io_thread *thread, struct weft__hub *first) {
    if (weft__hub_open(&thread->hub, first->runtime, NULL) != 0) return false;
    bool is_ready = !first->ring || weft__ring_attach_new(thread->hub, true) == 0;
    if (!is_ready || weft__thread_start(&thread->id, true, serve, thread) != 0) {
        weft__hub_close(thread->hub);
        return false;
    }
    weft__hub_list(first, thread->hub);
    return true;
}

void weft__io_threads_start(struct weft__hub *first) {
    unsigned wanted = (weft__worker_count(first->runtime) - 1) / WEFT__WORKERS_PER_IO_THREAD;
    if (!wanted) return;
    first->threads = aligned_alloc(WEFT__CACHE_LINE, wanted * sizeof *first->threads);
    while (first->threads && first->thread_count < wanted) {
        struct weft__io_thread *thread = &first->threads[first->thread_count];
        *thread = (struct weft__io_thread){.group = first->thread_count + 1};
        if (!start(thread, first)) return;
        first->thread_count++;
    }
}

void weft__io_threads_stop(struct weft__hub *first) {
    for (unsigned i = 0; i < first->thread_count; i++) {
        weft__store(&first->threads[i].must_exit, true, seq_cst);
        wake(&first->threads[i]);
    }
    for (unsigned i = 0; i < first->thread_count; i++) pthread_join(first->threads[i].id, NULL);
    free(first->threads);
    first->threads = NULL;
    first->thread_count = 0;
}

static struct weft__hub *first_hub_of(const struct weft__worker *worker) {
    return weft__hub_of(weft__worker_runtime(worker)->poller);
}

static unsigned group_of(const struct weft__worker *worker) {
    return weft__worker_index(worker) / WEFT__WORKERS_PER_IO_THREAD;
}

struct weft__hub *weft__io_hub_of(const struct weft__worker *worker) {
    struct weft__hub *first = first_hub_of(worker);
    unsigned group = group_of(worker) % (first->thread_count + 1);
    return group ? first->threads[group - 1].hub : first;
}

void weft__io_rescue(struct weft__poller *poller, size_t room) {
    weft__poke(&weft__hub_of(poller)->rescue_room, room);
    struct weft__worker *owner = weft__hub_of(poller)->owner;
    struct weft__hub *first = first_hub_of(owner);
    unsigned group = group_of(owner);
    if (!group || group > first->thread_count) {
        weft__hub_rescue(weft__hub_of(poller));
        return;
    }
    struct weft__io_thread *thread = &first->threads[group - 1];
    uint32_t bit = UINT32_C(1) << weft__worker_index(owner) % WEFT__WORKERS_PER_IO_THREAD;
    if (!weft__fetch_or(&thread->stuck, bit)) wake(thread);
}
