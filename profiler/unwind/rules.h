/* The process-wide cache of unwind rules, by return address.
 * Threads: any, without locks. An entry is two words, and its key is folded with its rule, so a torn one is a miss. */
#ifndef HS_UNWIND_RULES_H
#define HS_UNWIND_RULES_H

#include "profiler/unwind/decode.h"

enum { HS_RULE_CACHE_ENTRIES = 1 << 14 };

struct hs_cached_rule {
    uint64_t folded_address;
    uint64_t rule;
};

extern HS_HIDDEN struct hs_cached_rule hs_rule_cache[HS_RULE_CACHE_ENTRIES];
/* How many objects were unloaded. Equal addresses mean equal code only while this stays the same. */
extern HS_HIDDEN uint64_t hs_rules_generation;

union hs_rule hs_rule_missed(uintptr_t return_address);

HS_INLINE bool hs_rule_read(size_t index, uintptr_t return_address, union hs_rule *rule)
{
    const struct hs_cached_rule *entry = &hs_rule_cache[index];
    rule->bits = __atomic_load_n(&entry->rule, __ATOMIC_RELAXED);
    return (__atomic_load_n(&entry->folded_address, __ATOMIC_RELAXED) ^ rule->bits) == return_address;
}

/* For address 0, an empty entry gives a rule of all zeros. */
HS_INLINE union hs_rule hs_rule_for(uintptr_t return_address)
{
    union hs_rule rule;
    if (HS_LIKELY(hs_rule_read(return_address % HS_RULE_CACHE_ENTRIES, return_address, &rule)))
        return rule;
    return hs_rule_missed(return_address);
}

/* Called when the loader frees the module's link_map. */
void hs_rules_forget(uint32_t module);

#endif
