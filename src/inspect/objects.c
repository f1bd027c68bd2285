#include "inspect/objects.h"

#include <stddef.h>

struct search {
    uintptr_t address;
    weft__object_visitor *visit;
    void *arg;
};

uintptr_t weft__segment_end(const struct dl_phdr_info *object, uintptr_t address) {
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &object->dlpi_phdr[i];
        uintptr_t start = object->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && address - start < segment->p_memsz)
            return start + segment->p_memsz;
    }
    return 0;
}

const Elf64_Phdr *weft__segment_of_type(const struct dl_phdr_info *object, uint32_t type) {
    for (size_t i = 0; i < object->dlpi_phnum; i++)
        if (object->dlpi_phdr[i].p_type == type) return &object->dlpi_phdr[i];
    return NULL;
}

static int visit_if_it_holds(struct dl_phdr_info *object, size_t size, void *arg) {
    (void)size;
    const struct search *search = arg;
    if (!weft__segment_end(object, search->address)) return 0;
    search->visit(object, search->arg);
    return 1;
}

void weft__visit_object_at(uintptr_t address, weft__object_visitor *visit, void *arg) {
    dl_iterate_phdr(visit_if_it_holds, &(struct search){address, visit, arg});
}
