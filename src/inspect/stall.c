/* The I/O thread, which finds a stall, is busy covering for the worker. So each report gets a
 * thread that may wait for a sample, for symbols from the disk, and for the log. */
#include "inspect/stall.h"

#include <inttypes.h>
#include <stdio.h>
#include <weft/time.h>

#include "base/clock.h"
#include "base/system.h"
#include "inspect/inspector.h"
#include "inspect/memory.h"
#include "inspect/symbols.h"
#include "sched/scheduler.h"

#define REPORT_PERIOD WEFT_SECONDS(10)
#define PATIENCE WEFT_MS(500)

enum { PLACE_SIZE = 640 };

static void log_report(const struct weft__stall_report *report, enum weft__activity activity,
                       const char *place) {
    char skipped[64] = "";
    if (report->skipped)
        snprintf(skipped, sizeof skipped, " (%" PRIu64 " earlier stalls were not logged)",
                 report->skipped);
    weft__log(WEFT_LOG_WARNING, "stall: %s has held worker %u for %" PRId64 " ms%s%s%s",
              report->label.text, report->turn.worker->index, report->duration / WEFT_MS(1),
              weft__activity_text(activity), place, skipped);
}

/* The innermost frames that fit, then the task's function if they do not end with it. */
static void describe(char place[PLACE_SIZE], const struct weft__backtrace *backtrace,
                     uintptr_t function) {
    struct weft__symbols symbols = {0};
    struct weft__symbol_text body = weft__symbol_text(weft__symbol_at(&symbols, function));
    char *room_end = place + PLACE_SIZE - sizeof body.text - sizeof "; its function is  < ";
    bool ends_with_body = false;
    for (size_t i = 0; i < backtrace->count; i++) {
        struct weft__symbol_text frame =
            weft__symbol_text(weft__symbol_at(&symbols, backtrace->pcs[i]));
        if (place + strlen(frame.text) > room_end) break;
        place = stpcpy(stpcpy(place, i ? " < " : ", in "), frame.text);
        ends_with_body = strcmp(frame.text, body.text) == 0;
    }
    if (!ends_with_body) stpcpy(stpcpy(place, "; its function is "), body.text);
    weft__symbols_clear(&symbols);
}

static void *write_report(void *arg) {
    const struct weft__stall_report *report = arg;
    weft__thread_name("weft-stall");
    struct weft__unwinder unwinder = {0};
    struct weft__backtrace backtrace;
    enum weft__activity activity =
        weft__sample(&unwinder, report->turn, weft__clock() + PATIENCE, &backtrace);
    weft__unwinder_clear(&unwinder);
    char place[PLACE_SIZE];
    describe(place, &backtrace, report->function);
    log_report(report, activity, place);
    return NULL;
}

static struct weft__stall_report *find_unused(struct weft__stall_reports *stalls, int64_t now) {
    for (size_t i = 0; i < WEFT__STALL_REPORTS; i++) {
        struct weft__stall_report *report = &stalls->reports[i];
        if (now >= report->reusable_at &&
            (!report->has_thread || pthread_tryjoin_np(report->thread, NULL) == 0))
            return report;
    }
    return NULL;
}

void weft__report_stall(struct weft__worker *worker, weft_task *task, int64_t duration) {
    struct weft__stall_reports *stalls = &worker->runtime->observer.inspector->stalls;
    int64_t now = weft__clock();
    struct weft__stall_report *report = find_unused(stalls, now);
    if (!report) {
        stalls->skipped++;
        return;
    }
    *report = (struct weft__stall_report){.turn = {worker, task, worker->watch.switches},
                                          .label = weft__task_label(task),
                                          .function = weft__glance(&task->body),
                                          .duration = duration,
                                          .skipped = stalls->skipped,
                                          .reusable_at = now + REPORT_PERIOD};
    stalls->skipped = 0;
    report->has_thread = weft__thread_start(&report->thread, true, write_report, report) == 0;
    if (!report->has_thread) log_report(report, WEFT__UNSEEN, "");
}

void weft__stall_reports_finish(struct weft__stall_reports *stalls) {
    for (size_t i = 0; i < WEFT__STALL_REPORTS; i++)
        if (stalls->reports[i].has_thread) pthread_join(stalls->reports[i].thread, NULL);
}
