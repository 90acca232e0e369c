/* The hook on libc's `syscall`, through which libseccomp installs its filters. See hooks/limits.c. */
#include <sys/syscall.h>

    .text
    .globl syscall
    .type syscall, %function
syscall:
    .cfi_startproc
    hint 34 /* bti c */
.Lagain:
    adrp x16, hs_next_syscall
    ldr x16, [x16, :lo12:hs_next_syscall]
    cbz x16, .Lfirst_call
    cmp w0, SYS_seccomp
    b.eq hs_restricting_syscall
    cmp w0, SYS_prctl
    b.eq hs_restricting_syscall
    br x16
.Lfirst_call:
    stp x29, x30, [sp, -80]!
    .cfi_def_cfa_offset 80
    .cfi_offset x29, -80
    .cfi_offset x30, -72
    stp x0, x1, [sp, 16]
    stp x2, x3, [sp, 32]
    stp x4, x5, [sp, 48]
    stp x6, x7, [sp, 64]
    bl hs_find_next_syscall
    ldp x0, x1, [sp, 16]
    ldp x2, x3, [sp, 32]
    ldp x4, x5, [sp, 48]
    ldp x6, x7, [sp, 64]
    ldp x29, x30, [sp], 80
    .cfi_restore x29
    .cfi_restore x30
    .cfi_def_cfa_offset 0
    b .Lagain
    .cfi_endproc
    .size syscall, . - syscall

    .section .note.GNU-stack, "", %progbits
