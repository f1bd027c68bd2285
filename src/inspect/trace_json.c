/* The Chrome trace format: a thread for each worker, a slice for each turn, an instant for each
 * wake and steal, and an arrow from a task that wakes another to the turn that follows. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "inspect/symbols.h"
#include "inspect/text.h"
#include "inspect/trace.h"
#include "sched/class.h"

enum { NANOS_AS_MICROS = 3 };
/* Before the flows are numbered, this marks the wakes that lie inside a slice. */
#define FLOW_WANTED UINT32_MAX

struct writer {
    struct weft__trace *trace;
    FILE *out;
    struct weft__symbols symbols;
    uintptr_t function; /* the one last looked up */
    struct weft__symbol_text function_name;
    int process;
    unsigned lane;
};

static size_t kept_in(const struct weft__trace *trace, const struct weft__trace_lane *lane) {
    return WEFT__MIN(lane->count, trace->room);
}

/* The oldest that is kept has index 0. */
static struct weft__event_record *event_at(const struct weft__trace *trace,
                                           const struct weft__trace_lane *lane, size_t index) {
    size_t kept = kept_in(trace, lane);
    return &lane->events[kept ? (lane->count + index) % kept : 0];
}

static int compare_by_task(const void *left, const void *right) {
    const struct weft__event_record *a = *(const struct weft__event_record *const *)left;
    const struct weft__event_record *b = *(const struct weft__event_record *const *)right;
    if (a->subject != b->subject) return a->subject < b->subject ? -1 : 1;
    if (a->time != b->time) return a->time < b->time ? -1 : 1;
    return b->kind - a->kind;
}

/* From when on no lane has lost an event. Before that, a wake's own turn may be missing. */
static int64_t whole_since(const struct weft__trace *trace, const struct weft__trace_lane *lanes) {
    int64_t since = trace->began;
    for (unsigned i = 0; i < trace->lane_count; i++)
        if (lanes[i].count > trace->room)
            since = WEFT__MAX(since, event_at(trace, &lanes[i], 0)->time);
    return since;
}

static int number_flows(struct weft__trace *trace, const struct weft__trace_lane *lanes) {
    size_t count = 0;
    for (unsigned i = 0; i < trace->lane_count; i++) count += kept_in(trace, &lanes[i]);
    struct weft__event_record **events = calloc(count + 1, sizeof *events);
    if (!events) return -ENOMEM;
    int64_t since = whole_since(trace, lanes);
    count = 0;
    for (unsigned i = 0; i < trace->lane_count; i++) {
        bool in_slice = false;
        for (size_t at = 0; at < kept_in(trace, &lanes[i]); at++) {
            struct weft__event_record *event = event_at(trace, &lanes[i], at);
            if (event->kind == WEFT__TRACE_RUN) in_slice = event->subject;
            bool wanted = event->kind == WEFT__TRACE_WAKE && in_slice && event->time >= since;
            event->flow = wanted ? FLOW_WANTED : 0;
            if (event->kind != WEFT__TRACE_STEAL && event->subject) events[count++] = event;
        }
    }
    qsort(events, count, sizeof *events, compare_by_task);
    uint32_t flows = 0;
    for (size_t i = 0; events[i]; i++) {
        struct weft__event_record *wake = events[i];
        if (wake->flow != FLOW_WANTED) continue;
        struct weft__event_record *turn = events[i + 1];
        wake->flow = 0;
        if (turn && turn->subject == wake->subject && turn->kind == WEFT__TRACE_RUN)
            wake->flow = turn->flow = ++flows;
    }
    free(events);
    return 0;
}

/* Leaves the object open. */
static void open_event(struct writer *writer, const char *phase, const char *category,
                       const char *name, int64_t time) {
    FILE *out = writer->out;
    fprintf(out, ",\n{\"ph\":\"%s\",\"cat\":\"%s\",\"name\":", phase, category);
    weft__put_json(out, name);
    fprintf(out, ",\"pid\":%d,\"tid\":%u,\"ts\":", writer->process, writer->lane + 1);
    weft__put_decimal(out, (uint64_t)(time - writer->trace->began), NANOS_AS_MICROS);
}

static const char *function_of(struct writer *writer, const struct weft__event_record *event) {
    if (writer->function != event->function)
        writer->function_name =
            weft__symbol_text(weft__symbol_at(&writer->symbols, event->function));
    writer->function = event->function;
    return writer->function_name.text;
}

static const char *label_of(struct writer *writer, const struct weft__event_record *event) {
    return *event->name ? event->name : function_of(writer, event);
}

/* Closes the object. */
static void put_task(struct writer *writer, const struct weft__event_record *event, const char *key,
                     const char *value) {
    fprintf(writer->out, ",\"args\":{\"task\":\"%#" PRIxPTR "\",\"%s\":", event->subject, key);
    weft__put_json(writer->out, value);
    if (event->priority != WEFT_PRIORITY_NORMAL)
        fprintf(writer->out, ",\"priority\":\"%s\"", weft__priority_name(event->priority));
    fputs("}}", writer->out);
}

static void put_flow(struct writer *writer, const struct weft__event_record *event) {
    if (!event->flow) return;
    bool starts = event->kind == WEFT__TRACE_WAKE;
    open_event(writer, starts ? "s" : "f", "flow", "woke", event->time);
    fprintf(writer->out, ",\"id\":%" PRIu32 "%s}", event->flow, starts ? "" : ",\"bp\":\"e\"");
}

static void put_turn(struct writer *writer, const struct weft__event_record *event, int64_t end) {
    open_event(writer, "X", "task", label_of(writer, event), event->time);
    fputs(",\"dur\":", writer->out);
    weft__put_decimal(writer->out, (uint64_t)(end - event->time), NANOS_AS_MICROS);
    put_task(writer, event, "function", function_of(writer, event));
}

static void put_instant(struct writer *writer, const struct weft__event_record *event) {
    const char *name = event->kind == WEFT__TRACE_WAKE ? "wake" : "steal";
    open_event(writer, "i", name, name, event->time);
    fputs(",\"s\":\"t\"", writer->out);
    if (event->kind == WEFT__TRACE_WAKE)
        put_task(writer, event, "name", label_of(writer, event));
    else
        fprintf(writer->out, ",\"args\":{\"from worker\":%" PRIuPTR ",\"tasks\":%" PRIuPTR "}}",
                event->subject, event->function);
}

/* A turn lasts until the lane's next one, or until the worker runs no task. */
static int64_t end_of_turn(const struct weft__trace *trace, const struct weft__trace_lane *lane,
                           size_t index) {
    while (++index < kept_in(trace, lane)) {
        const struct weft__event_record *event = event_at(trace, lane, index);
        if (event->kind == WEFT__TRACE_RUN) return event->time;
    }
    return trace->ended;
}

static void put_lane(struct writer *writer, const struct weft__trace_lane *lane) {
    const struct weft__trace *trace = writer->trace;
    open_event(writer, "M", "__metadata", "thread_name", trace->began);
    fprintf(writer->out, ",\"args\":{\"name\":\"%s %u\"}}",
            writer->lane < trace->worker_count ? "worker" : "spare", writer->lane);
    for (size_t i = 0; i < kept_in(trace, lane) && !ferror(writer->out); i++) {
        const struct weft__event_record *event = event_at(trace, lane, i);
        if (event->kind != WEFT__TRACE_RUN)
            put_instant(writer, event);
        else if (event->subject)
            put_turn(writer, event, end_of_turn(trace, lane, i));
        put_flow(writer, event);
    }
}

int weft__trace_write(struct weft__trace *trace, FILE *out) {
    const struct weft__trace_lane *lanes = weft__peek(&trace->lanes);
    int error = number_flows(trace, lanes);
    if (error) return error;
    struct writer writer = {.trace = trace, .out = out, .process = getpid()};
    fprintf(out,
            "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n"
            "{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":%d,\"args\":{\"name\":",
            writer.process);
    weft__put_json(out, program_invocation_short_name);
    fputs("}}", out);
    for (; writer.lane < trace->lane_count; writer.lane++)
        if (lanes[writer.lane].events) put_lane(&writer, &lanes[writer.lane]);
    fputs("\n]}\n", out);
    const char *advice = weft__symbols_advice(&writer.symbols);
    if (advice) weft__log(WEFT_LOG_WARNING, "weft_trace_stop: %s", advice);
    weft__symbols_clear(&writer.symbols);
    return 0;
}
