/* Stacks known by their heap and functions alone, so that they match across profiles, address layouts and rebuilds.
 * Ownership: the table copies what it needs; stacks, codes and texts last as long as it does. Within one table, equal
 *            texts are equal pointers, and so are equal functions. */
#ifndef HS_ANALYSIS_SITE_STACKS_H
#define HS_ANALYSIS_SITE_STACKS_H

#include "exporter/analysis/site/describe.h"

struct hs_named_frame {
    const struct hs_code *code;
    int64_t line; /* as last seen; 0 if unknown */
};

struct hs_named_stack {
    uint32_t index; /* in order of first sight */
    uint32_t depth;
    const struct hs_named_frame *frames; /* outermost first, inlined functions too */
    const char *const *names;            /* of those frames, then NULL */
    const char *heap;
    uint32_t site_depth;        /* the site is frames[site_depth - 1]; 0 in an empty stack */
    const struct hs_code *code; /* the site's identity; one named "[unknown]" in an empty stack */
    const char *site;           /* its name, which other sites may share */
    const char *file;           /* "" if unknown */
    int64_t line;
    uint64_t places;   /* `by_line`: a hash of the places in its functions */
    bool backs_a_heap; /* a mapping that an allocator or a runtime made, to hand out in pieces */
};

struct hs_stacks;

/* With `by_line`, calls from two places in one function are two stacks, which suits profiles of one build. */
struct hs_stacks *hs_stacks_new(bool by_line);
void hs_stacks_free(struct hs_stacks *stacks);
typedef struct hs_stacks hs_stacks; /* for g_autoptr */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(hs_stacks, hs_stacks_free)

/* Gives a new array (g_free) with the index of each row's stack. What a profile shows, such as that a function is a
 * wrapper, holds for all stacks, so sites are final only after the last profile. */
uint32_t *hs_stacks_add(struct hs_stacks *stacks, const struct hs_profile *profile);
uint32_t hs_stacks_count(const struct hs_stacks *stacks);
const struct hs_named_stack *hs_stacks_at(const struct hs_stacks *stacks, uint32_t index);

const struct hs_codes *hs_stacks_codes(const struct hs_stacks *stacks);
/* A name that no other code of the table has; see hs_codes_label. Free with g_free. */
char *hs_stacks_label(const struct hs_stacks *stacks, const struct hs_code *code);
/* For a site that is only an offset, the nearest caller that has a name; otherwise NULL. */
const struct hs_code *hs_named_caller(const struct hs_named_stack *stack);

#endif
