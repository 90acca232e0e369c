/* This process's ledger file: making it, publishing it and letting go of a parent's. No descriptor stays open. */
#ifndef HS_LEDGER_LEDGER_H
#define HS_LEDGER_LEDGER_H

#include "profiler/ledger/region.h"

struct hs_ledger {
    struct hs_ledger_header *header;
    struct hs_region regions[HS_REGION_COUNT];
    /* The ledger is alive as long as this mapping. It is the only one that a fork child does not inherit: the child
     * reads its parent's stacks through the others, which come from a second, unlocked opening of the file. */
    void *lock;
    bool shows_heirs; /* the file system keeps the lock on HS_HEIRS_BYTE */
};

extern HS_HIDDEN struct hs_ledger hs_ledger;

enum { HS_LEDGER_NAME_BYTES = 96 };

/* An unpublished ledger's place. */
struct hs_draft {
    int folder;
    char name[HS_LEDGER_NAME_BYTES]; /* starts with a dot */
};

/* Makes `hs_ledger` in `draft->folder`, which it takes over. The header is a copy of `identity`; the file's name starts
 * with `prefix`. Returns 0, or an error number negated, and then leaves nothing behind. */
long hs_ledger_create(struct hs_draft *draft, const char *prefix, const struct hs_ledger_header *identity);
/* One of these follows a successful hs_ledger_create. */
long hs_ledger_publish(struct hs_draft *draft);
void hs_ledger_discard(struct hs_draft *draft);

void hs_ledger_unmap(struct hs_ledger *ledger);
/* Swaps the file for private zeros, for a fork child that is still in the middle of using it. */
void hs_ledger_detach(struct hs_ledger *ledger);
/* While this is on, a fork child shares the lock. False if this process does not have it. */
bool hs_ledger_share_lock(bool shared);

/* Sets one of the HS_LEDGER_LOST flags, which the collector turns into a note. */
HS_INLINE void hs_ledger_lost(enum hs_ledger_flag loss)
{
    HS_SET_BITS(hs_ledger.header->flags, loss);
}

/* Nanoseconds since the process began, to within a tick. */
uint64_t hs_ledger_time(void);

#endif
