/* The retained-size diff: what is live in a newer profile less what was in an older one, by site.
 * Stacks match by their functions. Where both profiles show one process, samples match by identity, and those that
 * survived cancel exactly. docs/commands.md explains `significant`.
 * Ownership: a diff shares nothing with the profiles. */
#ifndef HS_ANALYSIS_DIFF_H
#define HS_ANALYSIS_DIFF_H

#include "exporter/analysis/estimate.h"
#include "exporter/analysis/site/stacks.h"
#include "exporter/base/error.h"

struct hs_change {
    int64_t old, new, change;
    int64_t added, freed, survived; /* if `by_identity` */
    double variance;                /* of `change`, from sampling */
    double grain;                   /* the most that one block, sampled or missed by chance, can add to it */
    bool significant;
};

struct hs_diff_row {
    struct hs_change values;
    const struct hs_named_stack *stack; /* of the site's, the one that changed most in the same direction */
};

struct hs_diff {
    struct hs_change total;
    struct hs_diff_row *rows; /* by the size of the change, up or down, largest first */
    uint32_t row_count;
    bool by_identity;
    int64_t old_unseen, new_unseen; /* what each side may hold without a sample; 0 if they show one moment */
    struct hs_stacks *stacks;
};

/* Compares the profiles' default types. */
struct hs_diff *hs_diff_new(const struct hs_profile *old, const struct hs_profile *new);
void hs_diff_free(struct hs_diff *diff);
typedef struct hs_diff hs_diff; /* for g_autoptr */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(hs_diff, hs_diff_free)

/* The 95% interval of a change. It is 0 to 0 only if that is exact. */
struct hs_interval hs_diff_interval(const struct hs_diff *diff, const struct hs_change *values);

/* Whether the total grew by more than `allowed`, and that is more than sampling noise. */
bool hs_diff_exceeds(const struct hs_diff *diff, int64_t allowed);

/* The difference as a profile, with negative values where it shrank. Fails if the two share no type. */
struct hs_profile *hs_diff_profile(const struct hs_profile *old, const struct hs_profile *new, GError **error);

/* The profile's type of that name and unit, or HS_NONE. */
uint32_t hs_diff_find_type(const struct hs_profile *profile, const struct hs_value_type *type);
/* The hs_profile_caveats of both, each saying which profile it is about. Free with g_strfreev. */
char **hs_diff_caveats(const struct hs_profile *old, const struct hs_profile *new);

#endif
