/* The control bits of the floating-point unit: rounding, precision, traps and flushing to zero. The
 * ABI has every call preserve them, so they belong to a task. It does not preserve the flags. */
#ifndef WEFT_CONTEXT_FLOAT_MODE_H
#define WEFT_CONTEXT_FLOAT_MODE_H

#include <fpu_control.h>
#include <stdint.h>

#include "base/compiler.h"

#ifdef __x86_64__

struct weft__float_mode {
    uint32_t mxcsr;
    fpu_control_t x87;
};

enum { WEFT__MXCSR_CONTROL = 0xffc0, WEFT__MXCSR_INEXACT = 0x20 };

WEFT__INLINE void weft__float_mode_save(struct weft__float_mode *mode) {
    __asm__ volatile("stmxcsr %0" : "=m"(mode->mxcsr));
    _FPU_GETCW(mode->x87);
}

/* Reading MXCSR takes many cycles, and loading the value that it has takes one. So this loads with
 * no look, and always with the one flag that nearly all arithmetic would raise again. */
WEFT__INLINE void weft__float_mode_load(const struct weft__float_mode *mode) {
    __builtin_ia32_ldmxcsr((mode->mxcsr & WEFT__MXCSR_CONTROL) | WEFT__MXCSR_INEXACT);
    fpu_control_t present;
    _FPU_GETCW(present);
    if (WEFT__LIKELY(present == mode->x87)) return;
    /* The x87 unit would trap on a flag that another task left, as soon as this mode unmasks it. */
    __asm__ volatile("fnclex");
    _FPU_SETCW(mode->x87);
}

#else

struct weft__float_mode {
    uint64_t fpcr;
};

WEFT__INLINE void weft__float_mode_save(struct weft__float_mode *mode) {
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode->fpcr));
}

/* Here it is the write that is slow. */
WEFT__INLINE void weft__float_mode_load(const struct weft__float_mode *mode) {
    struct weft__float_mode present;
    weft__float_mode_save(&present);
    if (WEFT__UNLIKELY(present.fpcr != mode->fpcr))
        __asm__ volatile("msr fpcr, %0" : : "r"(mode->fpcr));
}

#endif

#endif
