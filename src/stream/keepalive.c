/* The kernel sends keepalive probes only while it has nothing else to send. Otherwise it
 * retransmits for a quarter of an hour. TCP_USER_TIMEOUT would shorten that, but it also drops a
 * live peer that only reads nothing. So a watchdog looks at each such stream a few times in its
 * idle time.
 *
 * Streams belong to no runtime, so the watchdog is a thread. It ends within LONGEST_PAUSE of the
 * last one's close. A list's lock comes before a stream's, and keeps the streams in it alive. */
#include "stream/keepalive.h"

#include <limits.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <weft/time.h>

#include "base/clock.h"
#include "base/system.h"
#include "sched/class.h"
#include "stream/stream.h"

#define LONGEST_PAUSE WEFT_SECONDS(5)

enum { LISTS = 64, LOOKS_PER_IDLE = 3 };

struct weft__keepalive {
    struct weft__link link;
    weft_stream *stream;
    int64_t idle, looked_at;
    unsigned round; /* the last that came to it */
    unsigned forks; /* if this is not the process's count, it is in a parent's list */
};

static struct WEFT__OWN_LINE list {
    weft__spin lock;
    struct weft__link *entries;
} lists[LISTS];

static struct {
    pthread_mutex_t lock;
    bool is_running;
    unsigned forks;
    _Atomic int64_t pause;      /* from this round to the next; written under the lock */
    _Atomic uint32_t shortened; /* a futex, which counts the times that `pause` was */
} watchdog = {PTHREAD_MUTEX_INITIALIZER, .pause = WEFT_FOREVER};

static struct list *list_of(const weft_stream *stream) {
    return &lists[(unsigned)stream->source.fd % LISTS];
}

static bool is_peer_dead(const struct weft__keepalive *entry) {
    struct tcp_info info = {0};
    if (getsockopt(entry->stream->source.fd, IPPROTO_TCP, TCP_INFO, &info,
                   &(socklen_t){sizeof info}))
        return false;
    int64_t silence = WEFT_MS(WEFT__MIN(info.tcpi_last_ack_recv, info.tcpi_last_data_recv));
    return WEFT__MAX(info.tcpi_retransmits, info.tcpi_probes) >= WEFT__KEEPALIVE_PROBES &&
           silence >= 2 * entry->idle;
}

/* The reset drops what the socket holds, though the peer was told that it had arrived. */
static void save_input(weft_stream *stream) {
    struct weft__bytes **queue = weft__stream_kernel_queue(stream);
    if (stream->ending || stream->fault || weft__stream_is_receiving(stream)) return;
    for (ssize_t count = 1; count > 0 && weft__bytes_reserve(queue, WEFT__BULK_SIZE);) {
        count = weft__kernel_read(stream, (*queue)->data + (*queue)->end, WEFT__BULK_SIZE);
        weft__bytes_commit(queue, count > 0 ? (size_t)count : 0);
    }
}

static void time_out(weft_stream *stream, struct weft__tasks *woken) {
    weft__stream_lock(stream);
    if (!stream->is_closed) {
        save_input(stream);
        if (!stream->ending) weft__stream_end_input(stream, -ETIMEDOUT);
        weft__stream_fail_writes(stream, -ETIMEDOUT);
        weft__stream_wake(stream, woken);
    }
    weft__stream_unlock(stream);
}

/* Comes to the list's first entry, and moves it to the back. Gives how soon that needs another
 * look, or 0 once the round has come to them all. */
static int64_t visit_next(struct list *list, unsigned round, int64_t now) {
    struct weft__tasks woken = {0};
    int64_t pause = 0;
    weft__spin_lock(&list->lock);
    struct weft__link *first = list->entries;
    struct weft__keepalive *entry =
        first ? WEFT__CONTAINER_OF(first, struct weft__keepalive, link) : NULL;
    if (entry && entry->round != round) {
        entry->round = round;
        list->entries = first->next;
        pause = entry->idle / LOOKS_PER_IDLE;
        bool is_due = now - entry->looked_at >= pause;
        if (is_due) entry->looked_at = now;
        if (is_due && is_peer_dead(entry)) time_out(entry->stream, &woken);
    }
    weft__spin_unlock(&list->lock);
    weft__wake_all(&woken);
    return pause;
}

static int64_t look_at_all(unsigned round, int64_t now) {
    int64_t shortest = WEFT_FOREVER;
    for (size_t i = 0; i < LISTS; i++)
        for (int64_t pause; (pause = visit_next(&lists[i], round, now));)
            shortest = WEFT__MIN(shortest, pause);
    return shortest;
}

/* A round starts with `pause` at WEFT_FOREVER, so each entry that it misses asks for its own. */
static bool run_round(unsigned round) {
    pthread_mutex_lock(&watchdog.lock);
    weft__store(&watchdog.pause, WEFT_FOREVER, seq_cst);
    pthread_mutex_unlock(&watchdog.lock);
    int64_t began = weft__clock();
    int64_t pause = look_at_all(round, began);

    pthread_mutex_lock(&watchdog.lock);
    pause = WEFT__MIN(pause, weft__peek(&watchdog.pause));
    weft__store(&watchdog.pause, pause, seq_cst);
    watchdog.is_running = pause != WEFT_FOREVER;
    uint32_t seen = weft__peek(&watchdog.shortened);
    pthread_mutex_unlock(&watchdog.lock);
    if (pause == WEFT_FOREVER) return false;
    weft__futex_wait(&watchdog.shortened, seen, began + WEFT__MIN(pause, LONGEST_PAUSE));
    return true;
}

static void *run_watchdog(void *unused) {
    weft__thread_name("weft-keepalive");
    static unsigned round; /* it goes on from one thread to the next; 0 is for new entries */
    do round = round == UINT_MAX ? 1 : round + 1;
    while (run_round(round));
    return unused;
}

static void forget_in_child(void) {
    memset(lists, 0, sizeof lists);
    pthread_mutex_init(&watchdog.lock, NULL);
    watchdog.is_running = false;
    watchdog.forks++;
    weft__poke(&watchdog.pause, WEFT_FOREVER);
}

static void follow_forks(void) {
    pthread_atfork(NULL, NULL, forget_in_child);
}

static int ask_for_look(int64_t pause) {
    if (pause >= weft__load(&watchdog.pause, seq_cst)) return 0;
    pthread_mutex_lock(&watchdog.lock);
    pthread_t thread;
    int error = watchdog.is_running ? 0 : weft__thread_start(&thread, true, run_watchdog, NULL);
    if (!error && !watchdog.is_running) pthread_detach(thread);
    if (!error && pause < weft__peek(&watchdog.pause)) {
        watchdog.is_running = true;
        weft__store(&watchdog.pause, pause, seq_cst);
        weft__fetch_add(&watchdog.shortened, 1);
        weft__futex_wake(&watchdog.shortened);
    }
    pthread_mutex_unlock(&watchdog.lock);
    return error;
}

/* Puts `entry`, which may be NULL, in the place of the stream's, and frees the one that is left
 * over. Gives -EBADF if a close has come first, since nobody would take a new entry out again. */
static int replace(weft_stream *stream, struct weft__keepalive *entry) {
    struct list *list = list_of(stream);
    weft__spin_lock(&list->lock);
    weft__stream_lock(stream);
    bool is_late = entry && stream->is_closed;
    struct weft__keepalive *old = is_late ? entry : stream->keepalive;
    if (!is_late) {
        if (old && old->forks == watchdog.forks) weft__list_remove(&list->entries, &old->link);
        if (entry) weft__list_append(&list->entries, &entry->link);
        stream->keepalive = entry;
    }
    weft__stream_unlock(stream);
    weft__spin_unlock(&list->lock);
    free(old);
    return is_late ? -EBADF : 0;
}

int weft__keepalive_set(weft_stream *stream, int64_t idle) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (stream->kind != WEFT__TCP) return 0;
    struct weft__keepalive *entry = NULL;
    if (idle) {
        pthread_once(&once, follow_forks);
        entry = malloc(sizeof *entry);
        if (!entry) return -ENOMEM;
        *entry = (struct weft__keepalive){.stream = stream, .idle = idle, .forks = watchdog.forks};
    }
    int error = replace(stream, entry);
    if (error || !idle) return error;
    weft__foreground_begin(); /* the thread would inherit a background task's nice value */
    error = ask_for_look(idle / LOOKS_PER_IDLE);
    weft__foreground_end();
    return error;
}

void weft__keepalive_stop(weft_stream *stream) {
    if (stream->kind == WEFT__TCP && stream->keepalive) replace(stream, NULL);
}
