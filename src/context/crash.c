#include "context/crash.h"

#include <signal.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>
#include <unwind.h>

#include "base/log.h"

enum { HANDLER_ROOM = 64 * 1024, NAME_ROOM = 256 };

static _Atomic(const struct weft__crash_witness *) the_witness;
static struct sigaction earlier;

static char *append_number(char *at, size_t number) {
    char digits[24] = {0};
    char *first = digits + sizeof digits - 1;
    do *--first = (char)('0' + number % 10);
    while (number /= 10);
    return stpcpy(at, first);
}

static void report_overflow(const char *name, const struct weft__stack *stack) {
    char line[NAME_ROOM + 128];
    char *at = stpcpy(line, *name ? "weft: stack overflow in task \""
                                  : "weft: stack overflow in an unnamed task");
    at += weft__escape(at, NAME_ROOM, name);
    at = stpcpy(at, *name ? "\": it used all " : ": it used all ");
    at = stpcpy(append_number(at, stack->pool->size / 1024), " KiB of its stack_size\n");
    (void)!write(STDERR_FILENO, line, (size_t)(at - line));
}

static void on_fault(int number, siginfo_t *info, void *context) {
    const struct weft__stack *stack;
    bool sent = info->si_code <= 0;
    const char *name = sent ? NULL : weft__peek(&the_witness)->overflowed(info->si_addr, &stack);
    if (name) {
        report_overflow(name, stack);
    } else if (earlier.sa_handler == SIG_IGN && sent) {
        return;
    } else if (earlier.sa_handler != SIG_DFL && earlier.sa_handler != SIG_IGN) {
        if ((unsigned)earlier.sa_flags & SA_RESETHAND) (void)signal(number, SIG_DFL);
        if (earlier.sa_flags & SA_SIGINFO)
            earlier.sa_sigaction(number, info, context);
        else
            earlier.sa_handler(number);
        return;
    }
    /* A fault repeats when this returns, so a core file shows the faulting frame. */
    (void)signal(number, SIG_DFL);
    if (sent) (void)raise(number);
}

void weft__crash_watch(const struct weft__crash_witness *witness) {
    if (weft__swap(&the_witness, witness)) return;
    struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    sigaction(SIGSEGV, &action, &earlier);
}

/* The unwinder calls this when it reaches weft__context_start with no handler found. */
__attribute__((used)) _Unwind_Reason_Code weft__context_personality(void);
_Unwind_Reason_Code weft__context_personality(void) {
    weft__peek(&the_witness)->exception_escaped();
    return _URC_CONTINUE_UNWIND;
}

size_t weft__signal_stack_size(void) {
    return getauxval(AT_MINSIGSTKSZ) + HANDLER_ROOM;
}

bool weft__signal_stack_use(void *stack) {
    stack_t present;
    if (sigaltstack(NULL, &present) == 0 && !(present.ss_flags & SS_DISABLE)) return false;
    return sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = weft__signal_stack_size()}, NULL) == 0;
}

void weft__signal_stack_stop_using(void) {
    sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL);
}
