/* A signal that finds a thread in a system call makes that fail with EINTR, and a look before
 * sending it would be a race. So none is ever sent:
 *
 * - For a thread that sleeps in the kernel, /proc gives the stack pointer and the program counter.
 * - For one that computes, a timer of base/cpu_timer.h is set. Its signal is borrowed for those
 *   milliseconds only. */
#include "inspect/sample.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <weft/time.h>

#include "base/clock.h"
#include "base/cpu_timer.h"
#include "base/system.h"
#include "inspect/memory.h"
#include "sched/scheduler.h"

#define LOOK_PERIOD WEFT_MS(1)

enum { COPY_SIZE = 256 * 1024 };

struct capture {
    struct weft__turn turn;
    pid_t thread;
    struct weft__registers registers;
    char *bytes;
    size_t size;
    bool taken; /* the registers stay 0 if the host does not show them */
};

struct borrowing {
    int signal; /* 0 unless the timer is set */
    timer_t timer;
};

/* One timer at a time in the process. The sampler that makes it CLAIMED owns `request`, and lends
 * it to the handler from ARMED until CAPTURED. */
enum { FREE, CLAIMED, ARMED, CAPTURING, CAPTURED };
static _Atomic uint32_t state;
static struct capture *request;

static bool still_on(struct weft__turn turn) {
    return weft__peek(&turn.worker->current) == turn.task &&
           weft__worker_turns(turn.worker) == turn.switches;
}

static void copy_stack(struct capture *capture, struct weft__registers registers) {
    capture->registers = registers;
    capture->size = weft__copy_readable(capture->bytes, registers.sp, COPY_SIZE);
    capture->taken = still_on(capture->turn);
}

static bool capture_sleeper(struct capture *capture) {
    char path[64];
    char line[256];
    char again[sizeof line];
    snprintf(path, sizeof path, "/proc/self/task/%d/syscall", (int)capture->thread);
    ssize_t length = weft__read_text(path, line, sizeof line);
    /* A process that has changed its user may not read that file. */
    if (length == -EACCES)
        capture->taken = weft__thread_is_asleep(capture->thread) && still_on(capture->turn);
    if (length <= 0) return capture->taken;

    /* It is "running", or else numbers that end with these two. */
    uintptr_t sp = 0;
    uintptr_t pc = 0;
    for (char *at = line; (at = strchr(at, ' '));) {
        sp = pc;
        pc = strtoull(at + 1, &at, 16);
    }
    if (!sp) return false;
    copy_stack(capture, (struct weft__registers){.pc = pc, .sp = sp});
    if (weft__read_text(path, again, sizeof again) <= 0 || strcmp(line, again) != 0)
        capture->taken = false;
    return capture->taken;
}

static void on_timer(int number, siginfo_t *info, void *context) {
    (void)number;
    uint32_t expected = ARMED;
    if (info->si_code != SI_TIMER || info->si_value.sival_ptr != &state ||
        !weft__cas(&state, &expected, CAPTURING))
        return;
    int saved_errno = errno;
    if (gettid() == request->thread) copy_stack(request, weft__registers_of(context));
    weft__store(&state, CAPTURED, seq_cst);
    weft__futex_wake(&state);
    errno = saved_errno;
}

/* False if that can never work. It does nothing while another sampler has the timer. */
static bool set_timer(struct borrowing *borrowing, struct capture *capture) {
    uint32_t expected = FREE;
    if (!weft__cas(&state, &expected, CLAIMED)) return true;
    int number = weft__signal_borrow(on_timer, &capture->turn.worker->runtime->signal_mask);
    if (!number ||
        !weft__cpu_timer_new(&borrowing->timer, capture->thread, number, (void *)&state)) {
        if (number) weft__signal_give_back(number, on_timer);
        weft__store(&state, FREE, seq_cst);
        return false;
    }
    borrowing->signal = number;
    request = capture;
    weft__store(&state, ARMED, seq_cst);
    timer_settime(borrowing->timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1}, NULL);
    return true;
}

/* Takes the request back from the handler. */
static void clear_timer(struct borrowing *borrowing) {
    if (!borrowing->signal) return;
    timer_delete(borrowing->timer);
    for (uint32_t seen = ARMED; !weft__cas(&state, &seen, CLAIMED) && seen != CAPTURED;
         seen = ARMED)
        weft__futex_wait(&state, CAPTURING, WEFT_FOREVER);
    weft__signal_give_back(borrowing->signal, on_timer);
    request = NULL;
    weft__store(&state, FREE, seq_cst);
}

/* `asleep` is for this thread to fill, and `computing` for the handler. */
static enum weft__activity watch(struct capture *asleep, struct capture *computing,
                                 int64_t deadline) {
    struct borrowing borrowing = {0};
    while (still_on(asleep->turn) && !capture_sleeper(asleep)) {
        if (!borrowing.signal && !set_timer(&borrowing, computing)) break;
        uint32_t seen = weft__load(&state, seq_cst);
        int64_t now = weft__clock();
        if (now >= deadline || (borrowing.signal && seen == CAPTURED)) break;
        weft__futex_wait(&state, seen, now + LOOK_PERIOD);
    }
    clear_timer(&borrowing);
    return asleep->taken ? WEFT__IN_KERNEL : computing->taken ? WEFT__COMPUTING : WEFT__UNSEEN;
}

enum weft__activity weft__sample(struct weft__unwinder *unwinder, struct weft__turn turn,
                                 int64_t deadline, struct weft__backtrace *out) {
    *out = (struct weft__backtrace){0};
    pid_t thread = weft__peek(&turn.worker->thread_id);
    char *bytes = thread == gettid() || !still_on(turn) ? NULL : malloc(2 * COPY_SIZE);
    if (!bytes) return WEFT__UNSEEN;
    struct capture asleep = {.turn = turn, .thread = thread, .bytes = bytes};
    struct capture computing = {.turn = turn, .thread = thread, .bytes = bytes + COPY_SIZE};
    enum weft__activity activity = watch(&asleep, &computing, deadline);
    const struct capture *found = activity == WEFT__IN_KERNEL ? &asleep : &computing;
    if (found->taken && found->registers.pc) {
        struct weft__stack_view stack = {found->bytes, found->registers.sp, found->size};
        weft__unwind(unwinder, &stack, found->registers, out);
    }
    free(bytes);
    return activity;
}

const char *weft__activity_text(enum weft__activity activity) {
    if (activity == WEFT__UNSEEN) return "";
    return activity == WEFT__COMPUTING ? ", computing" : ", asleep in the kernel";
}

void weft__sample_forget(void) {
    weft__store(&state, FREE, seq_cst);
}
