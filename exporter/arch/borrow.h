/* What it takes on this CPU to make a stopped thread run something else, and to give it back as it was.
 * All functions that take a thread need it in the stop that PTRACE_INTERRUPT causes.
 *
 * A borrowed thread returns into rt_sigreturn, on a frame that holds its whole state. So it finds its way back alone if
 * the tracer dies. */
#ifndef HS_EXPORTER_ARCH_BORROW_H
#define HS_EXPORTER_ARCH_BORROW_H

#include "exporter/arch/cpu.h"

enum { HS_CALL_ARGUMENTS = 6, HS_LARGEST_STATE = 12 * 1024, HS_LARGEST_FRAME = HS_LARGEST_STATE + 2048 };

struct hs_instructions {
    size_t size;
    uint8_t bytes[16];
};

/* Every glibc or its vDSO has both: a system call followed by a return, and the call of rt_sigreturn. */
extern const struct hs_instructions hs_call_and_return, hs_signal_return;
/* What a seccomp filter is told of the CPU. */
extern const uint32_t hs_audit_architecture;

struct hs_saved_thread {
    struct hs_thread thread;
    uint64_t signal_mask;
    struct user_regs_struct resumed; /* with an interrupted call set to go on */
    size_t state_size;
    _Alignas(64) uint8_t state[HS_LARGEST_STATE]; /* the vector registers that `thread` lacks */
};

/* The system call that the thread is in, or -1. Its first argument may be lost. */
int64_t hs_thread_system_call(const struct hs_thread *thread, uint64_t arguments[HS_CALL_ARGUMENTS]);

/* Takes `thread` as hs_thread_restart_call left it. False if it has state that our frame cannot hold. */
bool hs_thread_save(struct hs_saved_thread *saved);
/* Fills the end of `image`, which stands for the memory just below `top`, and gives the frame's address. */
uint64_t hs_frame_build(const struct hs_saved_thread *saved, uint64_t signal_return, uint64_t top,
                        uint8_t image[HS_LARGEST_FRAME]);

struct hs_diversion {
    uint64_t code, frame, signal_return;
    int64_t system_call; /* if `code` is hs_call_and_return; else -1, and it is a function of one argument */
    uint64_t arguments[HS_CALL_ARGUMENTS];
};

bool hs_thread_divert(const struct hs_saved_thread *saved, const struct hs_diversion *diversion);
/* Of the system call that has just ended. */
int64_t hs_thread_result(const struct hs_thread *thread);
/* All but the signal mask. */
bool hs_thread_restore(struct hs_saved_thread *saved);

/* Sets where the thread goes on, in any stop. */
bool hs_thread_move(struct hs_thread *thread, uint64_t instruction);

#endif
