/* Loading libdw, and showing it the files of this process. */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/compiler.h"
#include "inspect/libdw.h"
#include "inspect/memory.h"
#include "inspect/objects.h"

/* The start of an object, which holds its headers and the id of its build. */
enum { HEAD_SIZE = 1024 };

/* A library may have been upgraded since it was loaded. Where its memory may not be read this way,
 * the file is trusted. */
static bool is_what_was_loaded(int fd, uintptr_t start) {
    char loaded[HEAD_SIZE];
    char stored[HEAD_SIZE];
    size_t size = weft__copy_readable(loaded, start, sizeof loaded);
    return pread(fd, stored, size, 0) == (ssize_t)size && memcmp(loaded, stored, size) == 0;
}

static int find_file(Dwfl_Module *module, void **libdw, const char *path, Dwarf_Addr start,
                     char **file_name, Elf **elf) {
    /* The second is for a program whose file has been replaced. */
    const char *candidates[] = {path, WEFT__PROGRAM_FILE};
    for (size_t i = 0; i < WEFT__COUNT_OF(candidates); i++) {
        int fd = open(candidates[i], O_RDONLY | O_CLOEXEC);
        if (fd < 0) continue;
        if (is_what_was_loaded(fd, start)) return fd;
        close(fd);
    }
    /* This name makes libdw read the object from memory, as it must for the kernel's own. */
    char in_memory[32];
    snprintf(in_memory, sizeof in_memory, "[vdso: %d]", (int)getpid());
    const struct weft__libdw *dw = *libdw;
    return dw->dwfl_linux_proc_find_elf(module, libdw, in_memory, start, file_name, elf);
}

static bool is_same_build(const struct weft__libdw *dw, Dwfl_Module *module, int fd) {
    Dwarf *dwarf = dw->dwarf_begin(fd, DWARF_C_READ);
    if (!dwarf) return false;
    const unsigned char *wanted;
    const void *found;
    int size = dw->dwfl_module_build_id(module, &wanted, &(GElf_Addr){0});
    bool same = size > 0 && dw->dwelf_elf_gnu_build_id(dw->dwarf_getelf(dwarf), &found) == size &&
                memcmp(wanted, found, (size_t)size) == 0;
    dw->dwarf_end(dwarf);
    return same;
}

/* Under /usr/lib/debug, or beside the object. libdw's standard search would go on to load an HTTP
 * client into the server, and to ask the network. */
static int find_debug_file(Dwfl_Module *module, void **libdw, const char *path, Dwarf_Addr start,
                           const char *file_name, const char *link, GElf_Word checksum,
                           char **debug_name) {
    const struct weft__libdw *dw = *libdw;
    int fd = dw->dwfl_build_id_find_debuginfo(module, libdw, path, start, file_name, link, checksum,
                                              debug_name);
    if (fd >= 0) fcntl(fd, F_SETFD, FD_CLOEXEC);
    if (fd >= 0 || !link) return fd;

    char beside[PATH_MAX];
    snprintf(beside, sizeof beside, "%.*s%s", (int)(basename(path) - path), path, link);
    fd = open(beside, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || is_same_build(dw, module, fd)) return fd;
    close(fd);
    return -1;
}

static void report_object(const struct weft__object *object, void *arg) {
    struct weft__libdw *dw = arg;
    Dwfl_Module *module =
        dw->dwfl_report_module(dw->process, object->path, object->start, object->end);
    if (!module) return;
    void **callback_arg;
    dw->dwfl_module_info(module, &callback_arg, NULL, NULL, NULL, NULL, NULL, NULL);
    *callback_arg = dw;
}

/* It stays loaded. A failure is not remembered, so installing it needs no restart. */
static bool load(struct weft__libdw *dw) {
    void *library = dlopen("libdw.so.1", RTLD_NOW | RTLD_NODELETE);
    if (!library) return false;
#define LOOK_UP(name)                                                                              \
    dw->name = (__typeof__(dw->name))dlsym(library, #name);                                        \
    if (!dw->name) return false;
    WEFT__EACH_LIBDW_CALL(LOOK_UP)
    return true;
}

struct weft__libdw *weft__libdw(struct weft__symbols *symbols) {
    static const Dwfl_Callbacks callbacks = {.find_elf = find_file,
                                             .find_debuginfo = find_debug_file};
    if (symbols->libdw || *symbols->advice) return symbols->libdw;
    struct weft__libdw *dw = calloc(1, sizeof *dw);
    if (dw && !load(dw))
        snprintf(symbols->advice, sizeof symbols->advice,
                 "for names and backtraces, install elfutils' libdw 0.188 or later (libdw1 on "
                 "Debian): %s",
                 dlerror());
    else if (dw)
        dw->process = dw->dwfl_begin(&callbacks);
    if (!dw || !dw->process) {
        free(dw);
        return NULL;
    }
    weft__each_object(report_object, dw);
    dw->dwfl_report_end(dw->process, NULL, NULL);
    symbols->libdw = dw;
    return dw;
}

void weft__libdw_close(struct weft__symbols *symbols) {
    if (!symbols->libdw) return;
    symbols->libdw->dwfl_end(symbols->libdw->process);
    free(symbols->libdw);
}
