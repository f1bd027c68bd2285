/* The input stands in for a loaded object's unwind tables. No read may leave them. */
#include "inspect/cfi.h"

#include "fuzz/fuzz.h"
#include "inspect/objects.h"

static struct dl_phdr_info object;

void __wrap_weft__visit_object_at(uintptr_t address, weft__object_visitor *visit, void *arg);
void __wrap_weft__visit_object_at(uintptr_t address, weft__object_visitor *visit, void *arg) {
    (void)address;
    visit(&object, arg);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const Elf64_Phdr segments[] = {{.p_type = PT_LOAD, .p_memsz = size},
                                   {.p_type = PT_GNU_EH_FRAME}};
    object = (struct dl_phdr_info){(uintptr_t)data, "", segments, 2};
    for (uintptr_t offset = 1; offset < 1000; offset *= 7) {
        struct weft__frame_rule rule = weft__frame_rule_at(object.dlpi_addr + offset);
        CHECK(rule.pc == object.dlpi_addr + offset);
    }
    return 0;
}
