/* The stack switch; switch.h says what the two calls do. A switched-out stack holds, from its saved
 * pointer up: x29, x30, x19 to x28, and d8 to d15. */

#define FRAME 160

.macro save first, second, offset
    stp \first, \second, [sp, #\offset]
    .cfi_rel_offset \first, \offset
    .cfi_rel_offset \second, \offset + 8
.endm

.macro load first, second, offset
    ldp \first, \second, [sp, #\offset]
    .cfi_restore \first
    .cfi_restore \second
.endm

.macro each_pair step
    \step x29, x30, 0
    \step x19, x20, 16
    \step x21, x22, 32
    \step x23, x24, 48
    \step x25, x26, 64
    \step x27, x28, 80
    \step d8, d9, 96
    \step d10, d11, 112
    \step d12, d13, 128
    \step d14, d15, 144
.endm

.macro suspend
    hint #34 /* bti c */
    sub sp, sp, #FRAME
    .cfi_adjust_cfa_offset FRAME
    each_pair save
    mov x9, sp
    str x9, [x0]
.endm

.macro function name
    .globl \name
    .hidden \name
    .type \name, %function
    .p2align 4
\name:
    .cfi_startproc
.endm

    .text

function weft__context_switch
    suspend
    mov x0, x1
    mov x1, x2
.Lresume:
    mov sp, x0
    mov x0, x1
    each_pair load
    add sp, sp, #FRAME
    .cfi_adjust_cfa_offset -FRAME
    ret
    .cfi_endproc
    .size weft__context_switch, . - weft__context_switch

function weft__context_start
    .cfi_personality 0x1b, weft__context_personality
    suspend
    mov sp, x1
    .cfi_undefined x30 /* backtraces end here */
    mov x29, xzr
    mov x0, x2
    blr x3
.Lbottom:
    b .Lresume
    .cfi_endproc
    .size weft__context_start, . - weft__context_start

    .section .data.rel.ro, "aw"
    .globl weft__context_bottom
    .hidden weft__context_bottom
    .p2align 3
weft__context_bottom:
    .quad .Lbottom

/* Fit for BTI and pointer authentication, but not for a guarded control stack. */
    .section .note.gnu.property, "a"
    .p2align 3
    .long 4, 16, 5 /* the sizes of the name and the property; NT_GNU_PROPERTY_TYPE_0 */
    .asciz "GNU"
    .long 0xc0000000, 4, 3, 0 /* GNU_PROPERTY_AARCH64_FEATURE_1_AND */

    .section .note.GNU-stack, "", %progbits
