/* Applies the rule to one group of stacks, among all that some peers hold. It is for search.c and suspects.c. */
#ifndef HS_ANALYSIS_VERDICT_GROUP_H
#define HS_ANALYSIS_VERDICT_GROUP_H

#include "exporter/analysis/verdict/suspects.h"

/* The blocks of one stack in one process. */
struct hs_member {
    const struct hs_holding *holding;
    const struct hs_subject *subject;
    struct hs_group *site;
    bool is_taken;   /* by a leak */
    bool is_cleared; /* it is of no more interest */
};

/* A site, a stack or a caller. */
struct hs_group {
    const struct hs_code *code;
    GPtrArray *members;
    struct hs_growth growth;
    bool is_handover;
    double level[HS_TICKS + 1]; /* of a site: all its blocks */
    uint32_t depth;             /* of a caller: its deepest place in a stack */
};

struct hs_search {
    const struct hs_timeline *first; /* of the peers, which lived longest */
    struct hs_bar bar;
    bool is_watched;
    double trail[HS_TICKS + 1], work[HS_TICKS + 1], whole[HS_TICKS + 1];
    double explained; /* the pace of the leaks found so far */
    GPtrArray *sites, *groups, *leaks;
    GArray *spans; /* scratch: those of the last curves */
};

/* Loops over a GPtrArray that holds no NULL. */
/* NOLINTBEGIN(bugprone-macro-parentheses): its arguments are a type and a name that it declares. */
#define HS_EACH(type, item, array) \
    for (type **at_##item = (type **)(array)->pdata, *item; \
         at_##item && at_##item < (type **)(array)->pdata + (array)->len && (item = *at_##item); at_##item++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Valid until the next call. With a `subject`, it has only that process's blocks. */
struct hs_curve hs_curve_of_members(struct hs_search *search, const GPtrArray *members,
                                    const struct hs_subject *subject);

/* What is left at the end of the blocks that the process made after that tick; -1 takes all. */
struct hs_estimate hs_held_since(const struct hs_span *spans, size_t count, int tick);
double hs_held_by(const struct hs_holding *holding, int tick);
double hs_freed_by(const GPtrArray *members);

/* Sets the group's `growth` and `is_handover`, and gives whether it leaks. */
bool hs_judge_group(struct hs_search *search, struct hs_group *group);

#endif
