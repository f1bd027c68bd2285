/* The input stands in for the file of a loaded object. Any name from it is one line of text. */
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fuzz/fuzz.h"
#include "inspect/objects.h"
#include "inspect/symbols.h"

static char path[64];

void __wrap_weft__visit_object_at(uintptr_t address, weft__object_visitor *visit, void *arg);
void __wrap_weft__visit_object_at(uintptr_t address, weft__object_visitor *visit, void *arg) {
    (void)address;
    visit(&(struct dl_phdr_info){.dlpi_name = path}, arg);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    int fd = memfd_create("object", 0);
    CHECK_EQ(write(fd, data, size), size);
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    struct weft__symbols symbols = {0};
    for (uintptr_t address = 1; address < 1000; address *= 7) {
        struct weft__symbol_text name = weft__symbol_text(weft__symbol_at(&symbols, address));
        for (const char *c = name.text; *c; c++) CHECK((unsigned char)*c >= ' ');
    }
    weft__symbols_clear(&symbols);
    close(fd);
    return 0;
}
