/* Joins the samples of a process under heapsip, which say who allocated, to the holders. */
#include "exporter/analysis/site/describe.h"
#include "exporter/analysis/site/frames.h"
#include "exporter/base/text.h"
#include "exporter/holders/live/analysis.h"

enum { MAX_PATH = 2 * HS_PATH_END_STEPS + 2 };

struct tally {
    const char *site;
    uint32_t owner;
    uint64_t bytes;
    uint32_t example; /* a sampled node */
    uint64_t lead;
};

static guint hash_tally(const void *key)
{
    const struct tally *tally = key;
    return g_direct_hash(tally->site) * 31 + tally->owner;
}

static gboolean same_tally(const void *left, const void *right)
{
    const struct tally *one = left, *other = right;
    return one->site == other->site && one->owner == other->owner;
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

/* Both ends of a shortest path, and the length of its middle. */
static const char **example_path(const struct hs_analysis *analysis, const struct hs_step *steps, uint32_t node)
{
    const char **path = hs_profile_allocate(analysis->result->tree, MAX_PATH * sizeof *path);
    uint32_t length = steps[node].length;
    uint32_t hidden = length > 2 * HS_PATH_END_STEPS ? length - 2 * HS_PATH_END_STEPS : 0;
    for (uint32_t next = hidden ? MAX_PATH - 1 : length; next-- > 0;) {
        if (hidden && next == HS_PATH_END_STEPS) {
            path[next] = hs_holders_text(analysis->result, "(%u more)", hidden);
            node = steps[node].head;
            continue;
        }
        const struct hs_block *block = hs_node_block(analysis, node);
        path[next] = block && block->label < HS_SIZE_LABELS
                         ? hs_holders_text(analysis->result, "%s block", hs_format_bytes((double)block->size).text)
                         : hs_node_label(analysis, node);
        node = steps[node].previous;
    }
    return path;
}

static uint32_t nearest_root(const struct hs_step *steps, uint32_t node)
{
    for (node = steps[node].head; steps[node].length > 1;)
        node = steps[node].previous;
    return node;
}

/* The example starts at the root that is nearest to most samples, by Boyer and Moore's vote: the shortest path of all
 * is often one stale pointer. */
static void offer_example(struct tally *tally, const struct hs_step *steps, uint32_t node)
{
    bool agrees = tally->lead == 0 || nearest_root(steps, node) == nearest_root(steps, tally->example);
    if (tally->lead == 0 || (agrees && steps[node].length < steps[tally->example].length))
        tally->example = node;
    tally->lead += agrees ? 1 : -1;
}

static void add_sites(struct hs_analysis *analysis, GHashTable *tallies, const struct hs_step *steps)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, tallies);
    for (void *key; g_hash_table_iter_next(&iterator, &key, NULL);) {
        const struct tally *tally = key;
        struct hs_holder_site site = {
            .site = tally->site,
            .holder = tally->owner == HS_NONE ? analysis->unreachable : analysis->holders->pdata[tally->owner],
            .bytes = tally->bytes,
            .path = example_path(analysis, steps, tally->example),
        };
        g_array_append_val(analysis->result->sites, site);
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
    g_autofree struct hs_step *steps = hs_digraph_shortest_paths(&analysis->graph);
    g_autoptr(GHashTable) tallies = g_hash_table_new_full(hash_tally, same_tally, g_free, NULL);
    for (uint32_t i = 0; i < profile->sample_count; i++) {
        const struct hs_sample *sample = &profile->samples[i];
        uint32_t block = hs_heap_find(analysis->heap, samples->addresses[i]), node = analysis->first_block + block;
        if (block == HS_NONE || sample->depth == 0 ||
            (analysis->owner[node] == HS_NONE && hs_block_at(analysis->heap, block)->flags & HS_BLOCK_UNSWEPT))
            continue;
        g_autofree char *label =
            hs_codes_label(hs_frames_codes(frames), hs_frames_site(frames, sample->stack, sample->depth).code);
        struct tally key = {hs_profile_string(analysis->result->tree, label), analysis->owner[node], .example = node};
        g_hash_table_insert(site_of, GUINT_TO_POINTER(node), (void *)key.site);
        if (matches && !any_matches(sample, matches) && !g_regex_match(only, label, 0, NULL))
            continue;
        struct tally *tally = g_hash_table_lookup(tallies, &key);
        if (!tally)
            g_hash_table_add(tallies, tally = g_memdup2(&key, sizeof key));
        tally->bytes += (uint64_t)sample->values[HS_INUSE_SPACE];
        offer_example(tally, steps, node);
    }
    add_sites(analysis, tallies, steps);
    return site_of;
}
