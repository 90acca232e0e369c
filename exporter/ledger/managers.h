/* The allocators and runtimes that manage a process's memory: how to recognise each, and what to tell its user. */
#ifndef HS_LEDGER_MANAGERS_H
#define HS_LEDGER_MANAGERS_H

#include "exporter/profile/profile.h"

struct hs_manager {
    const char *name;           /* as the facts `allocator` and `runtime` have it */
    const char *files[4];       /* patterns for the base name of its library or program */
    const char *section, *mark; /* a text in that section of a program that has it linked in */
    /* For a runtime whose heap is in the mmap view: a part of the name of the function that maps it. */
    const char *mapper;
    const char *place; /* of an allocator's free memory, or of a runtime's unsampled heap */
    const char *advice;
};

/* Each is NULL while none is known. Without a known allocator, malloc is glibc's. */
struct hs_managers {
    const struct hs_manager *allocator, *runtime;
};

/* Each of these fills in what is still unknown. */
void hs_managers_notice_file(struct hs_managers *managers, const char *path);
void hs_managers_notice_program(struct hs_managers *managers, const char *path);

void hs_managers_add_facts(struct hs_profile *profile, struct hs_managers managers);
/* From those facts, or else from the profile's program and modules. */
struct hs_managers hs_managers_of(const struct hs_profile *profile);

/* Whether a row of the mmap view is a piece of a runtime's own heap. Its stack then shows only who needed room next. */
bool hs_backs_runtime_heap(const struct hs_profile *profile, const struct hs_sample *sample);
/* Whether it is the stack of a thread, which counts as one object of its mapped size. */
bool hs_is_thread_stack(const struct hs_sample *sample);

#endif
