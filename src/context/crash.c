#include "context/crash.h"

#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <unwind.h>

#include "base/log.h"
#include "base/system.h"

enum {
    SIGNAL_STACK_SIZE = 256 * 1024,
    RED_ZONE = 128, /* that the kernel skips before it pushes a signal's frame */
    NAME_ROOM = 256
};

static _Atomic(const struct weft__crash_witness *) the_witness;
static struct sigaction earlier;
static _Atomic bool earlier_has_run;
static size_t signal_frame_size;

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
    at = stpcpy(append_number(at, stack->pool->item_size / 1024), " KiB of its stack_size\n");
    (void)!write(STDERR_FILENO, line, (size_t)(at - line));
}

static uintptr_t stack_pointer_of(const ucontext_t *context) {
#ifdef __x86_64__
    return (uintptr_t)context->uc_mcontext.gregs[REG_RSP];
#else
    return context->uc_mcontext.sp;
#endif
}

/* Whether the fault is that of a stack which starts at `base`. When the kernel finds no room for
 * the frame of another signal, it sends this one in its own name, with no address. */
static bool is_overflow(const void *base, const siginfo_t *info, const ucontext_t *context) {
    uintptr_t address = info->si_code == SI_KERNEL
                            ? stack_pointer_of(context) - RED_ZONE - signal_frame_size
                            : (uintptr_t)info->si_addr;
    return info->si_code > 0 && (uintptr_t)base - address - 1 < WEFT__GUARD_SIZE;
}

static bool report_if_overflow(const siginfo_t *info, const ucontext_t *context) {
    static const char in_handler[] = "weft: stack overflow in a signal handler\n";
    const struct weft__stack *stack;
    const char *name = weft__peek(&the_witness)->occupant(&stack);
    if (name && is_overflow(stack->base, info, context)) {
        report_overflow(name, stack);
        return true;
    }
    if (!context->uc_stack.ss_sp || !is_overflow(context->uc_stack.ss_sp, info, context))
        return false;
    (void)!write(STDERR_FILENO, in_handler, sizeof in_handler - 1);
    return true;
}

/* Does what the kernel would have done without weft. False if that is to end the process. */
static bool pass_on(int number, siginfo_t *info, void *context) {
    if (earlier.sa_handler == SIG_DFL) return false;
    if (earlier.sa_handler == SIG_IGN) return info->si_code <= 0; /* no fault can be ignored */
    if ((unsigned)earlier.sa_flags & SA_RESETHAND && weft__swap(&earlier_has_run, true))
        return false;
    if (earlier.sa_flags & SA_SIGINFO)
        earlier.sa_sigaction(number, info, context);
    else
        earlier.sa_handler(number);
    return true;
}

static void on_fault(int number, siginfo_t *info, void *context) {
    if (!report_if_overflow(info, context) && pass_on(number, info, context)) return;
    (void)signal(number, SIG_DFL);
    /* A bad access repeats when this returns, so a core file shows its frame and its address. */
    bool repeats = info->si_code > 0 && info->si_code != SI_KERNEL;
    if (!repeats) (void)raise(number);
}

/* With the earlier handler's mask and flags, the kernel sets the scene for it as it would have. */
void weft__crash_watch(const struct weft__crash_witness *witness) {
    if (weft__swap(&the_witness, witness)) return;
    signal_frame_size = (size_t)sysconf(_SC_MINSIGSTKSZ);
    sigaction(SIGSEGV, NULL, &earlier);
    struct sigaction action = {.sa_sigaction = on_fault,
                               .sa_mask = earlier.sa_mask,
                               .sa_flags = SA_SIGINFO | SA_ONSTACK |
                                           (earlier.sa_flags & (SA_NODEFER | SA_RESTART))};
    sigaction(SIGSEGV, &action, NULL);
}

/* The unwinder calls this when it reaches weft__context_start with no handler found. */
__attribute__((used)) _Unwind_Reason_Code weft__context_personality(void);
_Unwind_Reason_Code weft__context_personality(void) {
    weft__peek(&the_witness)->exception_escaped();
    return _URC_CONTINUE_UNWIND;
}

void *weft__signal_stack_new(void) {
    char *guard = weft__map(WEFT__GUARD_SIZE + SIGNAL_STACK_SIZE, 1);
    if (!guard) return NULL;
    if (mprotect(guard, WEFT__GUARD_SIZE, PROT_NONE) == 0) return guard + WEFT__GUARD_SIZE;
    weft__signal_stack_free(guard + WEFT__GUARD_SIZE);
    return NULL;
}

void weft__signal_stack_free(void *stack) {
    if (stack) munmap((char *)stack - WEFT__GUARD_SIZE, WEFT__GUARD_SIZE + SIGNAL_STACK_SIZE);
}

bool weft__signal_stack_use(void *stack) {
    stack_t present;
    if (sigaltstack(NULL, &present) == 0 && !(present.ss_flags & SS_DISABLE)) return false;
    return sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = SIGNAL_STACK_SIZE}, NULL) == 0;
}

void weft__signal_stack_stop_using(void) {
    sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL);
}
