/* Call frame information: how to get from a function's frame to its caller's.
 *
 * The unwinders of libc and libgcc start only from the calling thread's own frame, and follow any
 * pointer that they find. A dump starts from saved registers, and must survive a damaged stack. */
#ifndef WEFT_INSPECT_CFI_H
#define WEFT_INSPECT_CFI_H

#include <stdbool.h>
#include <stdint.h>

/* Where the caller's value of a register is. */
struct weft__saved {
    enum { WEFT__KEPT, WEFT__IN_FRAME, WEFT__UNDEFINED, WEFT__UNTRACKED } how;
    int64_t offset; /* from the frame's address */
};

struct weft__frame_rule {
    uintptr_t pc;       /* where the rule holds */
    uintptr_t function; /* the start of the code around `pc` */
    bool known;
    /* The frame's address, which is the caller's stack pointer, is a register plus an offset. */
    uint64_t base;
    int64_t offset;
    struct weft__saved fp, return_address;
};

/* Any address at all may be asked about. */
struct weft__frame_rule weft__frame_rule_at(uintptr_t pc);

#endif
