/* The stack switch; switch.h says what the two calls do. A switched-out stack holds, from its saved
 * pointer up: r15, r14, r13, r12, rbx, rbp and the return address.
 *
 * There is no CET note here, on purpose: a shadow stack would fault on these returns. */

.macro save register
    push %\register
    .cfi_adjust_cfa_offset 8
    .cfi_rel_offset \register, 0
.endm

.macro load register
    pop %\register
    .cfi_adjust_cfa_offset -8
    .cfi_restore \register
.endm

.macro suspend
    .irp register, rbp, rbx, r12, r13, r14, r15
    save \register
    .endr
    mov %rsp, (%rdi)
.endm

.macro function name
    .globl \name
    .hidden \name
    .type \name, @function
    .p2align 4
\name:
    .cfi_startproc
.endm

    .text

function weft__context_switch
    suspend
.Lresume:
    mov %rsi, %rsp
    mov %rdx, %rax
    .irp register, r15, r14, r13, r12, rbx, rbp
    load \register
    .endr
    ret
    .cfi_endproc
    .size weft__context_switch, . - weft__context_switch

function weft__context_start
    .cfi_personality 0x1b, weft__context_personality
    suspend
    mov %rsi, %rsp
    .cfi_undefined rip /* backtraces end here */
    xor %ebp, %ebp
    mov %rdx, %rdi
    call *%rcx
.Lbottom:
    mov %rax, %rsi
    jmp .Lresume
    .cfi_endproc
    .size weft__context_start, . - weft__context_start

    .section .data.rel.ro, "aw"
    .globl weft__context_bottom
    .hidden weft__context_bottom
    .p2align 3
weft__context_bottom:
    .quad .Lbottom

    .section .note.GNU-stack, "", @progbits
