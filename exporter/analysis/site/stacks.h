/* Stacks known by heap and function names alone, so that they match across profiles, address layouts and rebuilds.
 * Ownership: the table copies what it needs; stacks and their texts last as long as it does. Within one table, equal
 *            texts are equal pointers. */
#ifndef HS_ANALYSIS_SITE_STACKS_H
#define HS_ANALYSIS_SITE_STACKS_H

#include "exporter/profile/profile.h"

struct hs_named_stack {
    uint32_t index; /* in order of first sight */
    uint32_t depth;
    const char *const *names; /* outermost first, inlined functions too, then NULL */
    const char *heap;
    uint32_t site_depth; /* the site is names[site_depth - 1]; 0 in an empty stack */
    const char *site;    /* "[unknown]" in an empty stack */
    const char *file;    /* of the site; "" if unknown */
    int64_t line;        /* of the site, as last seen; 0 if unknown */
    uint64_t places;     /* `by_line`: a hash of its lines and addresses */
    bool backs_a_heap;   /* a mapping that an allocator or a runtime made, to hand out in pieces */
};

struct hs_stacks;

/* With `by_line`, calls from two places in one function are two stacks, which suits profiles of one process. */
struct hs_stacks *hs_stacks_new(bool by_line);
void hs_stacks_free(struct hs_stacks *stacks);
typedef struct hs_stacks hs_stacks; /* for g_autoptr */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(hs_stacks, hs_stacks_free)

/* Profiles may differ on a stack's site, since one may show a function to be a wrapper; the outermost then holds.
 * Gives a new array (g_free) with the index of each row's stack. */
uint32_t *hs_stacks_add(struct hs_stacks *stacks, const struct hs_profile *profile);
uint32_t hs_stacks_count(const struct hs_stacks *stacks);
const struct hs_named_stack *hs_stacks_at(const struct hs_stacks *stacks, uint32_t index);

/* "store.c:42", "store.c" or "". Free with g_free. */
char *hs_format_place(const char *file, int64_t line);

#endif
