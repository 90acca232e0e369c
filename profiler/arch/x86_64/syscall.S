/* The hook on libc's `syscall`, through which libseccomp installs its filters. See hooks/limits.c. */
#include <sys/syscall.h>

    .text
    .globl syscall
    .type syscall, @function
syscall:
    .cfi_startproc
    cmp $SYS_seccomp, %edi
    je .Lnotice
    cmp $SYS_prctl, %edi
    je .Lnotice
    mov hs_next_syscall(%rip), %r11
    test %r11, %r11
    jz .Lnotice
    jmp *%r11
.Lnotice:
    .irp saved, rax, rdi, rsi, rdx, rcx, r8, r9
    push %\saved
    .cfi_adjust_cfa_offset 8
    .endr
    call hs_before_syscall
    .irp saved, r9, r8, rcx, rdx, rsi, rdi, rax
    pop %\saved
    .cfi_adjust_cfa_offset -8
    .endr
    jmp *hs_next_syscall(%rip)
    .cfi_endproc
    .size syscall, . - syscall

    .section .note.GNU-stack, "", @progbits
