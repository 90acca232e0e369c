/* A profile's stacks as sequences of codes, for the rules that learn from them. These read the rows that a filter
 * removed too, so that a filter does not move sites. */
#ifndef HS_ANALYSIS_SITE_EVIDENCE_H
#define HS_ANALYSIS_SITE_EVIDENCE_H

#include "exporter/analysis/site/code.h"
#include "exporter/profile/filter.h"

struct hs_evidence {
    const struct hs_profile *profile;
    struct hs_codes *codes;
    struct hs_code **lines; /* of all locations, in order */
    size_t *first_lines;    /* for each location its first in `lines`, and then their number */
};

/* Start one as {evidence, row}. */
struct hs_walk {
    const struct hs_evidence *evidence;
    const struct hs_sample *row;
    uint32_t position;
    size_t next, end;
};

/* The next frame outwards, or NULL. */
static inline struct hs_code *hs_walk_outwards(struct hs_walk *walk)
{
    if (walk->next == walk->end) {
        if (walk->position == walk->row->depth)
            return NULL;
        const size_t *lines = &walk->evidence->first_lines[walk->row->stack[walk->position++]];
        walk->next = lines[0];
        walk->end = lines[1];
    }
    return walk->evidence->lines[walk->next++];
}

/* Ranks the installed packages and libraries that are the application itself as such. */
void hs_find_application(const struct hs_evidence *evidence);
/* Ranks the functions that only allocate on behalf of their callers as allocators. */
void hs_find_wrappers(const struct hs_evidence *evidence);

#endif
