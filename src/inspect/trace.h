/* A trace in memory: a ring of the latest events for each worker. */
#ifndef WEFT_INSPECT_TRACE_H
#define WEFT_INSPECT_TRACE_H

#include <stdio.h>

#include "sched/worker.h"

struct weft__event_record {
    int64_t time;
    uintptr_t subject;  /* the task or 0; for a steal, the victim's index */
    uintptr_t function; /* the task's; for a steal, how many tasks were taken */
    uint32_t flow;      /* for the writer: joins a wake to the turn that it led to */
    uint8_t kind, priority;
    char name[34];
};

_Static_assert(sizeof(struct weft__event_record) == 64, "weft_trace_start gives this size");

/* It outlives each trace, so a worker that is late to see the stop finds it locked or closed. */
struct WEFT__OWN_LINE weft__trace_lane {
    weft__spin lock;
    size_t room; /* 0 unless it is recording */
    uint64_t count;
    uint64_t stolen; /* the worker's count at its last steal */
    struct weft__event_record *events;
};

/* All zero is off. */
struct weft__trace {
    _Atomic uint32_t state; /* whoever makes it busy owns the rest */
    _Atomic(struct weft__trace_lane *) lanes;
    unsigned lane_count, worker_count;
    size_t room;
    int64_t began, ended;
};

void weft__trace_destroy(struct weft__trace *trace);

/* Writes a stopped trace in the Chrome trace format. 0 or -ENOMEM. */
int weft__trace_write(struct weft__trace *trace, FILE *out);

#endif
