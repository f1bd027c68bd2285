/* Takes the place of the files libdw_*.c in a build that did not find libdw's headers. */
#include <stdio.h>

#include "inspect/unwind.h"

void weft__libdw_name(struct weft__symbols *symbols, uintptr_t address, struct weft__symbol *out) {
    (void)address, (void)out;
    snprintf(symbols->advice, sizeof symbols->advice,
             "for names and backtraces, install elfutils' libdw 0.188 or later (libdw-dev on "
             "Debian), and build weft again");
}

void weft__libdw_close(struct weft__symbols *symbols) {
    (void)symbols;
}

size_t weft__source_lines(struct weft__symbols *symbols, uintptr_t pc,
                          struct weft__source_line lines[WEFT__MOST_INLINED + 1]) {
    (void)symbols, (void)pc;
    lines[0] = (struct weft__source_line){0};
    return 1;
}

void weft__unwind(struct weft__unwinder *unwinder, const struct weft__stack_view *stack,
                  struct weft__registers registers, struct weft__backtrace *out) {
    (void)unwinder, (void)stack, (void)registers;
    *out = (struct weft__backtrace){0};
}

void weft__unwind_switched_out(struct weft__unwinder *unwinder,
                               const struct weft__stack_view *stack, struct weft__backtrace *out) {
    weft__unwind(unwinder, stack, (struct weft__registers){0}, out);
}
