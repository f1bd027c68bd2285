/* The program and its shared libraries. */
#ifndef WEFT_INSPECT_OBJECTS_H
#define WEFT_INSPECT_OBJECTS_H

#include <link.h>
#include <stdint.h>

typedef void weft__object_visitor(const struct dl_phdr_info *object, void *arg);

/* Visits the loaded object that holds `address`, if any. It cannot be unloaded during the visit. */
void weft__visit_object_at(uintptr_t address, weft__object_visitor *visit, void *arg);

/* The end of the loaded segment of `object` that holds `address`, or 0. */
uintptr_t weft__segment_end(const struct dl_phdr_info *object, uintptr_t address);

/* The first program header of that type, or NULL. */
const Elf64_Phdr *weft__segment_of_type(const struct dl_phdr_info *object, uint32_t type);

#endif
