/* Folds what a survey sees, and puts it into words. */
#include "inspect/dump.h"

#include <inttypes.h>
#include <search.h>
#include <stdlib.h>
#include <weft/time.h>

#include "blocking/blocking.h"
#include "inspect/survey.h"
#include "inspect/symbols.h"
#include "inspect/text.h"
#include "sched/scheduler.h"

enum { NAMES_SHOWN = 8 };

/* Times from the moment of the dump. */
struct span {
    int64_t least, most;
    size_t count;
};

struct fold {
    struct weft__sighting first; /* what its tasks do not share is NULL here */
    size_t count, order;
    struct span deadlines, wakes;
    char *names[NAMES_SHOWN];
    size_t name_count;
    size_t unlisted; /* tasks whose name, or lack of one, is not among those */
    struct fold *next;
};

struct dump {
    weft_runtime *runtime;
    int64_t now;
    void *tree;
    struct fold *folds;
    size_t fold_count, tasks;
    size_t in_state[WEFT__TASK_UNSTARTED + 1];
    struct weft__symbols symbols;
    FILE *out;
};

static const char *const state_names[] = {"running", "waiting", "ready", "not started"};

static int compare_sightings(const void *left, const void *right) {
    const struct weft__sighting *a = left;
    const struct weft__sighting *b = right;
    int order = memcmp(&a->likeness, &b->likeness, sizeof a->likeness);
    if (order) return order;
    if (a->backtrace.count != b->backtrace.count)
        return a->backtrace.count < b->backtrace.count ? -1 : 1;
    return memcmp(a->backtrace.pcs, b->backtrace.pcs, a->backtrace.count * sizeof(uintptr_t));
}

/* NULL without memory. */
static struct fold *fold_for(struct dump *dump, const struct weft__sighting *sighting) {
    void **found = tfind(sighting, &dump->tree, compare_sightings);
    if (found) return *found;
    struct fold *fold = malloc(sizeof *fold);
    if (!fold) return NULL;
    *fold = (struct fold){.first = *sighting, .order = dump->fold_count++, .next = dump->folds};
    if (tsearch(fold, &dump->tree, compare_sightings)) return dump->folds = fold;
    free(fold);
    return NULL;
}

static void free_fold(void *arg) {
    struct fold *fold = arg;
    for (size_t i = 0; i < fold->name_count; i++) free(fold->names[i]);
    free(fold);
}

static void widen(struct span *span, int64_t time, int64_t now) {
    if (time == WEFT_FOREVER) return;
    int64_t left = time > now ? time - now : 0;
    span->least = span->count++ ? WEFT__MIN(span->least, left) : left;
    span->most = WEFT__MAX(span->most, left);
}

static int add_name(struct fold *fold, const char *name) {
    for (size_t i = 0; i < fold->name_count; i++)
        if (strncmp(fold->names[i], name, WEFT__NAME_ROOM - 1) == 0) return 0;
    if (!*name || fold->name_count == NAMES_SHOWN) {
        fold->unlisted++;
        return 0;
    }
    char *copy = strndup(name, WEFT__NAME_ROOM - 1);
    if (!copy) return -ENOMEM;
    fold->names[fold->name_count++] = copy;
    return 0;
}

static int add_sighting(const struct weft__sighting *sighting, void *arg) {
    struct dump *dump = arg;
    struct fold *fold = fold_for(dump, sighting);
    if (!fold) return -ENOMEM;
    dump->tasks++;
    dump->in_state[sighting->likeness.state]++;
    fold->count++;
    if (fold->first.object != sighting->object) fold->first.object = NULL;
    if (fold->first.group != sighting->group) fold->first.group = NULL;
    widen(&fold->deadlines, sighting->deadline, dump->now);
    widen(&fold->wakes, sighting->wake_at, dump->now);
    return add_name(fold, weft_task_name(sighting->task));
}

static struct weft__symbol_text name_of(struct dump *dump, uintptr_t address) {
    return weft__symbol_text(weft__symbol_at(&dump->symbols, address));
}

/* To three or four digits. */
static void put_duration(FILE *out, int64_t duration) {
    static const char *const units[] = {"us", "ms", "s"};
    uint64_t thousandths = (uint64_t)duration;
    size_t unit = 0;
    for (; thousandths >= 1000000 && unit < WEFT__COUNT_OF(units) - 1; unit++) thousandths /= 1000;
    uint64_t step = thousandths >= 100000 ? 1000 : thousandths >= 10000 ? 100 : 10;
    weft__put_decimal(out, (thousandths + step / 2) / step * step, 3);
    fprintf(out, " %s", units[unit]);
}

static void put_span(FILE *out, const char *what, const struct span *span, size_t of) {
    if (!span->count) return;
    fprintf(out, "  %s: %s", what, span->most ? "in " : "passed");
    if (span->most) put_duration(out, span->least);
    if (span->most != span->least) {
        fputs(" to ", out);
        put_duration(out, span->most);
    }
    if (span->count != of) fprintf(out, ", for %zu of them", span->count);
    fputc('\n', out);
}

static void put_names(FILE *out, const struct fold *fold) {
    if (fold->count == 1)
        fprintf(out, "task %p", (void *)fold->first.task);
    else
        fprintf(out, "%zu tasks", fold->count);
    for (size_t i = 0; i < fold->name_count; i++) {
        fputs(i ? ", " : " ", out);
        weft__put_quoted(out, fold->names[i]);
    }
    if (fold->name_count && fold->unlisted) fprintf(out, " and %zu more", fold->unlisted);
    if (fold->count == 1 && fold->first.id) fprintf(out, " (id %" PRIu64 ")", fold->first.id);
}

static void put_state(struct dump *dump, const struct weft__sighting *sighting) {
    FILE *out = dump->out;
    const struct weft__likeness *likeness = &sighting->likeness;
    fprintf(out, ": %s", state_names[likeness->state]);
    if (sighting->turn.task) fprintf(out, " on worker %u", likeness->worker);
    fputs(weft__activity_text(likeness->activity), out);
    for (size_t i = 0; i < WEFT__MOST_CALLS && likeness->calls[i]; i++)
        fprintf(out, " %s %s", i ? "or" : "in", likeness->calls[i]);
    if (sighting->object) fprintf(out, " on %s", name_of(dump, (uintptr_t)sighting->object).text);
    if (likeness->stackless) fputs(", with no stack", out);
    if (likeness->cancelled) fputs(", cancelled", out);
    if (likeness->shielded) fputs(", shielded", out);
    if (likeness->pinned) fputs(", pinned", out);
    if (likeness->priority) fprintf(out, ", %s", likeness->priority);
    fputc('\n', out);
}

static void put_group(struct dump *dump, const struct weft__sighting *sighting) {
    FILE *out = dump->out;
    if (!sighting->owner) return;
    if (sighting->group)
        fprintf(out, "  group: %p of task %p ", sighting->group, sighting->owner);
    else
        fprintf(out, "  groups: several, of tasks like %p ", sighting->owner);
    if (*sighting->owner_name) {
        weft__put_quoted(out, sighting->owner_name);
        fputc(' ', out);
    }
    fprintf(out, "(%s)\n", name_of(dump, sighting->likeness.owner_function).text);
}

/* What the library has inlined into its own calls is left out. */
static void put_frame(struct dump *dump, struct weft__symbol symbol, uintptr_t pc) {
    struct weft__source_line lines[WEFT__MOST_INLINED + 1];
    size_t inlined = weft__source_lines(&dump->symbols, pc, lines) - 1;
    bool is_ours = symbol.name && strncmp(symbol.name, "weft_", 5) == 0;
    for (size_t i = 0; !is_ours && i < inlined; i++)
        fprintf(dump->out, "    %s (inlined)%s\n",
                weft__symbol_text((struct weft__symbol){.name = lines[i].inlined}).text,
                weft__source_text(lines[i]).text);
    fprintf(dump->out, "    %s", weft__symbol_text(symbol).text);
    if (symbol.name) {
        symbol.name = NULL;
        fprintf(dump->out, " (%s)", weft__symbol_text(symbol).text);
    }
    fprintf(dump->out, "%s\n", weft__source_text(lines[inlined]).text);
}

static void put_backtrace(struct dump *dump, const struct weft__sighting *sighting) {
    const struct weft__backtrace *backtrace = &sighting->backtrace;
    bool in_switch = sighting->likeness.state != WEFT__TASK_RUNNING; /* alike in all such tasks */
    for (size_t i = 0; i < backtrace->count; i++) {
        struct weft__symbol symbol = weft__symbol_at(&dump->symbols, backtrace->pcs[i]);
        in_switch = in_switch && symbol.name && strncmp(symbol.name, "weft__", 6) == 0;
        if (!in_switch) put_frame(dump, symbol, backtrace->pcs[i]);
    }
    if (backtrace->count && !backtrace->whole) fputs("    ...\n", dump->out);
}

static void put_fold(struct dump *dump, const struct fold *fold) {
    const struct weft__sighting *first = &fold->first;
    put_names(dump->out, fold);
    put_state(dump, first);
    fprintf(dump->out, "  %s: %s\n", first->likeness.stackless ? "next step" : "function",
            name_of(dump, first->likeness.function).text);
    put_span(dump->out, "wake", &fold->wakes, fold->count);
    put_span(dump->out, "deadline", &fold->deadlines, fold->count);
    put_group(dump, first);
    put_backtrace(dump, first);
}

static int compare_folds(const void *left, const void *right) {
    const struct fold *a = *(const struct fold *const *)left;
    const struct fold *b = *(const struct fold *const *)right;
    int order = a->first.likeness.state - b->first.likeness.state;
    if (order) return order;
    if (a->count != b->count) return a->count > b->count ? -1 : 1;
    return a->order < b->order ? -1 : 1;
}

static int put_folds(struct dump *dump) {
    struct fold **sorted = calloc(dump->fold_count + 1, sizeof *sorted);
    if (!sorted) return -ENOMEM;
    for (struct fold *fold = dump->folds; fold; fold = fold->next) sorted[fold->order] = fold;
    qsort(sorted, dump->fold_count, sizeof *sorted, compare_folds);

    fprintf(dump->out, "dump of runtime %p: %zu task%s", (void *)dump->runtime, dump->tasks,
            dump->tasks == 1 ? "" : "s");
    for (size_t i = 0; i < WEFT__COUNT_OF(state_names); i++)
        if (dump->in_state[i]) fprintf(dump->out, ", %zu %s", dump->in_state[i], state_names[i]);
    fputc('\n', dump->out);
    for (size_t i = 0; i < dump->fold_count; i++) put_fold(dump, sorted[i]);
    const char *advice = weft__symbols_advice(&dump->symbols);
    if (advice) fprintf(dump->out, "%s\n", advice);
    free(sorted);
    return 0;
}

static int put_dump(FILE *out, void *arg) {
    weft_runtime *runtime = arg;
    struct dump dump = {.runtime = runtime, .now = weft__survey_clock(runtime), .out = out};
    int error = weft__survey(runtime, add_sighting, &dump);
    if (!error) error = put_folds(&dump);
    tdestroy(dump.tree, free_fold);
    weft__symbols_clear(&dump.symbols);
    return error;
}

static int log_dump(void *runtime) {
    char *text;
    ssize_t length = weft__render(&text, put_dump, runtime);
    if (length < 0) return (int)length;
    char *rest;
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        weft__log(WEFT_LOG_WARNING, "%s", line);
    free(text);
    return 0;
}

void weft__dump_here(weft_runtime *runtime) {
    int error = log_dump(runtime);
    if (error) weft__log(WEFT_LOG_WARNING, "no dump of the tasks: %s", weft__error_text(error));
}

int weft_dump(weft_runtime *runtime) {
    return weft__blocking_shielded(WEFT__LANE_FILES, __func__, log_dump, runtime);
}

struct request {
    weft_runtime *runtime;
    char **text;
    ssize_t length;
};

static int render_dump(void *arg) {
    struct request *request = arg;
    request->length = weft__render(request->text, put_dump, request->runtime);
    return 0;
}

ssize_t weft_dump_text(weft_runtime *runtime, char **text) {
    struct request request = {runtime, text, 0};
    weft__blocking_shielded(WEFT__LANE_FILES, __func__, render_dump, &request);
    return request.length;
}
