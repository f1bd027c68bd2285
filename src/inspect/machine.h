/* All that reading a stack needs to know of the processor. */
#ifndef WEFT_INSPECT_MACHINE_H
#define WEFT_INSPECT_MACHINE_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <ucontext.h>

/* The registers that lead to a caller. `fp` and `link` are 0 when they are not known. */
struct weft__registers {
    uintptr_t pc, sp, fp;
    uintptr_t link; /* the return address, where a register holds it */
};

/* The bytes before a return address that weft__may_call looks at. */
enum { WEFT__CALL_BYTES = 8 };

#ifdef __x86_64__

enum { WEFT__DWARF_FP = 6, WEFT__DWARF_SP = 7, WEFT__DWARF_LINK = 16 };
/* In words from a switched-out task's saved pointer: see switch_x86_64.S. */
enum { WEFT__SAVED_FP = 5, WEFT__SAVED_PC = 6, WEFT__SAVED_WORDS = 7 };

static inline struct weft__registers weft__registers_of(const ucontext_t *context) {
    const greg_t *all = context->uc_mcontext.gregs;
    return (struct weft__registers){(uintptr_t)all[REG_RIP], (uintptr_t)all[REG_RSP],
                                    (uintptr_t)all[REG_RBP], 0};
}

static inline uintptr_t weft__code_address(uintptr_t saved) {
    return saved;
}

/* Whether `code`, which ends at `end`, ends in a call to `function` or through a pointer. A
 * `function` of 0 stands for any. */
static inline bool weft__may_call(const uint8_t code[WEFT__CALL_BYTES], uintptr_t end,
                                  uintptr_t function) {
    int32_t distance;
    memcpy(&distance, code + WEFT__CALL_BYTES - sizeof distance, sizeof distance);
    if (code[WEFT__CALL_BYTES - 5] == 0xe8)
        return !function || end + (uintptr_t)distance == function;
    for (const uint8_t *at = code + 1; at < code + WEFT__CALL_BYTES - 1; at++)
        if (at[0] == 0xff && (at[1] & 0x38) == 0x10) return true;
    return false;
}

#else

enum { WEFT__DWARF_FP = 29, WEFT__DWARF_SP = 31, WEFT__DWARF_LINK = 30 };
/* In words from a switched-out task's saved pointer: see switch_aarch64.S. */
enum { WEFT__SAVED_FP = 0, WEFT__SAVED_PC = 1, WEFT__SAVED_WORDS = 20 };

static inline struct weft__registers weft__registers_of(const ucontext_t *context) {
    const mcontext_t *all = &context->uc_mcontext;
    return (struct weft__registers){all->pc, all->sp, all->regs[29], all->regs[30]};
}

/* Takes off the signature of pointer authentication. */
static inline uintptr_t weft__code_address(uintptr_t saved) {
    register uintptr_t link __asm__("x30") = saved;
    __asm__("hint #7" : "+r"(link)); /* xpaclri */
    return link;
}

static inline bool weft__may_call(const uint8_t code[WEFT__CALL_BYTES], uintptr_t end,
                                  uintptr_t function) {
    uint32_t last;
    memcpy(&last, code + WEFT__CALL_BYTES - sizeof last, sizeof last);
    if (last >> 26 == 0x25)
        return !function || end - 4 + (uintptr_t)((int32_t)(last << 6) / 16) == function;
    return (last & 0xfffffc1f) == 0xd63f0000; /* blr */
}

#endif

#endif
