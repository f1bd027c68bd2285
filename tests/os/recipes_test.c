/* The manual's recipes for files and children, as they stand there. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "scratch.h"
#include "support/run.h"

#include "manual/files-and-processes/for_each_entry.h"
#include "manual/files-and-processes/run_pipeline.h"
#include "manual/files-and-processes/stop_child.h"
#include "manual/files-and-processes/watch_directory.h"

TestSuite(os_recipes, .init = enter_scratch, .fini = leave_scratch);

static int expect_next_number(const char *name, void *count) {
    CHECK_EQ(strtol(name, NULL, 10), (*(int *)count)++);
    return 0;
}

static int stop_at_first(const char *name, void *unused) {
    (void)name, (void)unused;
    return -ERANGE;
}

TASK_TEST(os_recipes, list_a_directory) {
    for (int i = 0; i < 100; i++) {
        char name[8];
        snprintf(name, sizeof name, "%03d", i);
        put_file(name, "", 0);
    }
    int count = 0;
    CHECK_OK(for_each_entry(".", expect_next_number, &count));
    CHECK_EQ(count, 100);
    CHECK_EQ(for_each_entry(".", stop_at_first, NULL), -ERANGE);
    CHECK_EQ(for_each_entry("missing", stop_at_first, NULL), -ENOENT);
    WEFT_TIMEOUT(0);
    CHECK_EQ(for_each_entry(".", stop_at_first, NULL), -ETIMEDOUT);
}

struct watcher {
    weft_semaphore rescans, changes;
};

static void note_change(const char *name, void *arg) {
    struct watcher *watcher = arg;
    if (!name || strcmp(name, "settings") == 0)
        CHECK_OK(weft_semaphore_release(name ? &watcher->changes : &watcher->rescans));
}

static int watch_inner(void *watcher) {
    return watch_directory("inner", note_change, watcher);
}

TASK_TEST(os_recipes, watch_a_directory) {
    struct watcher watcher = {0};
    CHECK_EQ(watch_inner(&watcher), -ENOENT);
    CHECK_OK(mkdir("inner", 0700));
    weft_task *task = weft_spawn(watch_inner, &watcher);
    CHECK_OK(weft_semaphore_acquire(&watcher.rescans));
    put_file("inner/settings", "1", 1);
    CHECK_OK(weft_semaphore_acquire(&watcher.changes));
    CHECK_OK(weft_replace_file("inner/settings", "2", 1, 0600));
    CHECK_OK(weft_semaphore_acquire(&watcher.changes));
    CHECK_OK(weft_unlink("inner/settings"));
    CHECK_OK(weft_semaphore_acquire(&watcher.changes));
    weft_cancel(task);
    CHECK_EQ(weft_join(task), -ECANCELED);

    task = weft_spawn(watch_inner, &watcher);
    CHECK_OK(weft_semaphore_acquire(&watcher.rescans));
    CHECK_OK(rmdir("inner"));
    CHECK_EQ(weft_join(task), -ENOENT);
}

#define SH(script) ((const char *const[]){"sh", "-c", script, NULL})

TASK_TEST(os_recipes, run_a_pipeline) {
    CHECK_OK(run_pipeline(SH("seq 100000"), SH("test $(cat | wc -l) = 100000")));
    CHECK_EQ(run_pipeline(SH("exec yes"), SH("exit 3")), 3);
}

TASK_TEST(os_recipes, stop_a_child) {
    weft_process *child;
    CHECK_OK(weft_process_start(&child, (const char *[]){"sleep", "1000", NULL}, NULL));
    CHECK_EQ(stop_child(child), WEFT_KILLED_BY + SIGTERM);
}
