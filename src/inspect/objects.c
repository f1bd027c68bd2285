#include "inspect/objects.h"

#include <errno.h>
#include <limits.h>
#include <link.h>
#include <unistd.h>

#include "base/compiler.h"

struct visitor {
    weft__object_visitor *visit;
    void *arg;
    char program[PATH_MAX];
};

static int visit_object(struct dl_phdr_info *info, size_t size, void *arg) {
    (void)size;
    const struct visitor *visitor = arg;
    struct weft__object object = {
        .path = info->dlpi_name, .start = UINTPTR_MAX, .bias = info->dlpi_addr};
    if (!*object.path) object.path = *visitor->program ? visitor->program : program_invocation_name;
    for (size_t i = 0; i < info->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &info->dlpi_phdr[i];
        if (segment->p_type != PT_LOAD) continue;
        uintptr_t start = info->dlpi_addr + segment->p_vaddr;
        object.start = WEFT__MIN(object.start, start);
        object.end = WEFT__MAX(object.end, start + segment->p_memsz);
    }
    if (object.end) visitor->visit(&object, visitor->arg);
    return 0;
}

void weft__each_object(weft__object_visitor *visit, void *arg) {
    struct visitor visitor = {.visit = visit, .arg = arg};
    (void)!readlink(WEFT__PROGRAM_FILE, visitor.program, sizeof visitor.program - 1);
    dl_iterate_phdr(visit_object, &visitor);
}
