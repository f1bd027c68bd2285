/* Threads beyond the fixed workers, and when there are how many.
 *
 * A spare takes the place of a worker that is asleep in the kernel inside a task. A stand-in serves
 * short tasks while all the others are stuck; the kernel then shares the cores. A background thread
 * runs that class, at a high nice value. */
#ifndef WEFT_SCHED_HELPERS_H
#define WEFT_SCHED_HELPERS_H

#include "sched/quota.h"

/* A worker that is awake may be:
 *
 *     stuck    in the same turn as at the last look, or in one that is expected to hold it
 *     held     stuck through its task's doing, and not just kept off its core by the host
 *     endless  held for a WEFT__ENDLESS_TURN
 *     blocked  asleep in the kernel inside a task at two looks in a row, in one turn or several
 *     starved  off its core since the last look, or at home all that time
 *
 * What one look of the monitor has seen of some workers that are on duty. */
struct weft__headcount {
    unsigned on_duty, idle, stuck, held, blocked;
    unsigned endless, starved;
    unsigned newly_asleep; /* inside a task, for up to WEFT__INVERSION_LOOKS */
    size_t waiting;        /* ready tasks */
};

struct weft__census {
    struct weft__headcount workers; /* the fixed ones and the spares */
    struct weft__headcount stand_ins, background;
    int64_t now;
};

/* The monitor's memory from one look to the next. All zero is a valid start. */
struct weft__staffing {
    unsigned surplus_looks; /* in a row, that found more spares than are needed */
    int64_t needed_until;   /* for a stand-in */
    int64_t all_blocked_since, background_held_since, starved_since;
    struct weft__quota_account quota;
    bool has_warned, has_told_of_hang;
};

/* For the monitor. Returns whether it must look again even if no worker is awake. */
bool weft__staff(weft_runtime *runtime, struct weft__staffing *staffing,
                 const struct weft__census *census);

/* For a thread that is not a background thread, unless those exist: starts them if need be. False
 * if the host allows none. */
bool weft__start_background(weft_runtime *runtime);

#endif
