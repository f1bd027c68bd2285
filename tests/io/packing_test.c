/* Which loads make a worker give a socket to another. The loads are written, not measured. */
#include "io/packing.h"

#include "sched/mail.h"
#include "sched/run.h"
#include "stream/stream.h"
#include "support/streams.h"

static const struct trial {
    const char *name;
    unsigned giver;
    int64_t busy_time, sleeps;
    int64_t age; /* of the other's word that it is restless */
    bool is_pinned, moves;
} trials[] = {
    {"both are restless", 1, WEFT_US(400), 20, .moves = true},
    {"the giver is busy", 1, WEFT_US(600), 20},
    {"the giver seldom sleeps", 1, WEFT_US(100), 4},
    {"the other was restless long ago", 1, WEFT_US(400), 20, WEFT_MS(3)},
    {"the other has the higher index", 0, WEFT_US(400), 20},
    {"the reader is pinned", 1, WEFT_US(400), 20, .is_pinned = true},
};

/* A thief may take it on the way. */
static struct weft__hub *go_to(unsigned index) {
    for (struct weft__worker *at; weft__worker_index(at = weft__this_worker()) != index;) {
        weft__mail(weft_runtime_current()->workers[index], weft_self());
        weft__park(at, weft__worker_task(at));
    }
    return weft__hub_for_watches();
}

static struct weft__hub *watcher_of(weft_stream *stream) {
    return stream->source.ring_hub ? stream->source.ring_hub : stream->source.set_hub;
}

/* As a read does that is about to park. */
static struct weft__hub *watch(weft_stream *stream) {
    weft__stream_lock(stream);
    CHECK_EQ(weft__stream_await_input(stream), -EAGAIN);
    struct weft__hub *hub = watcher_of(stream);
    weft__stream_unlock(stream);
    return hub;
}

static void try_out(const struct trial *trial, struct link link) {
    struct weft__hub *other = go_to(!trial->giver);
    struct weft__hub *own = go_to(trial->giver);
    CHECK(watch(link.far) == own);
    if (trial->is_pinned) CHECK_OK(weft_pin()); /* the first that is pinned stays */

    int64_t now = weft__worker_now(own->owner);
    own->load =
        (struct weft__load){now - WEFT__MONITOR_TIME,
                            weft__worker_busy_time(own->owner) - trial->busy_time, trial->sleeps};
    other->restless_at = now - trial->age;
    weft__hub_of(own->runtime->poller)->restless = other;
    CHECK(watch(link.far) == (trial->moves ? other : own));

    if (trial->is_pinned) weft_unpin();
    say(link.near, "it is still heard");
    hear(link.far, "it is still heard");
}

static int try_each(void *unused) {
    (void)unused;
    for (size_t i = 0; i < 2 * WEFT__COUNT_OF(trials); i++) {
        struct link link = link_open(i % 2 ? LINK_UNIX : LINK_TCP);
        check_context("%s, on link %zu", trials[i / 2].name, i % 2);
        try_out(&trials[i / 2], link);
        link_close(link);
    }
    return 0;
}

Test(packing, a_restless_worker_gives_a_socket_to_an_earlier_one_that_is_restless_too) {
    unsetenv("WEFT_IO"); /* with which, as on an old kernel, workers watch nothing */
    unsetenv("WEFT_KERNEL");
    run_on(2, try_each, NULL);
}
