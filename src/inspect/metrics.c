/* Gathers the counts that each layer keeps for itself. */
#include "inspect/metrics.h"

#include "blocking/blocking.h"
#include "io/io.h"
#include "sched/scheduler.h"

static void add_worker(weft_worker_metrics *sum, struct weft__worker *worker) {
    struct weft__worker_counts *counts = &worker->counts;
    sum->spawned += weft__peek(&counts->spawned);
    sum->started += weft__peek(&counts->started);
    sum->ended += weft__peek(&counts->ended);
    sum->stolen += weft__peek(&counts->stolen);
    sum->turns += weft__peek(&worker->switches);
    sum->stalls += weft__peek(&worker->stalls);
    sum->queued += weft__deque_size(&worker->deque);
    sum->timers += weft__peek(&worker->wheel.count);
    sum->busy_time += weft__peek(&counts->busy_time);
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
                          .inbox = weft__peek(&runtime->idle.inbox_size),
                          .total = weft__metrics_of_slots(runtime, 0, slots),
                          .io_submitted = io.submitted,
                          .io_completed = io.completed,
                          .io_completed_by_io_thread = io.completed_by_io_thread,
                          .blocking = metrics_of_lane(runtime, WEFT__LANE_USER),
                          .files = metrics_of_lane(runtime, WEFT__LANE_FILES),
                          .names = metrics_of_lane(runtime, WEFT__LANE_NAMES)};
    out->tasks_spawned = out->total.spawned + weft__peek(&runtime->idle.spawned_outside);
    for (unsigned i = runtime->worker_count; i < slots; i++)
        out->spares += weft__peek(&runtime->workers[i]->duty) >= WEFT__AWAKE;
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
