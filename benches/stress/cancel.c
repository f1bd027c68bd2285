/* The phase that cancels every task in the middle of a wait that would never end. */
#include "phase.h"

struct waits {
    weft_event event;
    weft_mutex held;
    weft_semaphore no_permits;
    weft_queue *empty, *full;
    weft_stream *silent[2];
    atomic_size_t waiting, cancelled;
    weft_event all_waiting;
};

enum kind { SLEEP, EVENT, LOCK, ACQUIRE, GET, PUT, SELECT, READ, KINDS };

static ssize_t wait_in(struct waits *waits, enum kind kind) {
    char byte = 0;
    switch (kind) {
    case SLEEP:
        return weft_sleep(WEFT_SECONDS(3600));
    case EVENT:
        return weft_event_wait(&waits->event);
    case LOCK:
        return weft_mutex_lock(&waits->held);
    case ACQUIRE:
        return weft_semaphore_acquire(&waits->no_permits);
    case GET:
        return weft_queue_get(waits->empty, &byte);
    case PUT:
        return weft_queue_put(waits->full, &byte);
    case SELECT: {
        weft_op ops[] = {weft_op_get(waits->empty, &byte), weft_op_event(&waits->event),
                         weft_op_sleep(WEFT_SECONDS(3600))};
        return weft_select(ops, 3);
    }
    default:
        return weft_read(waits->silent[0], &byte, 1);
    }
}

static int wait_to_be_cancelled(struct run *run, size_t id) {
    struct waits *waits = run->state;
    if (++waits->waiting == run->tasks) weft_event_set(&waits->all_waiting);
    ssize_t result = wait_in(waits, id % KINDS);
    if (result != -ECANCELED) return fail(run, "a wait gave %zd, and not -ECANCELED", result);
    histogram_add(&run->latencies, weft_now() - run->began);
    waits->cancelled++;
    return 0;
}

static int cancel_all(struct run *run, weft_group *members) {
    struct waits *waits = run->state;
    TRY(run, weft_event_wait(&waits->all_waiting));
    /* The last few are on their way into their waits. Either order must work; this is only so that
     * the figures are those of parked tasks. */
    TRY(run, weft_sleep(WEFT_MS(1)));
    run->began = weft_now();
    weft_group_cancel(members);
    return 0;
}

/* A waiter that was left behind would take what is offered here. */
static int check_nothing_taken(struct run *run, struct waits *waits) {
    TRY(run, expect(run, "the count of cancelled waits", waits->cancelled, run->tasks));
    TRY(run, weft_mutex_unlock(&waits->held));
    TRY(run, weft_mutex_try_lock(&waits->held));
    TRY(run, weft_mutex_unlock(&waits->held));
    TRY(run, weft_semaphore_release(&waits->no_permits));
    TRY(run, weft_semaphore_try_acquire(&waits->no_permits));
    char byte = 0;
    TRY(run, weft_queue_try_put(waits->empty, &byte));
    TRY(run,
        expect(run, "the size of the empty queue after a put", weft_queue_size(waits->empty), 1));
    TRY(run, weft_queue_try_get(waits->full, &byte));
    TRY(run,
        expect(run, "the size of the full queue after a get", weft_queue_size(waits->full), 0));
    WEFT_TIMEOUT(WEFT_SECONDS(30));
    TRY(run, weft_write(waits->silent[1], "w", 1));
    TRY(run, weft_read(waits->silent[0], &byte, 1));
    return expect(run, "the byte read afterwards", (uint64_t)byte, 'w');
}

static int cancel_and_check(struct run *run, struct waits *waits) {
    if (!waits->empty || !waits->full) return fail_call(run, "weft_queue_new", -ENOMEM);
    TRY(run, connect_pairs(run, waits->silent, 1));
    TRY(run, weft_queue_try_put(waits->full, "x"));
    TRY(run, weft_mutex_try_lock(&waits->held));
    TRY(run, run_crowd(run, &(struct crowd){run->tasks, wait_to_be_cancelled, 1, 1, cancel_all}));
    return check_nothing_taken(run, waits);
}

int run_cancel(struct run *run) {
    struct waits waits = {.empty = weft_queue_new(1, 1), .full = weft_queue_new(1, 1)};
    run->state = &waits;
    int result = cancel_and_check(run, &waits);
    weft_queue_free(waits.empty);
    weft_queue_free(waits.full);
    weft_close(waits.silent[1]);
    weft_close(waits.silent[0]);
    return result;
}
