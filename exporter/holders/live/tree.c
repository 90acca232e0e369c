/* Folds the dominator tree into one that a person can read. Siblings with one label are one branch, and a block whose
 * label is already above it joins that branch: so a list or a tree of any depth takes a level or two. */
#include "exporter/holders/live/analysis.h"

enum { MAX_DEPTH = 24, MAX_BRANCHES = 50000 };

struct branch {
    struct branch *parent;
    const char *label;
    uint32_t index, depth;
    uint64_t bytes, blocks;
    const char *site; /* of most of its samples, if any has a majority: Boyer and Moore's vote */
    uint64_t lead;
    const char *latest_label; /* the latest answer of branch_below */
    struct branch *latest;
};

struct tree {
    GPtrArray *branches;
    GHashTable *children;
    uint32_t limit;
};

static guint hash_branch(const void *key)
{
    const struct branch *branch = key;
    return g_direct_hash(branch->parent) * 31 + g_direct_hash(branch->label);
}

static gboolean same_branch(const void *left, const void *right)
{
    const struct branch *one = left, *other = right;
    return one->parent == other->parent && one->label == other->label;
}

static struct branch *add_branch(struct tree *tree, struct branch *parent, const char *label)
{
    struct branch *branch = g_new(struct branch, 1);
    *branch = (struct branch){parent, label, tree->branches->len, .depth = parent ? parent->depth + 1 : 1};
    g_ptr_array_add(tree->branches, branch);
    g_hash_table_add(tree->children, branch);
    return branch;
}

static struct branch *branch_below(struct tree *tree, struct branch *parent, const char *label)
{
    if (parent->latest && parent->latest_label == label)
        return parent->latest;
    struct branch *found = g_hash_table_lookup(tree->children, &(struct branch){.parent = parent, .label = label});
    for (struct branch *above = parent; !found && above->parent; above = above->parent)
        if (above->label == label)
            found = above;
    if (!found)
        found =
            parent->depth < MAX_DEPTH && tree->branches->len < tree->limit ? add_branch(tree, parent, label) : parent;
    parent->latest_label = label;
    return parent->latest = found;
}

static uint32_t place(struct tree *tree, const struct hs_analysis *analysis, struct branch *parent, uint32_t node)
{
    struct branch *branch = branch_below(tree, parent, hs_node_label(analysis, node));
    branch->bytes += hs_node_block(analysis, node)->size;
    branch->blocks++;
    return branch->index;
}

/* Most of a real program's memory is shared, so that box is divided among the owners. */
static const char *owner_of(const struct hs_analysis *analysis, uint32_t node)
{
    return analysis->owners[analysis->root_at[analysis->search.position[node]]]->root;
}

static void name_sites(const struct tree *tree, const uint32_t *branch_of, GHashTable *site_of)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, site_of);
    for (void *node, *site; g_hash_table_iter_next(&iterator, &node, &site);) {
        struct branch *branch = tree->branches->pdata[branch_of[GPOINTER_TO_UINT(node)]];
        if (branch->lead == 0)
            branch->site = site;
        branch->lead += branch->site == site ? 1 : -1;
    }
}

static void write_branches(const struct tree *tree, struct hs_holders *result)
{
    for (guint i = 0; i < tree->branches->len; i++) {
        struct branch *branch = tree->branches->pdata[i];
        if (branch->lead && branch->parent)
            branch->label = hs_holders_text(result, "%s from %s", branch->label, branch->site);
        const char *frames[MAX_DEPTH];
        for (const struct branch *above = branch; above; above = above->parent)
            frames[above->depth - 1] = above->label;
        hs_holders_add_branch(result, frames, branch->depth, branch->bytes, branch->blocks);
    }
}

void hs_analysis_fold_tree(const struct hs_analysis *analysis, GHashTable *site_of)
{
    g_autoptr(GPtrArray) branches = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GHashTable) children = g_hash_table_new(hash_branch, same_branch);
    struct tree tree = {branches, children, analysis->first_block + MAX_BRANCHES};
    struct hs_dominators dominators = hs_digraph_dominators(&analysis->graph);
    g_autofree uint32_t *branch_of = hs_large_array(uint32_t, analysis->graph.node_count);
    for (uint32_t node = 0; node < analysis->first_block; node++)
        branch_of[node] = add_branch(&tree, NULL, ((struct hs_holder *)analysis->holders->pdata[node])->root)->index;
    for (uint32_t i = 1; i < dominators.reachable; i++) {
        uint32_t node = dominators.order[i];
        if (node < analysis->first_block)
            continue;
        struct branch *parent = branches->pdata[branch_of[dominators.parent[node]]];
        if (dominators.parent[node] == 0)
            parent = branch_below(&tree, parent, owner_of(analysis, node));
        branch_of[node] = place(&tree, analysis, parent, node);
    }
    hs_dominators_clear(&dominators);
    struct branch *unreachable = add_branch(&tree, NULL, analysis->unreachable->root);
    for (uint32_t node = analysis->first_block; node < analysis->graph.node_count; node++)
        if (analysis->retainer[node] == HS_NONE && !(hs_node_block(analysis, node)->flags & HS_BLOCK_UNSWEPT))
            branch_of[node] = place(&tree, analysis, unreachable, node);
    name_sites(&tree, branch_of, site_of);
    write_branches(&tree, analysis->result);
}
