#include "exporter/render/bands.h"

#include "exporter/analysis/site/frames.h"
#include "exporter/profile/totals.h"
#include "exporter/render/markup.h"

/* A band that never held this share of what was live would not be visible. */
#define VISIBLE_SHARE 0.01

struct survey {
    struct hs_bands *bands;
    GHashTable *heights; /* a leak or a site -> the most bytes that it held while it was visible */
};

static struct hs_band band_for(const struct hs_bands *bands, uint32_t stack)
{
    const struct hs_finding *leak = g_hash_table_lookup(bands->leaks, GUINT_TO_POINTER(stack));
    return (struct hs_band){leak ? leak->code : hs_stacks_at(bands->stacks, stack)->code, leak};
}

static void survey_profile(void *context, const struct hs_history_file *file G_GNUC_UNUSED, struct hs_profile *profile)
{
    struct survey *survey = context;
    uint32_t type = hs_profile_find_type(profile, "inuse_space");
    g_autofree uint32_t *stacks = hs_stacks_add(survey->bands->stacks, profile);
    g_autoptr(GHashTable) levels = g_hash_table_new(NULL, NULL);
    double visible = VISIBLE_SHARE * (double)hs_profile_live_bytes(profile);
    for (uint32_t i = 0; type != HS_NONE && i < profile->sample_count; i++) {
        struct hs_band band = band_for(survey->bands, stacks[i]);
        gpointer key = band.leak ? (gpointer)band.leak : (gpointer)band.site;
        gsize level =
            GPOINTER_TO_SIZE(g_hash_table_lookup(levels, key)) + (gsize)MAX(0, profile->samples[i].values[type]);
        g_hash_table_insert(levels, key, GSIZE_TO_POINTER(level));
        if ((band.leak || (double)level > visible) &&
            level > GPOINTER_TO_SIZE(g_hash_table_lookup(survey->heights, key)))
            g_hash_table_insert(survey->heights, key, GSIZE_TO_POINTER(level));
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

static void add_band(struct hs_bands *bands, struct hs_band band)
{
    if (bands->count < HS_MOST_CHARTED_SITES)
        bands->all[bands->count++] = band;
}

static void note_leak(struct hs_bands *bands, const struct hs_finding *leak, int pid)
{
    bool shows_it = false;
    for (uint32_t i = 0; i < leak->pid_count; i++)
        shows_it |= leak->pids[i] == pid;
    for (uint32_t i = 0; shows_it && i < leak->charged_count; i++)
        g_hash_table_insert(bands->leaks, GUINT_TO_POINTER(leak->charged[i]), (gpointer)leak);
}

struct hs_bands *hs_bands_choose(const struct hs_verdict *verdict, const struct hs_stored_process *process,
                                 const GArray *files, const struct hs_filter *filter)
{
    struct hs_bands *bands = g_new(struct hs_bands, 1);
    *bands = (struct hs_bands){.stacks = verdict->stacks, .leaks = g_hash_table_new(NULL, NULL)};
    g_autoptr(GPtrArray) leaks = g_ptr_array_new();
    const struct hs_findings lists[] = {verdict->leaks, verdict->earlier};
    for (size_t list = 0; list < G_N_ELEMENTS(lists); list++) {
        for (uint32_t i = 0; i < lists[list].count; i++) {
            note_leak(bands, &lists[list].items[i], process->pid);
            g_ptr_array_add(leaks, (gpointer)&lists[list].items[i]);
        }
    }
    g_autoptr(GHashTable) heights = g_hash_table_new(NULL, NULL);
    (void)hs_history_read(files, filter, true, survey_profile, &(struct survey){bands, heights}, NULL);

    for (guint i = 0; i < leaks->len; i++) {
        const struct hs_finding *leak = leaks->pdata[i];
        if (g_hash_table_remove(heights, leak))
            add_band(bands, (struct hs_band){leak->code, leak});
    }
    g_autoptr(GList) sites = g_list_sort_with_data(g_hash_table_get_keys(heights), by_height, heights);
    for (const GList *site = sites; site; site = site->next)
        add_band(bands, (struct hs_band){site->data, NULL});
    return bands;
}

void hs_bands_free(struct hs_bands *bands)
{
    g_hash_table_unref(bands->leaks);
    g_free(bands);
}

unsigned hs_band_of(const struct hs_bands *bands, uint32_t stack)
{
    struct hs_band band = band_for(bands, stack);
    unsigned index = 0;
    while (index < bands->count && (bands->all[index].site != band.site || bands->all[index].leak != band.leak))
        index++;
    return index;
}

static json_t *band_as_json(const struct hs_bands *bands, const struct hs_band *band)
{
    bool is_rest = false;
    for (const struct hs_band *other = bands->all; other < band; other++)
        is_rest |= !band->leak && other->site == band->site;
    g_autofree char *name = band->site ? hs_code_title(band->site) : g_strdup(band->leak ? band->leak->site : "");
    g_autofree char *whole = band->site ? hs_stacks_label(bands->stacks, band->site) : g_strdup(name);
    g_autofree char *brief = hs_shorten_name(whole), *label = g_strconcat(brief, is_rest ? ", other stacks" : "", NULL);
    return json_pack("{so so so sb}", "name", hs_markup_string(name), "file",
                     hs_markup_string(band->site ? band->site->file : ""), "label", hs_markup_string(label), "leaks",
                     band->leak != NULL);
}

json_t *hs_bands_as_json(const struct hs_bands *bands)
{
    json_t *list = json_array();
    for (unsigned i = 0; i < bands->count; i++)
        json_array_append_new(list, band_as_json(bands, &bands->all[i]));
    return list;
}
