/* libdw unwinds a thread of a process. So each stack is shown to it as the one thread of this one.
 */
#include <string.h>
#include <unistd.h>

#include "context/switch.h"
#include "inspect/libdw.h"
#include "inspect/memory.h"
#include "inspect/unwind.h"

enum {
    WORD = sizeof(uintptr_t),
    SCHEDULER_FRAMES = 2 /* between weft__context_start and a task: stack_entry and run_tasks */
};

struct weft__walk {
    const struct weft__libdw *dw;
    const struct weft__stack_view *stack;
    struct weft__registers registers; /* of the frame that was reached last */
    struct weft__backtrace *out;
};

/* 0 for a word outside the view. libdw uses a word only as an address, and may not know of pointer
 * authentication. */
static uintptr_t word_at(const struct weft__stack_view *stack, uintptr_t address) {
    uintptr_t offset = address - stack->address;
    uintptr_t word = 0;
    if (offset % WORD == 0 && offset / WORD < stack->size / WORD)
        memcpy(&word, stack->bytes + offset, WORD);
    return weft__code_address(word);
}

static pid_t next_thread(Dwfl *process, void *unwinder, void **thread_arg) {
    (void)process;
    if (*thread_arg) return 0;
    *thread_arg = ((struct weft__unwinder *)unwinder)->walk;
    return 1;
}

static bool read_memory(Dwfl *process, Dwarf_Addr address, Dwarf_Word *result, void *unwinder) {
    (void)process;
    *result = word_at(((struct weft__unwinder *)unwinder)->walk->stack, address);
    return true;
}

static void set_if_known(const struct weft__walk *walk, Dwfl_Thread *thread, int number,
                         Dwarf_Word value) {
    if (value) walk->dw->dwfl_thread_state_registers(thread, number, 1, &value);
}

static bool set_registers(Dwfl_Thread *thread, void *arg) {
    const struct weft__walk *walk = arg;
    set_if_known(walk, thread, WEFT__DWARF_SP, walk->registers.sp);
    set_if_known(walk, thread, WEFT__DWARF_FP, walk->registers.fp);
    set_if_known(walk, thread, WEFT__DWARF_LINK, weft__code_address(walk->registers.link));
    walk->dw->dwfl_thread_state_register_pc(thread, walk->registers.pc);
    return true;
}

static uintptr_t register_of(const struct weft__walk *walk, Dwfl_Frame *frame, unsigned number) {
    Dwarf_Word value;
    return walk->dw->dwfl_frame_reg(frame, number, &value) == 0 ? value : 0;
}

static int add_frame(Dwfl_Frame *frame, void *arg) {
    struct weft__walk *walk = arg;
    struct weft__backtrace *out = walk->out;
    Dwarf_Addr pc;
    bool is_interrupted; /* rather than in a call */
    if (!walk->dw->dwfl_frame_pc(frame, &pc, &is_interrupted)) return DWARF_CB_ABORT;
    if (pc == (uintptr_t)weft__context_bottom) {
        out->whole = true;
        out->count -= WEFT__MIN(out->count, SCHEDULER_FRAMES);
        return DWARF_CB_ABORT;
    }
    if (out->count == WEFT__MOST_FRAMES) return DWARF_CB_ABORT;
    walk->registers = (struct weft__registers){.pc = is_interrupted ? pc : pc - 1,
                                               .sp = register_of(walk, frame, WEFT__DWARF_SP),
                                               .fp = register_of(walk, frame, WEFT__DWARF_FP)};
    out->pcs[out->count++] = walk->registers.pc;
    return DWARF_CB_OK;
}

/* Whether the code before `back` may have called the function that holds `pc`. */
static bool may_return_to(struct weft__symbols *symbols, uintptr_t pc, uintptr_t back) {
    const struct weft__libdw *dw = symbols->libdw;
    Dwfl_Module *caller = dw->dwfl_addrmodule(dw->process, back);
    uint8_t code[WEFT__CALL_BYTES];
    if (!caller || weft__copy_readable(code, back - sizeof code, sizeof code) != sizeof code)
        return false;
    /* A call to another object goes through a stub, whose address tells nothing. */
    if (caller != dw->dwfl_addrmodule(dw->process, pc)) return weft__may_call(code, back, 0);
    uintptr_t function = weft__symbol_at(symbols, pc).start;
    return function && weft__may_call(code, back, function);
}

/* The kernel does not tell a sleeping thread's frame pointer. It points just below the function's
 * return address, and the stale ones among the locals give themselves away by what they call. */
static uintptr_t find_frame_pointer(struct weft__symbols *symbols, const struct weft__walk *walk) {
    const struct weft__stack_view *stack = walk->stack;
    for (uintptr_t at = walk->registers.sp + WORD; at - stack->address < stack->size; at += WORD)
        if (may_return_to(symbols, walk->registers.pc, word_at(stack, at))) return at - WORD;
    return 0;
}

void weft__unwind(struct weft__unwinder *unwinder, const struct weft__stack_view *stack,
                  struct weft__registers registers, struct weft__backtrace *out) {
    static const Dwfl_Thread_Callbacks callbacks = {.next_thread = next_thread,
                                                    .memory_read = read_memory,
                                                    .set_initial_registers = set_registers};
    out->count = 0;
    out->whole = false;
    struct weft__libdw *dw = weft__libdw(&unwinder->symbols);
    if (!dw) return;
    if (!unwinder->is_attached)
        unwinder->is_attached =
            dw->dwfl_attach_state(dw->process, NULL, getpid(), &callbacks, unwinder);
    if (!unwinder->is_attached) return;

    struct weft__walk walk = {dw, stack, registers, out};
    unwinder->walk = &walk;
    dw->dwfl_getthread_frames(dw->process, 1, add_frame, &walk);
    if (!out->whole && out->count && !walk.registers.fp) {
        walk.registers.fp = find_frame_pointer(&unwinder->symbols, &walk);
        out->count--; /* the walk starts again with that frame */
        dw->dwfl_getthread_frames(dw->process, 1, add_frame, &walk);
    }
    unwinder->walk = NULL;
}

void weft__unwind_switched_out(struct weft__unwinder *unwinder,
                               const struct weft__stack_view *stack, struct weft__backtrace *out) {
    uintptr_t saved = stack->address;
    struct weft__registers registers = {.pc = word_at(stack, saved + WEFT__SAVED_PC * WORD) - 1,
                                        .sp = saved + WEFT__SAVED_WORDS * WORD,
                                        .fp = word_at(stack, saved + WEFT__SAVED_FP * WORD)};
    weft__unwind(unwinder, stack, registers, out);
}
