/* The ledger's strings: each is stored once and stays for good. Any thread may call, also inside a hook.
 * Whatever finds no room is reported in the profile. */
#ifndef HS_LEDGER_NAMES_H
#define HS_LEDGER_NAMES_H

#include "profiler/ledger/ledger.h"

enum { HS_LONGEST_NAME = 1024, HS_NO_HEAP = HS_MAX_HEAPS };

bool hs_names_start(void);
/* Until this, equal names are stored twice. A process's first few are not worth the pages of the index. */
void hs_names_begin_index(void);
void hs_names_stop(void);

/* The text of up to three strings joined, each cut at HS_LONGEST_NAME bytes. 0 if it is empty or there is no room. */
uint32_t hs_names_join(const char *first, const char *second, const char *third);

HS_INLINE uint32_t hs_names_add(const char *name)
{
    return hs_names_join(name, "", "");
}

uint32_t hs_names_label(const char *label);

/* The heap of that name, made on first use; HS_NO_HEAP if there is no room. */
uint32_t hs_names_heap(const char *name);

/* Leaves a sentence for the user, once. The collector shows it. */
void hs_ledger_note(const char *first, const char *second, const char *third);

/* A frame of a script. Its place in the ledger lasts, so a runtime may cache the result, also across fork, until it
 * is stopped. */
uint64_t hs_script_frame(const char *function, const char *file, uint32_t line);

#endif
