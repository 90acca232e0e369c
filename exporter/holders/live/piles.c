#include "exporter/holders/live/piles.h"

#include <string.h>

#include "exporter/base/text.h"

enum { MAX_PILES = 250000, RECENT_ROUTES = 4096 };

/* Which pile a block goes to, given that of its parent. */
struct route {
    const struct hs_pile *from;
    const char *step, *label;
    const struct hs_type *type;
    bool starts_block;
    struct hs_pile *to;
};

/* The blocks of one type that one owner has. */
struct tally {
    struct hs_type_total total; /* named by its label */
    uint32_t root;
    bool is_named, is_exact;
};

struct sorting {
    struct hs_analysis *analysis;
    GHashTable *routes, *tallies;
    struct route recent[RECENT_ROUTES];
};

static guint hash_route(const void *key)
{
    const struct route *route = key;
    uint64_t sum = (uintptr_t)route->from * 31 + (uintptr_t)route->step * 7 + (uintptr_t)route->label;
    return (guint)(sum * UINT64_C(0x9e3779b97f4a7c15) >> 32);
}

static gboolean same_route(const void *left, const void *right)
{
    const struct route *one = left, *other = right;
    return one->from == other->from && one->step == other->step && one->label == other->label &&
           one->type == other->type && one->starts_block == other->starts_block;
}

static guint hash_tally(const void *key)
{
    const struct tally *tally = key;
    return g_direct_hash(tally->total.name) * 31 + tally->root;
}

static gboolean same_tally(const void *left, const void *right)
{
    const struct tally *one = left, *other = right;
    return one->total.name == other->total.name && one->root == other->root;
}

static struct hs_pile *add_pile(struct hs_piles *piles, struct hs_pile *parent, struct hs_description first)
{
    struct hs_pile *pile = g_new(struct hs_pile, 1);
    *pile = (struct hs_pile){.parent = parent,
                             .first = first,
                             .index = piles->all->len,
                             .depth = parent ? parent->depth + 1 : 0,
                             .root = parent ? parent->root : 0};
    g_ptr_array_add(piles->all, pile);
    return pile;
}

static bool is_alike(const struct hs_description *one, const struct hs_description *other)
{
    return one->label == other->label && one->type == other->type && one->starts_block == other->starts_block &&
           (!one->is_exact || one->step == other->step);
}

/* The first link from a type to itself gets a pile, so that a path can name it. Later links lead back there. */
static struct hs_pile *pile_below(struct sorting *sorting, struct hs_pile *parent, struct hs_description block)
{
    struct hs_piles *piles = sorting->analysis->piles;
    if (block.is_exact && parent->first.is_exact && parent->parent && !block.step)
        return parent;
    bool repeats = false;
    for (struct hs_pile *above = parent; above->parent; above = above->parent) {
        /* Equal sizes prove little. What a table leads to is not taken for what led to the table. */
        if (!block.is_named && !block.is_large && above->first.is_large)
            break;
        if (!is_alike(&above->first, &block))
            continue;
        if (above->repeats || block.is_exact || !block.step || !*block.step)
            return above;
        repeats = true;
    }
    if (parent->depth + 1 >= HS_MAX_PILE_DEPTH || piles->all->len >= MAX_PILES + sorting->analysis->first_block) {
        if (!parent->overflow)
            (parent->overflow = add_pile(piles, parent, (struct hs_description){0}))->is_overflow = true;
        return parent->overflow;
    }
    struct hs_pile *pile = add_pile(piles, parent, block);
    pile->repeats = repeats;
    return pile;
}

static struct hs_pile *pile_for(struct sorting *sorting, struct hs_pile *parent, struct hs_description block)
{
    if (parent->is_overflow)
        return parent;
    /* The elements of a list are one pile even if their types differ. */
    struct route route = {parent,     block.step,         block.is_exact ? NULL : block.label,
                          block.type, block.starts_block, NULL};
    struct route *recent = &sorting->recent[hash_route(&route) % RECENT_ROUTES];
    if (same_route(recent, &route))
        return recent->to;
    const struct route *known = g_hash_table_lookup(sorting->routes, &route);
    route.to = known ? known->to : pile_below(sorting, parent, block);
    if (!known && !route.to->is_overflow)
        g_hash_table_add(sorting->routes, g_memdup2(&route, sizeof route));
    *recent = route;
    return route.to;
}

static void count_block(struct sorting *sorting, struct hs_pile *pile, struct hs_description block, uint32_t node)
{
    if (!pile->tallied || pile->tallied->name != block.label) {
        struct tally key = {{.name = block.label}, pile->root, block.is_named, block.is_exact};
        struct tally *tally = g_hash_table_lookup(sorting->tallies, &key);
        if (!tally)
            g_hash_table_add(sorting->tallies, tally = g_memdup2(&key, sizeof key));
        pile->tallied = &tally->total;
    }
    uint64_t size = hs_node_block(sorting->analysis, node)->size;
    pile->bytes += size;
    pile->blocks++;
    pile->tallied->bytes += size;
    pile->tallied->objects += !block.is_exact || !hs_node_object(sorting->analysis, node)->is_part;
}

static void sort_blocks(struct sorting *sorting)
{
    const struct hs_analysis *analysis = sorting->analysis;
    struct hs_piles *piles = analysis->piles;
    for (uint32_t position = 1; position < analysis->search.count; position++) {
        hs_prefetch_visit(analysis, position);
        struct hs_visit visit = analysis->search.visits[position];
        struct hs_pile *pile;
        if (visit.node < analysis->first_block) {
            pile = add_pile(piles, NULL, hs_describe_root(analysis, visit.node));
            pile->root = visit.node;
        } else {
            struct hs_pile *parent = piles->all->pdata[piles->pile_at[visit.parent]];
            struct hs_description block = hs_describe_block(analysis, parent, visit);
            pile = pile_for(sorting, parent, block);
            count_block(sorting, pile, block, visit.node);
        }
        piles->pile_at[position] = pile->index;
    }
}

/* An interpreter's objects go by their number, as its own tools list them. Blocks from malloc go by their bytes. */
static int compare_tallies(const void *left, const void *right)
{
    const struct tally *one = *(struct tally *const *)left, *other = *(struct tally *const *)right;
    if (one->is_exact != other->is_exact)
        return other->is_exact - one->is_exact;
    if (one->is_exact && one->total.objects != other->total.objects)
        return one->total.objects < other->total.objects ? 1 : -1;
    if (one->total.bytes != other->total.bytes)
        return one->total.bytes < other->total.bytes ? 1 : -1;
    return strcmp(one->total.name, other->total.name);
}

static void list_types(const struct sorting *sorting)
{
    struct hs_holders *result = sorting->analysis->result;
    guint count;
    g_autofree void **all = g_hash_table_get_keys_as_array(sorting->tallies, &count);
    qsort(all, count, sizeof *all, compare_tallies);
    for (guint i = 0; i < count; i++) {
        const struct tally *tally = all[i];
        struct hs_owner *owner = sorting->analysis->owners[tally->root];
        if (owner->type_count == HS_MAX_OWNER_TYPES)
            continue;
        struct hs_type_total total = tally->total;
        total.name = tally->is_named
                         ? hs_holders_text(result, "%s", total.name)
                         : hs_holders_text(result, "block%s of %s", total.objects == 1 ? "" : "s",
                                           hs_format_bytes((double)total.bytes / (double)total.objects).text);
        owner->types[owner->type_count++] = total;
    }
}

static void weigh_piles(const struct hs_analysis *analysis)
{
    for (guint i = analysis->piles->all->len; i-- > 0;) {
        struct hs_pile *pile = analysis->piles->all->pdata[i], *parent = pile->parent;
        pile->total += pile->bytes;
        pile->tallied = NULL;
        if (!parent) {
            if (analysis->owners[pile->root])
                analysis->owners[pile->root]->path = hs_pile_path(analysis, hs_pile_deepest_heavy(pile));
            continue;
        }
        parent->total += pile->total;
        if (!pile->is_overflow && (!parent->heaviest || pile->total >= parent->heaviest->total))
            parent->heaviest = pile;
    }
}

void hs_analysis_find_piles(struct hs_analysis *analysis)
{
    analysis->piles = g_new(struct hs_piles, 1);
    *analysis->piles =
        (struct hs_piles){g_ptr_array_new_with_free_func(g_free), hs_large_array(uint32_t, analysis->search.count),
                          hs_types_new(analysis->result)};
    g_autoptr(GHashTable) routes = g_hash_table_new_full(hash_route, same_route, g_free, NULL);
    g_autoptr(GHashTable) tallies = g_hash_table_new_full(hash_tally, same_tally, g_free, NULL);
    g_autofree struct sorting *sorting = g_new0(struct sorting, 1);
    sorting->analysis = analysis;
    sorting->routes = routes;
    sorting->tallies = tallies;
    sort_blocks(sorting);
    list_types(sorting);
    weigh_piles(analysis);
}

void hs_piles_free(struct hs_piles *piles)
{
    g_ptr_array_unref(piles->all);
    g_free(piles->pile_at);
    hs_types_free(piles->types);
    g_free(piles);
}
