/* Gathers the counts that each layer keeps for itself. */
#include "inspect/metrics.h"

#include "blocking/blocking.h"
#include "io/io.h"
#include "sched/mail.h"
#include "sched/stop.h"

static void add_worker(weft_worker_metrics *sum, struct weft__worker *worker) {
    struct weft__worker_counts *counts = &worker->counts;
    sum->spawned += weft__peek(&counts->spawned);
    sum->started += weft__peek(&counts->started);
    sum->ended += weft__peek(&counts->ended);
    sum->stolen += weft__peek(&counts->stolen);
    sum->turns += weft__worker_turns(worker);
    sum->stalls += weft__peek(&worker->monitored.stalls);
    sum->queued += weft__worker_ready_count(worker);
    sum->timers += weft__peek(&worker->wheel.count);
    sum->busy_time += weft__peek(&counts->busy_time);
    sum->urgent_time += weft__peek(&counts->urgent_time);
    sum->background_time += weft__peek(&counts->background_time);
    for (size_t i = 0; i < WEFT_DELAY_BUCKETS; i++)
        sum->delays[i] += weft__peek(&counts->delays[i]);
    sum->delay_sum += weft__peek(&counts->delay_sum);
}

weft_worker_metrics weft__metrics_of_slots(weft_runtime *runtime, unsigned first, unsigned end) {
    weft_worker_metrics sum = {0};
    for (unsigned i = first; i < end; i++) add_worker(&sum, runtime->workers[i]);
    return sum;
}

static weft_pool_metrics metrics_of_lane(weft_runtime *runtime, enum weft__lane lane) {
    struct weft__lane_counts counts = weft__blocking_counts(runtime, lane);
    return (weft_pool_metrics){.threads = counts.threads,
                               .running = counts.running,
                               .queued = counts.queued,
                               .completed = counts.completed};
}

void weft_metrics_get(weft_runtime *runtime, weft_metrics *out) {
    struct weft__io_counts io = weft__io_counts(runtime);
    unsigned slots = weft__slot_count(runtime);
    *out = (weft_metrics){.backend = runtime->config.backend,
                          .socket_backend = runtime->config.backend,
                          .io = runtime->config.io,
                          .workers = runtime->worker_count,
                          .slots = slots,
                          .tasks_alive = weft__tasks_alive(runtime),
                          .total = weft__metrics_of_slots(runtime, 0, slots),
                          .io_submitted = io.submitted,
                          .io_completed = io.completed,
                          .io_completed_by_io_thread = io.completed_by_io_thread,
                          .blocking = metrics_of_lane(runtime, WEFT__LANE_USER),
                          .files = metrics_of_lane(runtime, WEFT__LANE_FILES),
                          .names = metrics_of_lane(runtime, WEFT__LANE_NAMES)};
    out->background_threads = weft__crew_count(&runtime->background);
    out->tasks_spawned = out->total.spawned + weft__peek(&runtime->gate.admitted);
    for (unsigned i = 0; i < slots; i++) {
        struct weft__worker *worker = runtime->workers[i];
        out->inbox += weft__mail_count(worker);
        out->spares += worker->role == WEFT__HELPER && weft__worker_is_on_duty(worker);
    }
    for (size_t i = 0; i < WEFT__STACK_CLASSES; i++) {
        size_t stacks = weft__slab_items_taken(&runtime->stacks[i]);
        out->stacks += stacks;
        out->stack_bytes += stacks * runtime->stacks[i].item_size;
    }
}

int weft_metrics_get_worker(weft_runtime *runtime, unsigned slot, weft_worker_metrics *out) {
    if (slot >= weft__slot_count(runtime)) return -EINVAL;
    *out = weft__metrics_of_slots(runtime, slot, slot + 1);
    return 0;
}
