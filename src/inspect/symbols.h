/* Names and source lines for addresses. They come from libdw: see the files libdw_*.c. */
#ifndef WEFT_INSPECT_SYMBOLS_H
#define WEFT_INSPECT_SYMBOLS_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What has been read so far, for one thread and one report. All zero is empty. */
struct weft__symbols {
    struct weft__libdw *libdw;
    void *known;      /* a tree of the addresses that were looked up */
    char advice[256]; /* empty unless libdw could not be had */
};

struct weft__symbol {
    const char *name;   /* of the function or variable, or NULL */
    const char *object; /* its file's name without the directory, or NULL */
    uintptr_t offset;   /* what addr2line takes; with no object, the address itself */
    uintptr_t start;    /* the address of what is named */
};

/* The strings last until `symbols` is cleared. */
struct weft__symbol weft__symbol_at(struct weft__symbols *symbols, uintptr_t address);
void weft__symbols_clear(struct weft__symbols *symbols);

/* After a lookup: one line that says why there are no names and what to install, or NULL. */
const char *weft__symbols_advice(const struct weft__symbols *symbols);

/* Its name; failing that, its object and offset; failing that, its address. */
struct weft__symbol_text {
    char text[200];
};
struct weft__symbol_text weft__symbol_text(struct weft__symbol symbol);

enum { WEFT__MOST_INLINED = 16 };

struct weft__source_line {
    const char *inlined; /* the function, unless it is the one that the symbol names */
    const char *file;    /* or NULL */
    int number;
};

/* The lines that `pc` is in, innermost first: one for each inlined function, and then one for the
 * function that holds them. Returns how many, which is at least 1. */
size_t weft__source_lines(struct weft__symbols *symbols, uintptr_t pc,
                          struct weft__source_line lines[WEFT__MOST_INLINED + 1]);

/* " at FILE:LINE", or nothing if that is not known. */
struct weft__symbol_text weft__source_text(struct weft__source_line line);

/* For symbols.c: sets the name and the start if they can be found; and undoes what that loaded. */
void weft__libdw_name(struct weft__symbols *symbols, uintptr_t address, struct weft__symbol *out);
void weft__libdw_close(struct weft__symbols *symbols);

#endif
