#include "inspect/symbols.h"

#include <inttypes.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "inspect/objects.h"

extern char *__cxa_demangle(const char *name, char *buffer, size_t *size, int *status)
    __attribute__((weak, visibility("default")));

struct known {
    uintptr_t address;
    struct weft__symbol symbol;
    char object[NAME_MAX + 1];
};

static int compare_known(const void *left, const void *right) {
    uintptr_t a = ((const struct known *)left)->address;
    uintptr_t b = ((const struct known *)right)->address;
    return (a > b) - (a < b);
}

static void note_object(const struct weft__object *object, void *arg) {
    struct known *known = arg;
    if (known->address < object->start || known->address >= object->end) return;
    snprintf(known->object, sizeof known->object, "%s", basename(object->path));
    known->symbol.object = known->object;
    known->symbol.offset = known->address - object->bias;
}

struct weft__symbol weft__symbol_at(struct weft__symbols *symbols, uintptr_t address) {
    struct known wanted = {.address = address, .symbol.offset = address};
    struct known **found = tfind(&wanted, &symbols->known, compare_known);
    if (found) return (*found)->symbol;

    struct known *known = malloc(sizeof *known);
    if (known) *known = wanted;
    if (!known || !tsearch(known, &symbols->known, compare_known)) {
        free(known);
        return wanted.symbol;
    }
    weft__each_object(note_object, known);
    if (known->symbol.object) weft__libdw_name(symbols, address, &known->symbol);
    return known->symbol;
}

void weft__symbols_clear(struct weft__symbols *symbols) {
    tdestroy(symbols->known, free);
    weft__libdw_close(symbols);
    *symbols = (struct weft__symbols){0};
}

const char *weft__symbols_advice(const struct weft__symbols *symbols) {
    return *symbols->advice ? symbols->advice : NULL;
}

struct weft__symbol_text weft__source_text(struct weft__source_line line) {
    struct weft__symbol_text result;
    char raw[sizeof result.text] = "";
    if (line.file) snprintf(raw, sizeof raw, " at %.128s:%d", basename(line.file), line.number);
    weft__escape(result.text, sizeof result.text, raw);
    return result;
}

struct weft__symbol_text weft__symbol_text(struct weft__symbol symbol) {
    struct weft__symbol_text result;
    char raw[sizeof result.text];
    char *demangled = NULL;
    if (symbol.name && __cxa_demangle && strncmp(symbol.name, "_Z", 2) == 0)
        demangled = __cxa_demangle(symbol.name, NULL, NULL, &(int){0});
    if (demangled)
        snprintf(raw, sizeof raw, "%s", demangled);
    else if (symbol.name) /* without the compiler's suffixes, such as .part.0 */
        snprintf(raw, sizeof raw, "%.*s", (int)strcspn(symbol.name, ".@"), symbol.name);
    else if (symbol.object)
        snprintf(raw, sizeof raw, "%.128s+%#" PRIxPTR, symbol.object, symbol.offset);
    else
        snprintf(raw, sizeof raw, "%#" PRIxPTR, symbol.offset);
    free(demangled);
    weft__escape(result.text, sizeof result.text, raw);
    return result;
}
