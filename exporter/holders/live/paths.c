/* Says in words how a pile is reached. */
#include <string.h>

#include "exporter/base/text.h"
#include "exporter/holders/live/piles.h"

/* A path goes on while this part of the memory does. A tree divides its memory among its links, so less will do there.
 */
enum { ONE_IN = 3, ONE_IN_OF_TREE = 16 };

const struct hs_pile *hs_pile_deepest_heavy(const struct hs_pile *pile)
{
    for (const struct hs_pile *next; (next = pile->heaviest); pile = next)
        if (pile->parent &&
            (next->total < pile->bytes || next->total < pile->total / (next->repeats ? ONE_IN_OF_TREE : ONE_IN)))
            break;
    return pile;
}

static const char *name_of(const struct hs_analysis *analysis, const struct hs_pile *pile)
{
    if (pile->first.is_named)
        return pile->first.label;
    return hs_holders_text(analysis->result, "%s block",
                           hs_format_bytes((double)pile->bytes / (double)pile->blocks).text);
}

/* Whether the steps from it are appended to the words before, as `[…]` is. */
static bool needs_no_name(const struct hs_pile *pile)
{
    return !pile->parent || (pile->first.is_exact && pile->parent->first.is_exact) ||
           (pile->first.type && hs_type_is_elements(pile->first.type));
}

/* Each string is a block with the field by which the path leaves it: `db.retains`, `node.payload`. A link from a type
 * to itself is the bare field. Gives the last string. */
static const char **write_steps(const struct hs_analysis *analysis, const struct hs_pile *to, const char **path)
{
    struct hs_holders *result = analysis->result;
    const struct hs_pile *from = to->parent;
    if (!from) {
        *path = analysis->owners[to->root]->root;
        return path;
    }
    const char **last = write_steps(analysis, from, path), *step = to->first.step ?: "";
    if (needs_no_name(from))
        *last = hs_holders_text(result, "%s%s", *last, step);
    else if (from->first.label == to->first.label && *step == '.')
        *++last = hs_holders_text(result, "%s", step + 1);
    else
        *++last = hs_holders_text(result, "%s%s", name_of(analysis, from), step);
    return last;
}

const char **hs_pile_path(const struct hs_analysis *analysis, const struct hs_pile *pile)
{
    if (pile->is_overflow)
        pile = pile->parent;
    const char **path = hs_profile_allocate(analysis->result->tree, (pile->depth + 2) * sizeof *path);
    const char **last = write_steps(analysis, pile, path);
    if (pile->parent && !(pile->first.is_exact && pile->parent->first.is_exact))
        last[1] = hs_holders_text(analysis->result, "%s", name_of(analysis, pile));
    return path;
}

struct vote {
    uint32_t root, pile, position;
};

static int compare_votes(const void *left, const void *right)
{
    const struct vote *one = left, *other = right;
    return one->root != other->root ? (one->root > other->root) - (one->root < other->root)
                                    : (one->pile > other->pile) - (one->pile < other->pile);
}

/* Narrows sorted votes to the longest run with one root, or with one pile. */
static void keep_longest_run(const struct vote **votes, size_t *count, bool by_pile)
{
    const struct vote *all = *votes;
    size_t longest = 0;
    for (size_t start = 0, end = 0; start < *count; start = end) {
        while (end < *count && (by_pile ? all[end].pile == all[start].pile : all[end].root == all[start].root))
            end++;
        if (end - start > longest) {
            longest = end - start;
            *votes = all + start;
        }
    }
    *count = longest;
}

struct hs_majority hs_analysis_majority(const struct hs_analysis *analysis, const GArray *nodes)
{
    g_autofree struct vote *all = g_new0(struct vote, nodes->len);
    for (guint i = 0; i < nodes->len; i++) {
        uint32_t position = analysis->search.position[g_array_index(nodes, uint32_t, i)];
        if (position != HS_NONE)
            all[i] = (struct vote){analysis->root_at[position], analysis->piles->pile_at[position], position};
    }
    qsort(all, nodes->len, sizeof *all, compare_votes);
    const struct vote *votes = all;
    size_t count = nodes->len;
    keep_longest_run(&votes, &count, false);
    struct hs_majority most = {analysis->owners[votes->root], count, .nearest = HS_NONE};
    for (size_t i = 0; i < count; i++)
        most.nearest = MIN(most.nearest, votes[i].position);
    keep_longest_run(&votes, &count, true);
    most.path = most.owner ? hs_pile_path(analysis, analysis->piles->all->pdata[votes->pile])
                           : hs_profile_allocate(analysis->result->tree, sizeof *most.path);
    return most;
}
