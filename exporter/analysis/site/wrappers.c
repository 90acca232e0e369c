/* hs_find_wrappers, of evidence.h. A wrapper does nothing that the profile can see but allocate, and its callers decide
 * what becomes of the memory. A function whose blocks are alike whoever calls it is a site in its own right. Whether
 * it was inlined plays no part, so a site is the same at every level of optimisation. */
#include <math.h>
#include <string.h>

#include "exporter/analysis/site/evidence.h"
#include "exporter/profile/allocators.h"
#include "exporter/profile/unnamed.h"

enum {
    MOST_LAYERS = 6,  /* of wrappers around wrappers */
    MOST_HELPERS = 3, /* private functions between a wrapper and the allocator */
    SIZE_RATIO = 2,   /* between two callers' mean sizes, for them to differ */
    FATE_SAMPLES = 6, /* that a caller would hold if it kept as much as another; chance leaves none once in 400 */
    FATE_RATIO = 8,   /* by which it must hold less than that */
};

/* What it takes to be a wrapper. A name tells something even if it is a wrapper's, and an offset does not. */
static const struct bar {
    unsigned both, fate, size; /* callers, if their blocks differ in both ways, in the share kept, or in size */
    unsigned size_samples;     /* before a caller's mean size counts */
} named_bar = {3, 4, 16, 3}, unnamed_bar = {2, 3, 4, 1};

/* A code's neighbours in all stacks. */
struct function {
    struct hs_code *caller, *helper; /* the first seen; a helper is a callee that is no allocator */
    bool has_many_callers, has_many_helpers;
    bool is_called_by_allocator; /* of its own module */
    GHashTable *usages;          /* caller -> struct usage, for those that may be wrappers */
};

struct usage {
    double objects, allocated, live;
};

static bool is_allocator(const struct hs_code *code)
{
    return code->rank >= HS_RANK_ALLOCATOR;
}

static void note_call(struct function *functions, struct hs_code *caller, struct hs_code *callee)
{
    struct function *outer = &functions[caller->index], *inner = &functions[callee->index];
    inner->has_many_callers |= inner->caller && inner->caller != caller;
    inner->caller = caller;
    inner->is_called_by_allocator |= caller->rank == HS_RANK_ALLOCATOR && caller->module == callee->module;
    if (is_allocator(callee))
        return;
    outer->has_many_helpers |= outer->helper && outer->helper != callee;
    outer->helper = callee;
}

static void note_calls(const struct hs_evidence *evidence, struct function *functions)
{
    const struct hs_sample *row, *last = NULL;
    for (size_t i = 0; (row = hs_any_row(evidence->profile, i)); i++, last = row) {
        if (last && last->stack == row->stack && last->depth == row->depth)
            continue;
        struct hs_walk walk = {.evidence = evidence, .row = row};
        for (struct hs_code *callee = hs_walk_outwards(&walk), *caller; (caller = hs_walk_outwards(&walk));
             callee = caller)
            if (caller != callee)
                note_call(functions, caller, callee);
    }
}

/* Whether it calls only allocators, perhaps through a chain of helpers that nothing else calls. */
static bool only_allocates(const struct function *functions, const struct hs_code *code)
{
    for (int helpers = 0; helpers <= MOST_HELPERS; helpers++) {
        const struct function *function = &functions[code->index];
        if (code->rank > HS_RANK_LIBRARY || code->is_forced || function->has_many_helpers ||
            (helpers > 0 && function->has_many_callers))
            return false;
        if (!function->helper)
            return true;
        code = function->helper;
    }
    return false;
}

/* Gives false if the profile does not count both what was allocated and what is live. */
static bool note_usages(const struct hs_evidence *evidence, struct function *functions)
{
    const struct hs_profile *profile = evidence->profile;
    uint32_t objects = hs_profile_find_type(profile, "alloc_objects");
    uint32_t allocated = hs_profile_find_type(profile, "alloc_space"),
             live = hs_profile_find_type(profile, "inuse_space");
    if (objects == HS_NONE || allocated == HS_NONE || live == HS_NONE)
        return false;
    const struct hs_sample *row;
    for (size_t i = 0; (row = hs_any_row(evidence->profile, i)); i++) {
        struct hs_walk walk = {.evidence = evidence, .row = row};
        for (struct hs_code *callee = hs_walk_outwards(&walk), *caller; (caller = hs_walk_outwards(&walk));
             callee = caller) {
            GHashTable *usages = functions[callee->index].usages;
            if (!usages || caller == callee)
                continue;
            struct usage *usage = g_hash_table_lookup(usages, caller);
            if (!usage)
                g_hash_table_insert(usages, caller, usage = g_new0(struct usage, 1));
            usage->objects += (double)row->values[objects];
            usage->allocated += (double)row->values[allocated];
            usage->live += (double)row->values[live];
        }
    }
    return true;
}

static double samples_of(const struct usage *usage, int64_t period)
{
    return fmin(usage->objects, usage->allocated / (double)MAX(period, 1));
}

static double share_kept(const struct usage *usage)
{
    return usage->allocated > 0 ? usage->live / usage->allocated : 0;
}

static bool sizes_differ(const GList *usages, int64_t period, unsigned fewest_samples)
{
    double least = INFINITY, most = 0;
    for (; usages; usages = usages->next) {
        const struct usage *usage = usages->data;
        if (round(samples_of(usage, period)) >= fewest_samples) {
            least = fmin(least, usage->allocated / usage->objects);
            most = fmax(most, usage->allocated / usage->objects);
        }
    }
    return most >= SIZE_RATIO * least;
}

/* Compares each caller with the one that keeps the largest share, of those that hold enough samples to tell. */
static bool fates_differ(const GList *usages, int64_t period)
{
    double most = 0;
    for (const GList *each = usages; each; each = each->next)
        if (samples_of(each->data, period) * share_kept(each->data) >= FATE_SAMPLES)
            most = fmax(most, share_kept(each->data));
    for (; usages; usages = usages->next)
        if (samples_of(usages->data, period) * most >= FATE_SAMPLES && share_kept(usages->data) * FATE_RATIO <= most)
            return true;
    return false;
}

static bool serves_its_callers(const struct hs_code *code, GHashTable *by_caller, int64_t period)
{
    const struct bar *bar = hs_is_unnamed(code->name) ? &unnamed_bar : &named_bar;
    g_autoptr(GList) usages = g_hash_table_get_values(by_caller);
    bool size = sizes_differ(usages, period, bar->size_samples), fate = fates_differ(usages, period);
    return (size || fate) && g_hash_table_size(by_caller) >= (size && fate ? bar->both : fate ? bar->fate : bar->size);
}

/* With one caller that is no allocator, a function is as good a site as that caller, and the more exact. */
static bool is_evident(const struct function *function, const struct hs_code *code)
{
    if (function->is_called_by_allocator && hs_is_unnamed(code->name))
        return true;
    return (function->has_many_callers || function->is_called_by_allocator) && hs_sounds_like_allocator(code->name);
}

static void mark_with_helpers(const struct function *functions, struct hs_code *code)
{
    for (; code; code = functions[code->index].helper) {
        hs_code_set_rank(code, HS_RANK_ALLOCATOR);
        code->is_learned_wrapper = true;
    }
}

/* Gives true if it found any. */
static bool peel_layer(const struct hs_evidence *evidence)
{
    uint32_t count = hs_codes_count(evidence->codes);
    g_autofree struct function *functions = g_new0(struct function, count + 1);
    g_autoptr(GPtrArray) found = g_ptr_array_new();
    g_autoptr(GPtrArray) doubtful = g_ptr_array_new();
    note_calls(evidence, functions);
    for (uint32_t i = 0; i < count; i++) {
        struct hs_code *code = hs_codes_at(evidence->codes, i);
        if (!functions[i].caller || code->is_script || !only_allocates(functions, code))
            continue;
        if (is_evident(&functions[i], code)) {
            g_ptr_array_add(found, code);
        } else if (functions[i].has_many_callers && code->is_native) {
            functions[i].usages = g_hash_table_new_full(NULL, NULL, NULL, g_free);
            g_ptr_array_add(doubtful, code);
        }
    }
    bool has_usages = doubtful->len > 0 && note_usages(evidence, functions);
    for (guint i = 0; i < doubtful->len; i++) {
        struct hs_code *code = doubtful->pdata[i];
        if (has_usages && serves_its_callers(code, functions[code->index].usages, evidence->profile->period))
            g_ptr_array_add(found, code);
        g_hash_table_unref(functions[code->index].usages);
    }
    for (guint i = 0; i < found->len; i++)
        mark_with_helpers(functions, found->pdata[i]);
    return found->len > 0;
}

static bool counts_bytes(const struct hs_profile *profile)
{
    for (uint32_t i = 0; i < profile->type_count; i++)
        if (strcmp(profile->types[i].unit, "bytes") == 0)
            return true;
    return false;
}

void hs_find_wrappers(const struct hs_evidence *evidence)
{
    bool more = counts_bytes(evidence->profile);
    for (int layer = 0; more && layer < MOST_LAYERS; layer++)
        more = peel_layer(evidence);
}
