/* Finds the groups of stacks that leak: sites first, then single stacks of a site, then the callers of small sites. */
#ifndef HS_ANALYSIS_VERDICT_SEARCH_H
#define HS_ANALYSIS_VERDICT_SEARCH_H

#include "exporter/analysis/verdict/group.h"

/* `members` are of these peers. It sorts them, and marks those of the leaks as taken. */
struct hs_search hs_search(GPtrArray *members, const struct hs_subject *peers, guint count, double deviations);
void hs_search_clear(struct hs_search *search);

void hs_take(const struct hs_group *group, bool is_taken);

#endif
