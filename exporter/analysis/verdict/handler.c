#include "exporter/analysis/verdict/handler.h"

#include "exporter/analysis/verdict/group.h"

struct candidate {
    const struct hs_code *code;
    double kept, allocated;
};

static bool is_users(const struct hs_named_frame *frame)
{
    return frame->code->rank <= HS_RANK_HOSTED;
}

static uint32_t shared_depth(const struct hs_named_stack *one, const struct hs_named_stack *other)
{
    uint32_t depth = 0;
    while (depth < MIN(one->depth, other->depth) && one->frames[depth].code == other->frames[depth].code)
        depth++;
    return depth;
}

static const struct hs_code *first_of_user(const struct hs_named_stack *stack, uint32_t from)
{
    for (uint32_t i = from; i < stack->depth; i++)
        if (is_users(&stack->frames[i]))
            return stack->frames[i].code;
    return NULL;
}

/* The least depth that another stack must share: down to the first library function that the user's last one calls. */
static uint32_t library_depth(const struct hs_named_stack *leak)
{
    uint32_t depth = UINT32_MAX;
    for (uint32_t i = leak->depth; i > 0 && !is_users(&leak->frames[i - 1]); i--)
        depth = leak->frames[i - 1].code->rank == HS_RANK_LIBRARY ? i : depth;
    return depth;
}

static void credit(GHashTable *candidates, const struct hs_code *code, const struct hs_holding *holding)
{
    struct candidate *candidate = g_hash_table_lookup(candidates, code);
    if (!candidate)
        g_hash_table_insert(candidates, (gpointer)code, candidate = g_new0(struct candidate, 1));
    candidate->code = code;
    candidate->kept += hs_held_by(holding, HS_WARM_UP_TICK) - hs_held_by(holding, HS_TICKS - HS_AGE_STEP);
    candidate->allocated += holding->allocated;
}

static bool is_likelier(const struct candidate *one, const struct candidate *other)
{
    if (one->kept != other->kept)
        return one->kept > other->kept;
    return one->allocated != other->allocated ? one->allocated > other->allocated
                                              : one->code->index < other->code->index;
}

struct hs_handler hs_find_handler(const struct hs_timeline *timeline, const struct hs_named_stack *leak)
{
    g_autoptr(GHashTable) candidates = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    uint32_t deepest = library_depth(leak);
    for (guint i = 0; i < timeline->holdings->len; i++) {
        const struct hs_holding *holding = hs_timeline_holding(timeline, i);
        uint32_t depth = shared_depth(leak, holding->stack);
        const struct hs_code *code = depth >= deepest ? first_of_user(holding->stack, depth) : NULL;
        /* What it allocated only in the warm-up, as when code is loaded, shows no handler. */
        if (!code || (holding->allocated <= hs_held_by(holding, -1) && hs_held_by(holding, HS_WARM_UP_TICK) == 0))
            continue;
        if (depth > deepest)
            g_hash_table_remove_all(candidates);
        deepest = depth;
        credit(candidates, code, holding);
    }
    const struct candidate *best = NULL;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, candidates);
    for (gpointer candidate; g_hash_table_iter_next(&iterator, NULL, &candidate);)
        best = !best || is_likelier(candidate, best) ? candidate : best;
    return best ? (struct hs_handler){best->code, g_hash_table_size(candidates) - 1} : (struct hs_handler){0};
}
