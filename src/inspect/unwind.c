#include "inspect/unwind.h"

#include <search.h>
#include <stdlib.h>

#include "inspect/cfi.h"
#include "inspect/memory.h"
#include "inspect/objects.h"

enum {
    WORD = sizeof(uintptr_t),
    SCHEDULER_FRAMES = 3 /* under each task: run_tasks, stack_entry and weft__context_start */
};

static int compare_rules(const void *left, const void *right) {
    uintptr_t a = ((const struct weft__frame_rule *)left)->pc;
    uintptr_t b = ((const struct weft__frame_rule *)right)->pc;
    return (a > b) - (a < b);
}

/* NULL without memory. */
static const struct weft__frame_rule *rule_at(struct weft__unwinder *unwinder, uintptr_t pc) {
    void **found = tfind(&(struct weft__frame_rule){.pc = pc}, &unwinder->rules, compare_rules);
    if (found) return *found;
    struct weft__frame_rule *rule = malloc(sizeof *rule);
    if (!rule) return NULL;
    *rule = weft__frame_rule_at(pc);
    if (tsearch(rule, &unwinder->rules, compare_rules)) return rule;
    free(rule);
    return NULL;
}

void weft__unwinder_clear(struct weft__unwinder *unwinder) {
    tdestroy(unwinder->rules, free);
    unwinder->rules = NULL;
}

/* 0 for a word outside the view. */
static uintptr_t word_at(const struct weft__stack_view *stack, uintptr_t address) {
    uintptr_t offset = address - stack->address;
    return offset % WORD || offset / WORD >= stack->size / WORD
               ? 0
               : weft__glance(stack->bytes + offset);
}

struct caller_test {
    uintptr_t return_address, function;
    bool passed;
};

static void test_caller(const struct dl_phdr_info *object, void *arg) {
    (void)object;
    struct caller_test *test = arg;
    uint8_t code[WEFT__CALL_BYTES];
    test->passed =
        weft__copy_readable(code, test->return_address - sizeof code, sizeof code) == sizeof code &&
        weft__may_call(code, test->return_address, test->function) &&
        weft__frame_rule_at(test->return_address - 1).known;
}

/* The kernel does not tell a sleeping thread's frame pointer. It points just below the function's
 * return address, and the stale ones among the locals give themselves away by what they call. */
static uintptr_t find_frame_pointer(const struct weft__stack_view *stack, uintptr_t sp,
                                    uintptr_t function) {
    for (uintptr_t at = sp + WORD; at - stack->address < stack->size; at += WORD) {
        struct caller_test test = {weft__code_address(word_at(stack, at)), function, false};
        if (test.return_address) weft__visit_object_at(test.return_address, test_caller, &test);
        if (test.passed) return at - WORD;
    }
    return 0;
}

static uintptr_t recover(const struct weft__stack_view *stack, uintptr_t frame,
                         struct weft__saved saved, uintptr_t present) {
    if (saved.how == WEFT__IN_FRAME) return word_at(stack, frame + (uintptr_t)saved.offset);
    return saved.how == WEFT__KEPT ? present : 0;
}

/* Turns the registers into the caller's. False if that is not possible. */
static bool step_out(const struct weft__stack_view *stack, const struct weft__frame_rule *rule,
                     struct weft__registers *registers) {
    bool by_fp = rule->base == WEFT__DWARF_FP;
    if (by_fp && !registers->fp)
        registers->fp = find_frame_pointer(stack, registers->sp, rule->function);
    uintptr_t frame = (by_fp ? registers->fp : registers->sp) + (uintptr_t)rule->offset;
    uintptr_t back = recover(stack, frame, rule->return_address, registers->link);
    if (!back || frame < registers->sp) return false;
    *registers = (struct weft__registers){.pc = weft__code_address(back) - 1,
                                          .sp = frame,
                                          .fp = recover(stack, frame, rule->fp, registers->fp)};
    return true;
}

void weft__unwind(struct weft__unwinder *unwinder, const struct weft__stack_view *stack,
                  struct weft__registers registers, struct weft__backtrace *out) {
    out->count = 0;
    out->whole = false;
    while (out->count < WEFT__MOST_FRAMES) {
        out->pcs[out->count++] = registers.pc;
        const struct weft__frame_rule *rule = rule_at(unwinder, registers.pc);
        if (!rule || !rule->known) return;
        if (rule->return_address.how == WEFT__UNDEFINED) {
            out->whole = true;
            out->count -= out->count < SCHEDULER_FRAMES ? out->count : SCHEDULER_FRAMES;
            return;
        }
        if (!step_out(stack, rule, &registers)) return;
    }
}

void weft__unwind_switched_out(struct weft__unwinder *unwinder, const char *sp, const char *top,
                               struct weft__backtrace *out) {
    uintptr_t saved = (uintptr_t)sp;
    struct weft__stack_view stack = {sp, saved, (size_t)(top - sp)};
    uintptr_t back = word_at(&stack, saved + WEFT__SAVED_PC * WORD);
    struct weft__registers registers = {.pc = weft__code_address(back) - 1,
                                        .sp = saved + WEFT__SAVED_WORDS * WORD,
                                        .fp = word_at(&stack, saved + WEFT__SAVED_FP * WORD)};
    weft__unwind(unwinder, &stack, registers, out);
}
