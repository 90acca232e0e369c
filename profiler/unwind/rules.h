/* The process-wide cache of unwind rules, by return address.
 * Threads: any, without locks. An entry is two words, and its key is folded with its rule, so a torn one is a miss. */
#ifndef HS_UNWIND_RULES_H
#define HS_UNWIND_RULES_H

#include "profiler/unwind/decode.h"

enum { HS_RULE_CACHE_WORDS = 1 << 15 };

/* At each even place: an address folded with its rule, then the rule. */
extern HS_HIDDEN uint64_t hs_rule_cache[HS_RULE_CACHE_WORDS];
/* How many objects were unloaded. Equal addresses mean equal code only while this stays the same. */
extern HS_HIDDEN uint64_t hs_rules_generation;

union hs_rule hs_rule_missed(uintptr_t return_address);

HS_INLINE size_t hs_rule_first_place(uintptr_t return_address)
{
    return return_address & (HS_RULE_CACHE_WORDS - 2);
}

/* Plain loads, since compilers spend three more instructions on atomic ones. The empty asm forbids a second load. */
HS_INLINE bool hs_rule_read(size_t place, uintptr_t return_address, union hs_rule *rule)
{
    rule->bits = hs_rule_cache[place + 1];
    __asm__("" : "+r"(rule->bits));
    return (hs_rule_cache[place] ^ rule->bits) == return_address;
}

HS_INLINE union hs_rule hs_rule_for(uintptr_t return_address)
{
    union hs_rule rule;
    if (HS_LIKELY(hs_rule_read(hs_rule_first_place(return_address), return_address, &rule)))
        return rule;
    return hs_rule_missed(return_address);
}

/* Called when the loader frees the module's link_map. */
void hs_rules_forget(uint32_t module);
/* Forgets all rules and modules, since no unloading will be seen for a while. No thread may be unwinding. */
void hs_rules_stop(void);

#endif
