/* The shapes: tasks that work. benches/README.md says what each does. */
#ifndef BENCHES_SHAPES_H
#define BENCHES_SHAPES_H

#include "../c/work.h"
#include "peer.h"

/* The command line. `last` is a server's port, or the rounds of a whole run; 0 if not given. */
extern struct arguments { long rounds, count, last; } given;

/* Gives nanoseconds, or never returns. Each list ends with an entry that has no name. */
struct shape {
    const char *name;
    double (*run)(void);
};

extern const struct shape flow_shapes[], serve_shapes[], mixed_shapes[], fork_shapes[],
    inversion_shapes[];

/* Runs `count` children of `body(arg)` in a group, and gives the result of its join. */
int each(long count, weft_fn *body, void *arg);

/* A task that works for as many rounds as its argument says. */
int work_once(void *rounds);

/* The median time of `repeats` calls, each after an idle `pause`. */
double median_time(int repeats, int64_t pause, void (*step)(void));

#endif
