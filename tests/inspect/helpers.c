#include "helpers.h"

#include <alloca.h>
#include <criterion/criterion.h>
#include <poll.h>
#include <stdarg.h>
#include <unistd.h>

#include "support/logs.h"

enum { POLL_MICROS = 500 };

void check_in_order(const char *file, int line, const char *text, ...) {
    va_list parts;
    va_start(parts, text);
    const char *at = text;
    for (const char *part; (part = va_arg(parts, const char *)); at++)
        if (!(at = strstr(at, part)))
            check_failed(file, line, "no \"%s\" in its place in:\n%s", part, text);
    va_end(parts);
}

size_t count_of(const char *text, const char *part) {
    size_t count = 0;
    for (; (text = strstr(text, part)); text++) count++;
    return count;
}

weft_runtime *start_runtime(unsigned workers) {
    weft_runtime *runtime;
    CHECK_OK(weft_runtime_start(&runtime, &(weft_config){.workers = workers}));
    return runtime;
}

sighandler_t handler_of(int number) {
    struct sigaction action;
    CHECK_OK(sigaction(number, NULL, &action));
    return action.sa_handler;
}

char *dump_showing(weft_runtime *runtime, const char *part) {
    for (;;) {
        char *text;
        ssize_t length = weft_dump_text(runtime, &text);
        CHECK_GE(length, 1);
        CHECK_EQ(length, strlen(text));
        if (strstr(text, part)) return text;
        free(text);
    }
}

char *dump_now(void) {
    return dump_showing(weft_runtime_current(), "");
}

void await_logged(const char *part, size_t count) {
    while (LOGS_COUNT(part) < count) usleep(POLL_MICROS);
}

void need_samples(void) {
#ifdef WEFT_TEST_EMULATOR
    cr_skip_test("under an emulator, /proc shows the emulator's registers");
#endif
}

weft_task *stuck_start(struct stuck *stuck, weft_runtime *runtime, weft_fn *fn) {
    *stuck = (struct stuck){0};
    CHECK_OK(pipe(stuck->pipe));
    weft_task *task = weft_runtime_spawn(runtime, fn, stuck);
    while (!atomic_load(&stuck->entered)) usleep(POLL_MICROS);
    return task;
}

void stuck_end(struct stuck *stuck, weft_task *task) {
    atomic_store(&stuck->released, true);
    CHECK_EQ(write(stuck->pipe[1], "", 1), 1);
    CHECK_OK(weft_join(task));
    close(stuck->pipe[0]);
    close(stuck->pipe[1]);
}

FRAME int compute_until_released(void *arg) {
    struct stuck *stuck = arg;
    atomic_store(&stuck->entered, true);
    while (!atomic_load(&stuck->released)) continue;
    return 0;
}

FRAME static int leave_stale_frames(int depth) {
    return depth ? keep(leave_stale_frames(depth - 1)) : 0;
}

/* Its frame takes the frame pointer to find, and lies over the stale ones. */
FRAME static int poll_with_big_frame(struct stuck *stuck, size_t size) {
    struct pollfd *wanted = alloca(size);
    *wanted = (struct pollfd){.fd = stuck->pipe[0], .events = POLLIN};
    atomic_store(&stuck->entered, true);
    return keep(poll(wanted, 1, -1)); /* any handled signal would make it fail */
}

FRAME int block_until_released(void *stuck) {
    leave_stale_frames(20);
    return poll_with_big_frame(stuck, (size_t)keep(4096)) == 1 ? 0 : -errno;
}
