#include "task/records.h"

#include <stdlib.h>

#include "sched/idle.h"

enum { ORPHANED = 1 << 1, UNJOINED_SHOWN = 10 };

static void free_records(weft_runtime *runtime) {
    weft__pool_destroy(&runtime->records);
    weft__pool_destroy(&runtime->extras);
    weft__heap_destroy(&runtime->heap);
    pthread_mutex_destroy(&runtime->joining);
    pthread_mutex_destroy(&runtime->hiring);
    free(runtime);
}

static void note_if_still_out(void *record, void *arg) {
    weft_task *task = record;
    size_t *count = arg;
    uint32_t life = weft__load(&task->life, acquire); /* pairs with the end of a task */
    weft__runtime_of(task)->records_out += life != 0;
    if (!(life & WEFT__JOINABLE) || !(life & WEFT__DONE) || ++*count > UNJOINED_SHOWN) return;
    weft__log(WEFT_LOG_ERROR,
              "%s was never joined or detached (weft_join, weft_detach); it gave %d",
              weft__task_label(task).text, task->result);
}

void weft__records_orphan(weft_runtime *runtime, void (*free_workers)(weft_runtime *runtime)) {
    /* While this is held, no other thread frees a record, or asks a worker to trim. */
    weft__spin_lock(&runtime->orphaned);
    free_workers(runtime);
    size_t unjoined = 0;
    weft__records_walk(&runtime->records, note_if_still_out, &unjoined);
    if (unjoined > UNJOINED_SHOWN)
        weft__log(WEFT_LOG_ERROR, "%zu more tasks were never joined or detached",
                  unjoined - UNJOINED_SHOWN);
    size_t out = runtime->records_out;
    weft__spin_unlock_as(&runtime->orphaned, ORPHANED);
    if (!out) free_records(runtime);
}

void weft__records_take_back(weft_task *task, uint32_t life) {
    weft_runtime *runtime = weft__runtime_of(task);
    uint32_t state = weft__spin_lock(&runtime->orphaned);
    weft__poke(&task->life, 0);
    bool needs_trim = false;
    if (life & WEFT__HAS_EXTRAS) {
        free(task->extras->name);
        needs_trim = weft__record_give_shared(task->extras);
    }
    needs_trim |= weft__record_give_shared(task);
    bool was_last = state & ORPHANED && --runtime->records_out == 0;
    if (needs_trim && !(state & ORPHANED)) weft__idle_rouse(runtime);
    weft__spin_unlock_as(&runtime->orphaned, state);
    if (was_last) free_records(runtime);
}
