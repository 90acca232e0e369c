/* The hook on libc's `syscall`, through which libseccomp installs its filters. See hooks/limits.c. */
#include <sys/syscall.h>

    .text
    .globl syscall
    .type syscall, @function
syscall:
    .cfi_startproc
    cmpq $0, hs_next_syscall(%rip)
    je .Lfirst_call
.Lknown:
    cmp $SYS_seccomp, %edi
    je hs_restricting_syscall
    cmp $SYS_prctl, %edi
    je hs_restricting_syscall
    jmp *hs_next_syscall(%rip)
.Lfirst_call:
    .irp saved, rax, rdi, rsi, rdx, rcx, r8, r9
    push %\saved
    .cfi_adjust_cfa_offset 8
    .endr
    call hs_find_next_syscall
    .irp saved, r9, r8, rcx, rdx, rsi, rdi, rax
    pop %\saved
    .cfi_adjust_cfa_offset -8
    .endr
    jmp .Lknown
    .cfi_endproc
    .size syscall, . - syscall

    .section .note.GNU-stack, "", @progbits
