/* The search. One schedule is the default: a thread runs until it waits, the next in turn follows,
 * time passes only when all wait, and a load gives the newest value. Every other schedule is a list
 * of deviations from that one, and the search tries all lists up to a length, shortest first.
 *
 * Each single deviation is tried. For longer lists there is a dynamic partial-order reduction: a
 * switch before a step is tried only once some run has shown that step in conflict with a later one
 * of another thread. Points are taken from last to first, so each run can ask for earlier ones. */
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "model/engine/engine.h"

enum { LARGEST_BOUND = 8, MOST_POINTS = 50000 };

static struct search {
    model_scenario *scenario;
    int variant;
    unsigned bound;
    size_t schedules;

    struct deviation {
        unsigned point, option;
    } plan[LARGEST_BOUND];
    unsigned planned, taken;
    bool has_ended;
    struct point {
        uint8_t options, wanted; /* masks */
    } points[MOST_POINTS];       /* of the plan's run, up to where its extensions part from it */
    char failure[512];
} search;

unsigned model_point;
bool model_has_begun, model_traces;

void model_begin(void) {
    model_has_begun = true;
}

void model_end(void) {
    search.has_ended = true;
}

void model_trace(const char *format, ...) {
    if (!model_traces || !model_has_begun) return;
    va_list args;
    va_start(args, format);
    fprintf(stderr, "%*s%u: ", (int)model_self->id * 2, "", model_self->id);
    vfprintf(stderr, format, args);
    fputc('\n', stderr);
    va_end(args);
}

void model_fail(const char *format, ...) {
    va_list args;
    va_start(args, format);
    vsnprintf(search.failure, sizeof search.failure, format, args);
    va_end(args);
    model_stop();
}

void model_expect_equal(long got, long wanted, const char *where) {
    if (got != wanted) model_fail("%s is %ld, not %ld", where, got, wanted);
}

void model_want(unsigned point, const struct thread *thread) {
    struct point *at = &search.points[point];
    /* One that could not have run there may be woken by any of the others. */
    at->wanted |= at->options & 1U << thread->id ? (uint8_t)(1U << thread->id) : at->options;
}

bool model_may_deviate(void) {
    if (!model_has_begun || search.has_ended) return false;
    if (++model_point == MOST_POINTS) model_fail("a livelock: the run does not end");
    if (search.taken < search.planned) return search.plan[search.taken].point == model_point;
    return search.taken < search.bound;
}

int model_deviate(unsigned options, bool are_wanted) {
    if (search.taken == search.planned) {
        are_wanted |= search.bound == 1;
        search.points[model_point] = (struct point){(uint8_t)options, are_wanted ? UINT8_MAX : 0};
        return -1;
    }
    unsigned option = search.plan[search.taken++].option;
    if (!(options & 1U << option)) model_fail("the scenario does not repeat");
    model_trace("DEVIATION %u", search.taken);
    return (int)option;
}

static void *first_thread(void *unused) {
    (void)unused;
    search.scenario(search.variant);
    model_compute(1); /* the others go on until they wait, and so show their conflicts */
    if (search.taken < search.planned) model_fail("the scenario does not repeat");
    model_stop();
}

static bool run_plan(unsigned length) {
    search.planned = length;
    search.taken = model_point = 0;
    search.failure[0] = '\0';
    model_has_begun = search.has_ended = false;
    model_reset_heap();
    model_reset_atomics();
    model_reset_kernel();
    model_run(first_thread);
    return !search.failure[0];
}

/* Runs the plan, and all that extend it. */
static bool explore(unsigned length) {
    search.schedules += length == search.bound; /* the shorter ones have been counted */
    if (!run_plan(length)) return false;
    if (length == search.bound) return true;
    unsigned first = length ? search.plan[length - 1].point + 1 : 1;
    for (unsigned point = model_point; point >= first; point--) {
        const struct point *at = &search.points[point];
        for (unsigned tried = 0, left; (left = at->options & at->wanted & ~tried);) {
            search.plan[length] = (struct deviation){point, (unsigned)__builtin_ctz(left)};
            tried |= left & -left;
            if (!explore(length + 1)) return false;
        }
    }
    return true;
}

static void on_crash(int number) {
    model_fail("signal %d", number);
}

const char *model_search(model_scenario *scenario, unsigned bound, int variant) {
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = on_crash, .sa_flags = SA_NODEFER}, NULL);
    search.scenario = scenario;
    search.variant = variant;
    search.schedules = 0;
    for (search.bound = 0; search.bound <= WEFT__MIN(bound, LARGEST_BOUND); search.bound++)
        if (!explore(0)) return search.failure;
    return NULL;
}

bool model_check(const char *name, model_scenario *scenario, const unsigned bounds[],
                 int variants) {
    const char *deeper = secure_getenv("WEFT_MODEL_DEEPER");
    unsigned extra = deeper ? (unsigned)strtoul(deeper, NULL, 10) : 0;
    size_t schedules = 0;
    for (int variant = 0; variant < variants; variant++) {
        if (!model_search(scenario, bounds[variant] ? bounds[variant] + extra : 0, variant)) {
            schedules += search.schedules;
            continue;
        }
        model_traces = true;
        run_plan(search.planned);
        fprintf(stderr, "%s, variant %d, fails after %u deviations: %s\n", name, variant,
                search.planned, search.failure);
        return false;
    }
    printf("%8zu schedules in %4.1f s: %s\n", schedules, (double)clock() / CLOCKS_PER_SEC, name);
    return fflush(stdout) == 0;
}
