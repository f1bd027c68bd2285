/* Names for addresses, static ones included, from the symbol tables of the files on disk. */
#ifndef WEFT_INSPECT_SYMBOLS_H
#define WEFT_INSPECT_SYMBOLS_H

#include <limits.h>
#include <stdint.h>

/* The tables read so far, for one thread and one report. All zero is empty. */
struct weft__symbols {
    struct weft__symbol_table *tables;
    char program[NAME_MAX + 1];
};

struct weft__symbol {
    const char *name;   /* of the function or variable, or NULL */
    const char *object; /* its file's name without the directory, or NULL */
    uintptr_t offset;   /* what addr2line takes; with no object, the address itself */
};

/* The strings last until the tables are cleared. */
struct weft__symbol weft__symbol_at(struct weft__symbols *symbols, uintptr_t address);
void weft__symbols_clear(struct weft__symbols *symbols);

/* Its name; failing that, its object and offset; failing that, its address. */
struct weft__symbol_text {
    char text[200];
};
struct weft__symbol_text weft__symbol_text(struct weft__symbol symbol);

#endif
