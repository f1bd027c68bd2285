/* Files are read and not mapped: one that is overwritten meanwhile must not raise SIGBUS. */
#include "inspect/symbols.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "inspect/memory.h"
#include "inspect/objects.h"

extern char *__cxa_demangle(const char *name, char *buffer, size_t *size, int *status)
    __attribute__((weak, visibility("default")));

#define PROGRAM "/proc/self/exe"

enum { LONGEST_NOTE = 4096 };

struct weft__symbol_table {
    struct weft__symbol_table *next;
    uintptr_t bias;
    bool is_read;
    Elf64_Sym *symbols; /* by address */
    size_t count;
    char *names;
    char path[]; /* empty for the program */
};

struct file {
    int fd;
    uint64_t size;
};

/* On the heap, with a zero after it. NULL on any failure. */
static void *read_part(struct file file, uint64_t offset, uint64_t size) {
    if (offset > file.size || size > file.size - offset) return NULL;
    char *part = calloc(size + 1, 1);
    if (part && pread(file.fd, part, size, (off_t)offset) == (ssize_t)size) return part;
    free(part);
    return NULL;
}

/* An upgrade may have put another build in its place. The notes hold the build's id. */
static bool is_what_was_loaded(struct file file, const Elf64_Ehdr *header, uintptr_t bias) {
    Elf64_Phdr *segments = read_part(file, header->e_phoff, header->e_phnum * sizeof *segments);
    bool same = segments != NULL;
    for (size_t i = 0; same && i < header->e_phnum; i++) {
        size_t size = segments[i].p_filesz;
        if (segments[i].p_type != PT_NOTE || size > LONGEST_NOTE) continue;
        char loaded[LONGEST_NOTE];
        char *stored = read_part(file, segments[i].p_offset, size);
        size_t readable = weft__copy_readable(loaded, bias + segments[i].p_vaddr, size);
        same = stored && memcmp(stored, loaded, readable) == 0;
        free(stored);
    }
    free(segments);
    return same;
}

static const char *name_of(const struct weft__symbol_table *table, const Elf64_Sym *symbol) {
    return table->names + symbol->st_name;
}

/* Of aliases, the plainest name comes last: read, and not __libc_read. */
static int compare_symbols(const void *left, const void *right, void *table) {
    const Elf64_Sym *a = left;
    const Elf64_Sym *b = right;
    if (a->st_value != b->st_value) return a->st_value < b->st_value ? -1 : 1;
    size_t a_length = strlen(name_of(table, a));
    size_t b_length = strlen(name_of(table, b));
    return (a_length < b_length) - (a_length > b_length);
}

/* The value of a symbol in a section that is not loaded, such as coverage data, is no address. */
static bool is_loaded(const Elf64_Sym *symbol, const Elf64_Shdr sections[], size_t count) {
    return symbol->st_shndx < count && sections[symbol->st_shndx].sh_flags & SHF_ALLOC;
}

static void read_section(struct weft__symbol_table *table, struct file file,
                         const Elf64_Shdr sections[], size_t count, const Elf64_Shdr *symbols) {
    const Elf64_Shdr *names = &sections[symbols->sh_link];
    table->symbols = read_part(file, symbols->sh_offset, symbols->sh_size);
    table->names = read_part(file, names->sh_offset, names->sh_size);
    if (!table->symbols || !table->names) return;
    for (size_t i = 0; i < symbols->sh_size / sizeof(Elf64_Sym); i++) {
        Elf64_Sym symbol = table->symbols[i];
        unsigned type = ELF64_ST_TYPE(symbol.st_info);
        if ((type == STT_FUNC || type == STT_OBJECT) && symbol.st_size &&
            is_loaded(&symbol, sections, count) && symbol.st_name < names->sh_size)
            table->symbols[table->count++] = symbol;
    }
    qsort_r(table->symbols, table->count, sizeof(Elf64_Sym), compare_symbols, table);
}

static void read_file(struct weft__symbol_table *table, struct file file) {
    Elf64_Ehdr header;
    if (pread(file.fd, &header, sizeof header, 0) != sizeof header ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
        !is_what_was_loaded(file, &header, table->bias))
        return;
    Elf64_Shdr *sections = read_part(file, header.e_shoff, header.e_shnum * sizeof *sections);
    const Elf64_Shdr *best = NULL;
    for (size_t i = 0; sections && i < header.e_shnum; i++)
        if (sections[i].sh_type == SHT_SYMTAB || (sections[i].sh_type == SHT_DYNSYM && !best))
            best = &sections[i];
    if (best && best->sh_link < header.e_shnum)
        read_section(table, file, sections, header.e_shnum, best);
    free(sections);
}

static void read_table(struct weft__symbol_table *table) {
    table->is_read = true;
    if (*table->path && !strchr(table->path, '/')) return; /* the vDSO has no file */
    int fd = open(*table->path ? table->path : PROGRAM, O_RDONLY | O_CLOEXEC);
    if (fd < 0) return;
    struct stat status;
    if (fstat(fd, &status) == 0) read_file(table, (struct file){fd, (uint64_t)status.st_size});
    close(fd);
}

struct lookup {
    struct weft__symbols *symbols;
    struct weft__symbol_table *table;
};

static void find_table(const struct dl_phdr_info *object, void *arg) {
    struct lookup *lookup = arg;
    struct weft__symbol_table *table = lookup->symbols->tables;
    while (table &&
           (table->bias != object->dlpi_addr || strcmp(table->path, object->dlpi_name) != 0))
        table = table->next;
    size_t size = strlen(object->dlpi_name) + 1;
    if (!table && (table = calloc(1, sizeof *table + size))) {
        table->bias = object->dlpi_addr;
        memcpy(table->path, object->dlpi_name, size);
        table->next = lookup->symbols->tables;
        lookup->symbols->tables = table;
    }
    lookup->table = table;
}

static const char *name_at(const struct weft__symbol_table *table, uintptr_t offset) {
    size_t low = 0;
    for (size_t high = table->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (table->symbols[middle].st_value > offset)
            high = middle;
        else
            low = middle + 1;
    }
    if (!low) return NULL;
    const Elf64_Sym *symbol = &table->symbols[low - 1];
    return offset - symbol->st_value < symbol->st_size ? name_of(table, symbol) : NULL;
}

/* The name of the file, which argv[0] need not be. */
static const char *program_name(struct weft__symbols *symbols) {
    if (*symbols->program) return symbols->program;
    char path[PATH_MAX] = {0};
    if (readlink(PROGRAM, path, sizeof path - 1) <= 0) return program_invocation_short_name;
    snprintf(symbols->program, sizeof symbols->program, "%s", basename(path));
    return symbols->program;
}

struct weft__symbol weft__symbol_at(struct weft__symbols *symbols, uintptr_t address) {
    struct lookup lookup = {symbols, NULL};
    weft__visit_object_at(address, find_table, &lookup);
    struct weft__symbol_table *table = lookup.table;
    if (!table) return (struct weft__symbol){.offset = address};
    if (!table->is_read) read_table(table);
    const char *object = *table->path ? basename(table->path) : program_name(symbols);
    uintptr_t offset = address - table->bias;
    return (struct weft__symbol){name_at(table, offset), object, offset};
}

void weft__symbols_clear(struct weft__symbols *symbols) {
    for (struct weft__symbol_table *table; (table = symbols->tables);) {
        symbols->tables = table->next;
        free(table->symbols);
        free(table->names);
        free(table);
    }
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
