/* The symbol, the source line and the inlined functions at an address. */
#include <dwarf.h>
#include <setjmp.h>
#include <string.h>

#include "inspect/libdw.h"

static size_t length_without_version(const char *name) {
    return strcspn(name, "@");
}

/* Of aliases, this takes the plainest: read, and not __libc_read. libdw's own choice may be any. */
void weft__libdw_name(struct weft__symbols *symbols, uintptr_t address, struct weft__symbol *out) {
    struct weft__libdw *dw = weft__libdw(symbols);
    Dwfl_Module *module = dw ? dw->dwfl_addrmodule(dw->process, address) : NULL;
    int count = module ? dw->dwfl_module_getsymtab(module) : 0;
    for (int i = 0; i < count; i++) {
        GElf_Sym symbol;
        GElf_Addr start;
        GElf_Word section;
        const char *name =
            dw->dwfl_module_getsym_info(module, i, &symbol, &start, &section, NULL, NULL);
        if (!name || address - start >= symbol.st_size) continue;
        unsigned type = GELF_ST_TYPE(symbol.st_info);
        bool is_loaded = section != (GElf_Word)-1;
        if (!is_loaded || (type != STT_FUNC && type != STT_OBJECT)) continue;
        if (out->name && length_without_version(out->name) <= length_without_version(name))
            continue;
        out->name = name;
        out->start = start;
    }
}

struct search {
    const struct weft__libdw *dw;
    Dwarf_Addr pc; /* as the file has it */
    size_t count;
    Dwarf_Die inlined[WEFT__MOST_INLINED]; /* the outermost first */
};

/* Returns whether a child of `scope` holds the address. */
// NOLINTNEXTLINE(misc-no-recursion): as deep as the source's scopes
static bool find_inlined(struct search *search, Dwarf_Die *scope) {
    const struct weft__libdw *dw = search->dw;
    Dwarf_Die child;
    for (int status = dw->dwarf_child(scope, &child); status == 0;
         status = dw->dwarf_siblingof(&child, &child)) {
        int tag = dw->dwarf_tag(&child);
        if (tag == DW_TAG_namespace && find_inlined(search, &child)) return true;
        if (dw->dwarf_haspc(&child, search->pc) <= 0) continue;
        if (tag == DW_TAG_inlined_subroutine) search->inlined[search->count++] = child;
        if (search->count < WEFT__MOST_INLINED) find_inlined(search, &child);
        return true;
    }
    return false;
}

static Dwarf_Word number_of(const struct weft__libdw *dw, Dwarf_Die *die, unsigned name) {
    Dwarf_Attribute attribute;
    Dwarf_Word number;
    return dw->dwarf_formudata(dw->dwarf_attr(die, name, &attribute), &number) == 0 ? number : 0;
}

static size_t read_lines(const struct weft__libdw *dw, Dwarf_Die *unit, Dwarf_Addr pc,
                         struct weft__source_line *lines) {
    Dwarf_Line *line = dw->dwarf_getsrc_die(unit, pc);
    Dwarf_Files *files;
    if (!line || dw->dwarf_getsrcfiles(unit, &files, NULL) != 0) return 1;
    lines[0].file = dw->dwarf_linesrc(line, NULL, NULL);
    dw->dwarf_lineno(line, &lines[0].number);

    struct search search = {.dw = dw, .pc = pc};
    find_inlined(&search, unit);
    for (size_t i = 0; i < search.count; i++) {
        Dwarf_Die *call = &search.inlined[search.count - 1 - i];
        const char *name = dw->dwarf_diename(call);
        lines[i].inlined = name ? name : "?";
        lines[i + 1] = (struct weft__source_line){
            .file = dw->dwarf_filesrc(files, number_of(dw, call, DW_AT_call_file), NULL, NULL),
            .number = (int)number_of(dw, call, DW_AT_call_line)};
    }
    return search.count + 1;
}

/* Each unit is asked, because clang does not write the index that libdw would go by. */
static size_t find_lines(const struct weft__libdw *dw, Dwfl_Module *module, uintptr_t pc,
                         struct weft__source_line *lines) {
    Dwarf_Addr bias;
    for (Dwarf_Die *unit = dw->dwfl_module_nextcu(module, NULL, &bias); unit;
         unit = dw->dwfl_module_nextcu(module, unit, &bias))
        if (dw->dwarf_haspc(unit, pc - bias) > 0) return read_lines(dw, unit, pc - bias, lines);
    return 1;
}

static _Thread_local jmp_buf *on_no_memory;

/* libdw's own handler ends the process. */
__attribute__((noreturn)) static void give_up(void) {
    longjmp(*on_no_memory, 1);
}

size_t weft__source_lines(struct weft__symbols *symbols, uintptr_t pc,
                          struct weft__source_line lines[WEFT__MOST_INLINED + 1]) {
    lines[0] = (struct weft__source_line){0};
    struct weft__libdw *dw = weft__libdw(symbols);
    if (!dw || dw->out_of_memory) return 1;
    /* Where the C library's debug file is installed, unpacking it costs more than all the rest. */
    const char *object = weft__symbol_at(symbols, pc).object;
    if (!object || strncmp(object, "libc.so", strlen("libc.so")) == 0) return 1;
    Dwfl_Module *module = dw->dwfl_addrmodule(dw->process, pc);
    Dwarf *dwarf = dw->dwfl_module_getdwarf(module, &(Dwarf_Addr){0});
    if (!dwarf) return 1;

    jmp_buf escape;
    if (setjmp(escape)) {
        on_no_memory = NULL;
        dw->out_of_memory = true;
        lines[0] = (struct weft__source_line){0};
        return 1;
    }
    on_no_memory = &escape;
    dw->dwarf_new_oom_handler(dwarf, give_up);
    size_t count = find_lines(dw, module, pc, lines);
    on_no_memory = NULL;
    return count;
}
