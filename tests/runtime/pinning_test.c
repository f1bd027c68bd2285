#include <sched.h>
#include <stdlib.h>

#include "base/cores.h"
#include "sched/scheduler.h"
#include "support/logs.h"
#include "support/run.h"

enum { WORKERS = 5 };

static cpu_set_t allowed;

static cpu_set_t own_cores(void) {
    cpu_set_t cores;
    CHECK_OK(sched_getaffinity(0, sizeof cores, &cores));
    return cores;
}

static int expect_unpinned(void *unused) {
    (void)unused;
    cpu_set_t cores = own_cores();
    CHECK(CPU_EQUAL(&cores, &allowed));
    return 0;
}

static int expect_own_core(void *unused) {
    struct weft__worker *worker = weft__this_worker();
    if (!weft__worker_is_fixed(worker)) return expect_unpinned(unused);
    cpu_set_t cores = own_cores();
    CHECK_EQ(CPU_COUNT(&cores), 1);
    unsigned rank = 0;
    for (size_t core = 0; !CPU_ISSET(core, &cores); core++) rank += CPU_ISSET(core, &allowed) != 0;
    CHECK_EQ(rank, weft__worker_index(worker) % (unsigned)CPU_COUNT(&allowed));
    return 0;
}

static int check_all_threads(void *usable) {
    for (int i = 0; i < 2 * WORKERS; i++)
        CHECK_OK(weft_join(
            weft_spawn_with(&(weft_task_options){.pinned = true}, expect_own_core, NULL)));
    CHECK_OK(weft_blocking(expect_unpinned, NULL));
    CHECK_EQ(weft__usable_cores(), *(unsigned *)usable);
    return weft_run_with(&(weft_config){.workers = 1}, expect_unpinned, NULL);
}

Test(pinning, gives_each_worker_a_core_and_leaves_other_threads_free) {
    allowed = own_cores();
    unsigned usable = weft__usable_cores();
    weft_config config = {.workers = WORKERS, .pin_workers = true};
    CHECK_OK(weft_run_with(&config, check_all_threads, &usable));
    expect_unpinned(NULL);
}

Test(pinning, is_off_unless_the_environment_asks) {
    allowed = own_cores();
    run_on(2, expect_unpinned, NULL);
    setenv("WEFT_PIN_WORKERS", "0", 1);
    run_on(2, expect_unpinned, NULL);
    setenv("WEFT_PIN_WORKERS", " Yes\r\n", 1);
    run_on(2, expect_own_core, NULL);
    setenv("WEFT_PIN_WORKERS", "0-3", 1);
    logs_capture();
    CHECK_EQ(weft_run(expect_unpinned, NULL), -EINVAL);
    CHECK_LOGGED("WEFT_PIN_WORKERS=0-3", "1 or 0");
}
