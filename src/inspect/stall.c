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

enum { PLACE_SIZE = 640, REMARK_SIZE = 320 };

static void log_report(const struct weft__stall_report *report, enum weft__activity activity,
                       const char *place, const char *remark) {
    char skipped[64] = "";
    if (report->skipped)
        snprintf(skipped, sizeof skipped, " (%" PRIu64 " earlier stalls were not logged)",
                 report->skipped);
    weft__log(WEFT_LOG_WARNING, "stall: %s has held worker %u for %" PRId64 " ms%s%s%s%s",
              report->label.text, report->turn.worker->index, report->duration / WEFT_MS(1),
              weft__activity_text(activity), place, remark, skipped);
}

/* The innermost frames that fit, then the task's function if they do not end with it. */
static void describe(char place[PLACE_SIZE], struct weft__symbols *symbols,
                     const struct weft__backtrace *backtrace, uintptr_t function) {
    struct weft__symbol_text body = weft__symbol_text(weft__symbol_at(symbols, function));
    char *room_end = place + PLACE_SIZE - sizeof body.text - sizeof "; its function is  < ";
    bool ends_with_body = false;
    for (size_t i = 0; i < backtrace->count; i++) {
        struct weft__symbol_text frame =
            weft__symbol_text(weft__symbol_at(symbols, backtrace->pcs[i]));
        if (place + strlen(frame.text) > room_end) break;
        place = stpcpy(stpcpy(place, i ? " < " : ", in "), frame.text);
        ends_with_body = strcmp(frame.text, body.text) == 0;
    }
    if (!ends_with_body) stpcpy(stpcpy(place, "; its function is "), body.text);
}

/* The line to look at: the innermost in the same program or library as the task's function. */
static void find_remark(char remark[REMARK_SIZE], struct weft__symbols *symbols,
                        const struct weft__backtrace *backtrace, uintptr_t function) {
    const char *advice = weft__symbols_advice(symbols);
    if (advice) snprintf(remark, REMARK_SIZE, "; %s", advice);
    const char *own = weft__symbol_at(symbols, function).object;
    for (size_t i = 0; own && !*remark && i < backtrace->count; i++) {
        const char *object = weft__symbol_at(symbols, backtrace->pcs[i]).object;
        if (!object || strcmp(object, own) != 0) continue;
        struct weft__source_line lines[WEFT__MOST_INLINED + 1];
        size_t count = weft__source_lines(symbols, backtrace->pcs[i], lines);
        if (lines[count - 1].file)
            snprintf(remark, REMARK_SIZE, ",%s", weft__source_text(lines[count - 1]).text);
    }
}

static void *write_report(void *arg) {
    const struct weft__stall_report *report = arg;
    weft__thread_name("weft-stall");
    struct weft__unwinder unwinder = {0};
    struct weft__backtrace backtrace;
    enum weft__activity activity =
        weft__sample(&unwinder, report->turn, weft__clock() + PATIENCE, &backtrace);
    char place[PLACE_SIZE];
    char remark[REMARK_SIZE] = "";
    describe(place, &unwinder.symbols, &backtrace, report->function);
    find_remark(remark, &unwinder.symbols, &backtrace, report->function);
    weft__symbols_clear(&unwinder.symbols);
    log_report(report, activity, place, remark);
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

static void begin_report(struct weft__turn turn, int64_t duration) {
    weft_task *task = turn.task;
    struct weft__stall_reports *stalls =
        &weft__worker_runtime(turn.worker)->observer.inspector->stalls;
    int64_t now = weft__clock();
    struct weft__stall_report *report = find_unused(stalls, now);
    if (!report) {
        stalls->skipped++;
        return;
    }
    *report = (struct weft__stall_report){.turn = turn,
                                          .label = weft__task_label(task),
                                          .function = weft__glance(&task->body),
                                          .duration = duration,
                                          .skipped = stalls->skipped,
                                          .reusable_at = now + REPORT_PERIOD};
    stalls->skipped = 0;
    report->has_thread = weft__thread_start(&report->thread, true, write_report, report) == 0;
    if (!report->has_thread) log_report(report, WEFT__UNSEEN, "", "");
}

bool weft__report_stall(struct weft__worker *worker, weft_task *task, uint64_t turn,
                        int64_t duration) {
    weft_runtime *runtime = weft__worker_runtime(worker);
    /* The task may have ended by now, but no trim unmaps its record while this is held. */
    if (pthread_mutex_trylock(&runtime->heap.lock) != 0) return false;
    bool retained = weft__worker_task(worker) == task && weft__task_try_retain(task);
    pthread_mutex_unlock(&runtime->heap.lock);
    if (!retained) return true;
    if (weft__worker_turns(worker) == turn) {
        weft__tally(&worker->monitored.stalls, 1);
        begin_report((struct weft__turn){worker, task, turn}, duration);
    }
    weft_task_release(task);
    return true;
}

void weft__stall_reports_finish(struct weft__stall_reports *stalls) {
    for (size_t i = 0; i < WEFT__STALL_REPORTS; i++)
        if (stalls->reports[i].has_thread) pthread_join(stalls->reports[i].thread, NULL);
}
