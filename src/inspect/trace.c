/* Recording. A lane's lock is its worker's alone until the trace stops. */
#include "inspect/trace.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <weft/trace.h>

#include "base/clock.h"
#include "base/hush.h"
#include "base/system.h"
#include "blocking/blocking.h"
#include "inspect/inspector.h"
#include "inspect/memory.h"
#include "sched/class.h"
#include "sched/scheduler.h"

enum { OFF, BUSY, ON, STOPPED };
enum { USUAL_EVENTS = 1 << 16, MOST_EVENTS = 1 << 26 };

static struct weft__trace *trace_of(weft_runtime *runtime) {
    return &runtime->observer.inspector->trace;
}

static bool map_events(struct weft__trace_lane *lane, size_t room) {
    lane->events = weft__map(room * sizeof *lane->events, 1);
    return lane->events != NULL;
}

/* A long name is cut between two characters. */
static void copy_name(struct weft__event_record *event, const char *name) {
    size_t length = strnlen(name, sizeof event->name - 1);
    for (int back = 0; back < 3 && length && (name[length] & 0xc0) == 0x80; back++) length--;
    memcpy(event->name, name, length);
}

static void record(struct weft__worker *worker, enum weft__trace_kind kind, void *subject) {
    /* Acquire: pairs with make_lanes. */
    struct weft__trace_lane *lanes = weft__load(&trace_of(worker->runtime)->lanes, acquire);
    if (!lanes) return;
    struct weft__trace_lane *lane = &lanes[worker->index];
    weft__spin_lock(&lane->lock);
    /* Few spares ever exist, so their rings are made on demand. */
    if (lane->room && !lane->events && !map_events(lane, lane->room)) lane->room = 0;
    if (lane->room) {
        struct weft__event_record *event = &lane->events[lane->count++ % lane->room];
        *event = (struct weft__event_record){.time = weft__clock(), .kind = (uint8_t)kind};
        if (kind == WEFT__TRACE_STEAL) {
            event->subject = ((struct weft__worker *)subject)->index;
            event->function = weft__peek(&worker->counts.stolen) - lane->stolen;
            lane->stolen += event->function;
        } else if (subject) {
            weft_task *task = subject;
            event->subject = (uintptr_t)task;
            event->function = weft__glance(&task->body);
            event->priority = (uint8_t)weft__priority_of(task);
            copy_name(event, weft_task_name(task));
        }
    }
    weft__spin_unlock(&lane->lock);
}

static bool make_lanes(struct weft__trace *trace, weft_runtime *runtime) {
    if (weft__peek(&trace->lanes)) return true;
    unsigned count = runtime->slot_capacity;
    struct weft__trace_lane *lanes = aligned_alloc(WEFT__CACHE_LINE, count * sizeof *lanes);
    if (!lanes) return false;
    memset(lanes, 0, count * sizeof *lanes);
    trace->lane_count = count;
    trace->worker_count = runtime->worker_count;
    weft__store(&trace->lanes, lanes, release); /* pairs with record */
    return true;
}

/* With a `room` of 0, no worker touches a ring once this has returned. */
static void set_recording(struct weft__trace *trace, weft_runtime *runtime, size_t room) {
    struct weft__trace_lane *lanes = weft__peek(&trace->lanes);
    weft__spin_lock(&runtime->roster); /* a new spare takes its tracer from worker 0 */
    for (unsigned i = 0; i < trace->lane_count; i++) {
        struct weft__worker *worker = i < weft__slot_count(runtime) ? runtime->workers[i] : NULL;
        weft__spin_lock(&lanes[i].lock);
        lanes[i].room = room;
        lanes[i].stolen = worker ? weft__peek(&worker->counts.stolen) : 0;
        weft__spin_unlock(&lanes[i].lock);
        if (worker) weft__poke(&worker->tracer, room ? record : NULL);
    }
    weft__spin_unlock(&runtime->roster);
}

static void drop_events(struct weft__trace *trace) {
    struct weft__trace_lane *lanes = weft__peek(&trace->lanes);
    for (unsigned i = 0; i < trace->lane_count; i++) {
        if (lanes[i].events) munmap(lanes[i].events, trace->room * sizeof *lanes[i].events);
        lanes[i].events = NULL;
        lanes[i].count = 0;
    }
}

void weft__trace_destroy(struct weft__trace *trace) {
    drop_events(trace);
    free(weft__peek(&trace->lanes));
}

int weft_trace_start(weft_runtime *runtime, size_t events) {
    struct weft__trace *trace = trace_of(runtime);
    if (events > MOST_EVENTS) return -EINVAL;
    if (!weft__cas(&trace->state, &(uint32_t){OFF}, BUSY)) return -EALREADY;
    trace->room = events ? events : USUAL_EVENTS;
    bool mapped = make_lanes(trace, runtime);
    for (unsigned i = 0; mapped && i < runtime->worker_count; i++)
        mapped = map_events(&weft__peek(&trace->lanes)[i], trace->room);
    if (!mapped) {
        drop_events(trace);
        weft__store(&trace->state, OFF, seq_cst);
        return -ENOMEM;
    }
    trace->began = weft__clock();
    set_recording(trace, runtime, trace->room);
    struct weft__worker *worker = weft__this_worker();
    if (worker && worker->runtime == runtime) record(worker, WEFT__TRACE_RUN, weft_self());
    weft__store(&trace->state, ON, seq_cst);
    return 0;
}

struct destination {
    struct weft__trace *trace;
    const char *path;
};

static int save(void *arg) {
    const struct destination *destination = arg;
    FILE *out = fopen(destination->path, "we");
    if (!out) return -errno;
    struct weft__hush hush;
    weft__hush_begin(&hush);
    int error = weft__trace_write(destination->trace, out);
    if (!error && fflush(out) != 0) error = -errno;
    if (!error && ferror(out)) error = -EIO;
    if (fclose(out) != 0 && !error) error = -errno;
    weft__hush_end(&hush, error != 0);
    return error;
}

int weft_trace_stop(weft_runtime *runtime, const char *path) {
    struct weft__trace *trace = trace_of(runtime);
    if (weft__cas(&trace->state, &(uint32_t){ON}, BUSY)) {
        set_recording(trace, runtime, 0);
        trace->ended = weft__clock();
    } else if (!weft__cas(&trace->state, &(uint32_t){STOPPED}, BUSY)) {
        return -EINVAL;
    }
    struct destination destination = {trace, path};
    int error = path ? weft__blocking_shielded(WEFT__LANE_FILES, __func__, save, &destination) : 0;
    if (!error) drop_events(trace);
    weft__store(&trace->state, error ? STOPPED : OFF, seq_cst);
    return error;
}
