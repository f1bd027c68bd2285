/* elfutils' libdw, which is loaded when a report first needs it. Only the files libdw_*.c use it.
 */
#ifndef WEFT_INSPECT_LIBDW_H
#define WEFT_INSPECT_LIBDW_H

#include <elfutils/libdwelf.h>
#include <elfutils/libdwfl.h>

#include "inspect/symbols.h"

#define WEFT__EACH_LIBDW_CALL(X)                                                                   \
    X(dwarf_attr)                                                                                  \
    X(dwarf_begin)                                                                                 \
    X(dwarf_child)                                                                                 \
    X(dwarf_diename)                                                                               \
    X(dwarf_end)                                                                                   \
    X(dwarf_filesrc)                                                                               \
    X(dwarf_formudata)                                                                             \
    X(dwarf_getelf)                                                                                \
    X(dwarf_getsrc_die)                                                                            \
    X(dwarf_getsrcfiles)                                                                           \
    X(dwarf_haspc)                                                                                 \
    X(dwarf_lineno)                                                                                \
    X(dwarf_linesrc)                                                                               \
    X(dwarf_new_oom_handler)                                                                       \
    X(dwarf_siblingof)                                                                             \
    X(dwarf_tag)                                                                                   \
    X(dwelf_elf_gnu_build_id)                                                                      \
    X(dwfl_addrmodule)                                                                             \
    X(dwfl_attach_state)                                                                           \
    X(dwfl_begin)                                                                                  \
    X(dwfl_build_id_find_debuginfo)                                                                \
    X(dwfl_end)                                                                                    \
    X(dwfl_frame_pc)                                                                               \
    X(dwfl_frame_reg)                                                                              \
    X(dwfl_getthread_frames)                                                                       \
    X(dwfl_linux_proc_find_elf)                                                                    \
    X(dwfl_module_build_id)                                                                        \
    X(dwfl_module_getdwarf)                                                                        \
    X(dwfl_module_getsym_info)                                                                     \
    X(dwfl_module_getsymtab)                                                                       \
    X(dwfl_module_info)                                                                            \
    X(dwfl_module_nextcu)                                                                          \
    X(dwfl_report_end)                                                                             \
    X(dwfl_report_module)                                                                          \
    X(dwfl_thread_state_register_pc)                                                               \
    X(dwfl_thread_state_registers)

/* The library's calls, and its view of this process. */
struct weft__libdw {
#define WEFT__LIBDW_FIELD(name) __typeof__(name) *(name);
    WEFT__EACH_LIBDW_CALL(WEFT__LIBDW_FIELD)
    Dwfl *process;
    bool out_of_memory; /* its debug information is then left alone */
};

/* Loads it if need be. NULL if that fails, and weft__symbols_advice then says why. */
struct weft__libdw *weft__libdw(struct weft__symbols *symbols);

#endif
