/* Joins the samples of a process under heapsip, which say who allocated, to the holders. */
#include "exporter/analysis/site/describe.h"
#include "exporter/analysis/site/frames.h"
#include "exporter/base/text.h"
#include "exporter/holders/live/analysis.h"

enum { END_STEPS = 4, MAX_EXAMPLE = 2 * END_STEPS + 2 };

/* The samples of one site that one holder, or one owner, has. */
struct tally {
    const char *site;
    uint32_t root; /* as in `retainer` */
    uint64_t bytes;
    GArray *nodes;
};

/* Of the path to a position of the search. */
struct reach {
    uint32_t length;
    uint32_t head; /* its position at END_STEPS from the origin, or its last */
};

static guint hash_tally(const void *key)
{
    const struct tally *tally = key;
    return g_direct_hash(tally->site) * 31 + tally->root;
}

static gboolean same_tally(const void *left, const void *right)
{
    const struct tally *one = left, *other = right;
    return one->site == other->site && one->root == other->root;
}

static void free_tally(void *tally)
{
    g_array_unref(((struct tally *)tally)->nodes);
    g_free(tally);
}

static void count_sample(GHashTable *tallies, struct tally key, uint32_t node, const struct hs_sample *sample)
{
    struct tally *tally = g_hash_table_lookup(tallies, &key);
    if (!tally) {
        key.nodes = g_array_new(false, false, sizeof node);
        g_hash_table_add(tallies, tally = g_memdup2(&key, sizeof key));
    }
    tally->bytes += (uint64_t)sample->values[HS_INUSE_SPACE];
    g_array_append_val(tally->nodes, node);
}

static bool *matching_locations(const struct hs_profile *profile, const GRegex *pattern)
{
    bool *matches = hs_large_array(bool, profile->location_count + 1);
    for (uint32_t i = 0; i < profile->location_count; i++)
        for (uint32_t j = 0; j < profile->locations[i].line_count; j++)
            matches[i] |=
                g_regex_match(pattern, profile->functions[profile->locations[i].lines[j].function].name, 0, NULL);
    return matches;
}

static bool any_matches(const struct hs_sample *sample, const bool *matches)
{
    for (uint32_t i = 0; i < sample->depth; i++)
        if (matches[sample->stack[i]])
            return true;
    return false;
}

static struct reach *measure_paths(const struct hs_tour *search)
{
    struct reach *reaches = hs_large_array(struct reach, search->count);
    for (uint32_t position = 1; position < search->count; position++) {
        struct reach above = reaches[search->visits[position].parent];
        reaches[position] = (struct reach){above.length + 1, above.length < END_STEPS ? position : above.head};
    }
    return reaches;
}

static const char *name_of(const struct hs_analysis *analysis, uint32_t node)
{
    const struct hs_block *block = hs_node_block(analysis, node);
    if (!block)
        return analysis->owners[node]->root;
    return block->label < HS_SIZE_LABELS && !hs_node_object(analysis, node)
               ? hs_holders_text(analysis->result, "%s block", hs_format_bytes((double)block->size).text)
               : hs_holders_text(analysis->result, "%s", hs_node_label(analysis, node));
}

/* Both ends of the path to a position, and the length of its middle. */
static const char **example_path(const struct hs_analysis *analysis, const struct reach *reaches, uint32_t position)
{
    const char **path = hs_profile_allocate(analysis->result->tree, MAX_EXAMPLE * sizeof *path);
    uint32_t length = reaches[position].length, hidden = length > 2 * END_STEPS ? length - 2 * END_STEPS : 0;
    for (uint32_t next = hidden ? MAX_EXAMPLE - 1 : length; next-- > 0;) {
        if (hidden && next == END_STEPS) {
            path[next] = hs_holders_text(analysis->result, "(%u more)", hidden);
            position = reaches[position].head;
            continue;
        }
        path[next] = name_of(analysis, analysis->search.visits[position].node);
        position = analysis->search.visits[position].parent;
    }
    return path;
}

static void add_sites(struct hs_analysis *analysis, GHashTable *tallies, const struct reach *reaches, GArray *sites)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, tallies);
    for (void *key; g_hash_table_iter_next(&iterator, &key, NULL);) {
        const struct tally *tally = key;
        struct hs_majority most = hs_analysis_majority(analysis, tally->nodes);
        struct hs_holder_site site = {.site = tally->site,
                                      .bytes = tally->bytes,
                                      .example = example_path(analysis, reaches, most.nearest),
                                      .path = most.path};
        if (sites == analysis->result->owned_sites)
            site.owner = most.owner;
        else
            site.holder = tally->root == HS_NONE ? analysis->unreachable : analysis->holders->pdata[tally->root];
        g_array_append_val(sites, site);
    }
}

GHashTable *hs_analysis_trace_sites(struct hs_analysis *analysis, const struct hs_samples *samples, const GRegex *only)
{
    GHashTable *site_of = g_hash_table_new(NULL, NULL);
    const struct hs_profile *profile = samples->profile;
    if (!profile)
        return site_of;
    g_autoptr(hs_frames) frames = hs_frames_new(profile);
    g_autofree bool *matches = only ? matching_locations(profile, only) : NULL;
    g_autoptr(GHashTable) by_holder = g_hash_table_new_full(hash_tally, same_tally, free_tally, NULL);
    g_autoptr(GHashTable) by_owner = g_hash_table_new_full(hash_tally, same_tally, free_tally, NULL);
    for (uint32_t i = 0; i < profile->sample_count; i++) {
        const struct hs_sample *sample = &profile->samples[i];
        uint32_t node = hs_analysis_node_at(analysis, samples->addresses[i]);
        if (node == HS_NONE || sample->depth == 0)
            continue;
        g_autofree char *label =
            hs_codes_label(hs_frames_codes(frames), hs_frames_site(frames, sample->stack, sample->depth).code);
        struct tally key = {hs_profile_string(analysis->result->tree, label), .root = analysis->retainer[node]};
        g_hash_table_insert(site_of, GUINT_TO_POINTER(node), (void *)key.site);
        if (matches && !any_matches(sample, matches) && !g_regex_match(only, label, 0, NULL))
            continue;
        count_sample(by_holder, key, node, sample);
        if (key.root != HS_NONE)
            key.root = analysis->root_at[analysis->search.position[node]];
        count_sample(by_owner, key, node, sample);
    }
    g_autofree struct reach *reaches = measure_paths(&analysis->search);
    add_sites(analysis, by_holder, reaches, analysis->result->sites);
    add_sites(analysis, by_owner, reaches, analysis->result->owned_sites);
    return site_of;
}
