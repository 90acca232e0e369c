#include "exporter/render/bands.h"

#include "exporter/analysis/site/frames.h"
#include "exporter/profile/totals.h"
#include "exporter/render/markup.h"

/* A site that never held this share of what was live would not be visible. */
#define VISIBLE_SHARE 0.01

struct survey {
    struct hs_stacks *stacks;
    GHashTable *heights; /* site -> the most bytes that it held while it was visible */
};

static void survey_profile(void *context, const struct hs_history_file *file G_GNUC_UNUSED, struct hs_profile *profile)
{
    struct survey *survey = context;
    uint32_t type = hs_profile_find_type(profile, "inuse_space");
    g_autofree uint32_t *stacks = hs_stacks_add(survey->stacks, profile);
    g_autoptr(GHashTable) levels = g_hash_table_new(NULL, NULL);
    double visible = VISIBLE_SHARE * (double)hs_profile_live_bytes(profile);
    for (uint32_t i = 0; type != HS_NONE && i < profile->sample_count; i++) {
        gpointer site = (gpointer)hs_stacks_at(survey->stacks, stacks[i])->code;
        gsize level =
            GPOINTER_TO_SIZE(g_hash_table_lookup(levels, site)) + (gsize)MAX(0, profile->samples[i].values[type]);
        g_hash_table_insert(levels, site, GSIZE_TO_POINTER(level));
        if ((double)level > visible && level > GPOINTER_TO_SIZE(g_hash_table_lookup(survey->heights, site)))
            g_hash_table_insert(survey->heights, site, GSIZE_TO_POINTER(level));
    }
    hs_profile_free(profile);
}

static int by_height(gconstpointer left, gconstpointer right, gpointer heights)
{
    gsize first = GPOINTER_TO_SIZE(g_hash_table_lookup(heights, left));
    gsize second = GPOINTER_TO_SIZE(g_hash_table_lookup(heights, right));
    if (first != second)
        return first < second ? 1 : -1;
    return ((const struct hs_code *)left)->index < ((const struct hs_code *)right)->index ? -1 : 1;
}

static void add_band(struct hs_bands *bands, const struct hs_code *site)
{
    if (bands->count < HS_MOST_CHARTED_SITES && hs_band_of(bands, site) == bands->count)
        bands->sites[bands->count++] = site;
}

struct hs_bands hs_choose_bands(const struct hs_verdict *verdict, const struct hs_filter *filter)
{
    g_autoptr(GHashTable) heights = g_hash_table_new(NULL, NULL);
    g_autoptr(GArray) files = hs_history_thin(
        verdict->principal->files[hs_filter_wants_mappings(filter) ? HS_VIEW_MAPPINGS : HS_VIEW_HEAPS], 40);
    (void)hs_history_read(files, filter, true, survey_profile, &(struct survey){verdict->stacks, heights}, NULL);

    struct hs_bands bands = {.stacks = verdict->stacks};
    for (uint32_t i = 0; i < verdict->leaks.count; i++)
        if (g_hash_table_contains(heights, verdict->leaks.items[i].code))
            add_band(&bands, verdict->leaks.items[i].code);
    bands.leak_count = bands.count;
    g_autoptr(GList) sites = g_list_sort_with_data(g_hash_table_get_keys(heights), by_height, heights);
    for (const GList *site = sites; site; site = site->next)
        add_band(&bands, site->data);
    return bands;
}

unsigned hs_band_of(const struct hs_bands *bands, const struct hs_code *site)
{
    unsigned band = 0;
    while (band < bands->count && bands->sites[band] != site)
        band++;
    return band;
}

json_t *hs_bands_as_json(const struct hs_bands *bands)
{
    json_t *list = json_array();
    for (unsigned i = 0; i < bands->count; i++) {
        g_autofree char *label = hs_stacks_label(bands->stacks, bands->sites[i]), *brief = hs_shorten_name(label);
        json_array_append_new(list, json_pack("{so so sb}", "name", hs_markup_string(bands->sites[i]->name),
                                              "shortName", hs_markup_string(brief), "leaks", i < bands->leak_count));
    }
    return list;
}
