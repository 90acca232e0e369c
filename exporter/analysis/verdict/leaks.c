#include "exporter/analysis/verdict/leaks.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "exporter/analysis/estimate.h"
#include "exporter/analysis/verdict/wording.h"
#include "exporter/base/text.h"
#include "exporter/store/history.h"

enum { MOST_SERIES = 32 };

static enum hs_finding_kind kind_of(enum hs_pattern pattern)
{
    switch (pattern) {
    case HS_PATTERN_PILES_UP:
    case HS_PATTERN_CLIMBS:
        return HS_FINDING_LEAK;
    case HS_PATTERN_UNPROVEN:
    case HS_PATTERN_RECENT:
        return HS_FINDING_TOO_SHORT;
    case HS_PATTERN_STOPPED:
    case HS_PATTERN_SLOWING:
        return HS_FINDING_WARM_UP;
    case HS_PATTERN_SPIKE:
        return HS_FINDING_SPIKE;
    default:
        return HS_FINDING_STEADY;
    }
}

static const char *const *keep_texts(struct hs_profile *storage, const char *const *texts)
{
    size_t count = texts ? g_strv_length((char **)texts) : 0;
    const char **copies = hs_profile_allocate(storage, (count + 1) * sizeof *copies);
    for (size_t i = 0; i < count; i++)
        copies[i] = hs_profile_string(storage, texts[i]);
    return copies;
}

static void add_findings(struct hs_verdict *verdict, const struct hs_timeline *timeline, bool with_backing)
{
    g_autoptr(GArray) suspects = hs_find_suspects(timeline, with_backing);
    verdict->findings = g_renew(struct hs_finding, verdict->findings, verdict->finding_count + suspects->len + 1);
    for (guint i = 0; i < suspects->len; i++) {
        const struct hs_suspect *suspect = &g_array_index(suspects, struct hs_suspect, i);
        g_autofree char *evidence = hs_describe_evidence(timeline, suspect);
        struct hs_finding *finding = &verdict->findings[verdict->finding_count++];
        *finding = (struct hs_finding){
            .kind = kind_of(suspect->trend.pattern),
            .site = hs_profile_string(verdict->storage, suspect->largest->site),
            .file = hs_profile_string(verdict->storage, suspect->largest->file),
            .line = suspect->largest->line,
            .heap = hs_profile_string(verdict->storage, suspect->largest->heap),
            .stack = keep_texts(verdict->storage, suspect->largest->names),
            .stack_count = suspect->stack_count,
            .bytes = hs_round(suspect->trend.bytes),
            .resident_share = 1,
            .evidence = hs_profile_string(verdict->storage, evidence),
        };
        if (finding->kind <= HS_FINDING_TOO_SHORT) {
            finding->bytes_per_second = suspect->trend.rate;
            finding->rate_low = suspect->trend.rate_low;
            finding->rate_high = suspect->trend.rate_high;
        }
    }
}

/* The stacks of fibers are large and hardly touched. They must not outrank what fills memory, or hasten the limit. */
static void discount_untouched(struct hs_verdict *verdict, struct hs_finding *finding, const struct hs_timeline *shown)
{
    bool is_gone = (double)shown->mapped < 0.8 * (double)finding->bytes; /* then the last RSS says nothing of it */
    if (strcmp(finding->heap, "mmap") != 0 || is_gone || shown->most_resident >= finding->bytes / 2)
        return;
    finding->resident_share = (double)shown->most_resident / (double)finding->bytes;
    g_autofree char *evidence = g_strdup_printf("%s These mappings are mostly untouched: at most %s is resident.",
                                                finding->evidence, hs_format_bytes((double)shown->most_resident).text);
    finding->evidence = hs_profile_string(verdict->storage, evidence);
}

static int by_kind_and_size(const void *left, const void *right)
{
    const struct hs_finding *first = left, *second = right;
    if (first->kind != second->kind)
        return first->kind < second->kind ? -1 : 1;
    /* A name in brackets is no function that the user could go and look at. */
    if ((first->site[0] == '[') != (second->site[0] == '['))
        return first->site[0] == '[' ? 1 : -1;
    double one = (double)first->bytes * first->resident_share, other = (double)second->bytes * second->resident_share;
    return one != other ? (one < other) - (one > other) : strcmp(first->site, second->site);
}

struct site_levels {
    const char *site;
    double levels[HS_MOST_MOMENTS];
    double highest;
};

static int by_height(gconstpointer left, gconstpointer right)
{
    const struct site_levels *first = *(struct site_levels *const *)left, *second = *(struct site_levels *const *)right;
    int order = (first->highest < second->highest) - (first->highest > second->highest);
    return order ? order : strcmp(first->site, second->site);
}

static GPtrArray *levels_by_site(const struct hs_timeline *timeline)
{
    GPtrArray *sites = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GHashTable) known = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < timeline->lives->len; i++) {
        const struct hs_life *life = &g_array_index(timeline->lives, struct hs_life, i);
        const char *name = hs_stacks_at(timeline->stacks, life->stack)->site;
        struct site_levels *site = g_hash_table_lookup(known, name);
        if (!site) {
            site = g_new0(struct site_levels, 1);
            site->site = name;
            g_hash_table_insert(known, (gpointer)name, site);
            g_ptr_array_add(sites, site);
        }
        hs_timeline_add_level(timeline, life, site->levels);
    }
    for (guint i = 0; i < sites->len; i++) {
        struct site_levels *site = sites->pdata[i];
        for (guint moment = 0; moment < timeline->moments->len; moment++)
            site->highest = fmax(site->highest, site->levels[moment]);
    }
    g_ptr_array_sort(sites, by_height);
    return sites;
}

static void add_timeline(struct hs_verdict *verdict, const struct hs_timeline *timeline)
{
    struct hs_profile *storage = verdict->storage;
    verdict->moment_count = timeline->moments->len;
    verdict->moments = hs_profile_allocate(storage, verdict->moment_count * sizeof *verdict->moments);
    for (guint i = 0; i < verdict->moment_count; i++) {
        const struct hs_moment *moment = hs_timeline_moment(timeline, i);
        verdict->moments[i] = (struct hs_verdict_moment){moment->seconds, hs_profile_string(storage, moment->reason),
                                                         moment->live_bytes, moment->rss};
    }
    g_autoptr(GPtrArray) sites = levels_by_site(timeline);
    verdict->series_count = MIN(sites->len, MOST_SERIES);
    verdict->series = hs_profile_allocate(storage, verdict->series_count * sizeof *verdict->series);
    for (guint i = 0; i < verdict->series_count; i++) {
        const struct site_levels *site = sites->pdata[i];
        int64_t *bytes = hs_profile_allocate(storage, verdict->moment_count * sizeof *bytes);
        for (guint moment = 0; moment < verdict->moment_count; moment++)
            bytes[moment] = hs_round(site->levels[moment]);
        verdict->series[i] = (struct hs_site_series){hs_profile_string(storage, site->site), bytes};
    }
}

/* Growth that is unproven decides the verdict only if it is a good part of the heap. */
static bool is_too_short(const struct hs_verdict *verdict, const struct hs_timeline *timeline)
{
    int64_t largest_heap = 0;
    for (uint32_t i = 0; i < verdict->moment_count; i++)
        largest_heap = MAX(largest_heap, verdict->moments[i].live_bytes);
    return timeline->end < HS_SHORTEST_HISTORY ||
           (verdict->finding_count && verdict->findings[0].kind == HS_FINDING_TOO_SHORT &&
            verdict->findings[0].bytes >= largest_heap / 10);
}

struct hs_verdict *hs_verdict_of_timelines(const struct hs_timeline *shown, const struct hs_timeline *mappings)
{
    struct hs_verdict *verdict = g_new0(struct hs_verdict, 1);
    verdict->storage = hs_profile_new();
    add_findings(verdict, shown, true);
    if (mappings)
        add_findings(verdict, mappings, false);
    for (uint32_t i = 0; i < verdict->finding_count; i++)
        discount_untouched(verdict, &verdict->findings[i], shown);
    qsort(verdict->findings, verdict->finding_count, sizeof *verdict->findings, by_kind_and_size);
    double resident_rate = 0;
    while (verdict->leak_count < verdict->finding_count &&
           verdict->findings[verdict->leak_count].kind == HS_FINDING_LEAK) {
        const struct hs_finding *leak = &verdict->findings[verdict->leak_count++];
        verdict->bytes_per_second += leak->bytes_per_second;
        resident_rate += leak->bytes_per_second * leak->resident_share;
    }
    add_timeline(verdict, shown);

    verdict->too_short = verdict->leak_count == 0 && is_too_short(verdict, shown);
    verdict->unseen = verdict->leak_count ? NULL : shown->unseen;
    verdict->ended = shown->ended;
    verdict->notes = keep_texts(verdict->storage, (const char *const *)shown->caveats);
    verdict->memory_limit = shown->memory_limit;
    verdict->seconds_to_limit = -1;
    if (shown->memory_limit && shown->memory_used && resident_rate > 0)
        verdict->seconds_to_limit = fmax(0, (double)(shown->memory_limit - shown->memory_used) / resident_rate);
    g_autofree char *headline = hs_describe_verdict(verdict, shown->end);
    verdict->headline = hs_profile_string(verdict->storage, headline);
    return verdict;
}

static void add_profile(void *timeline, const struct hs_history_file *file G_GNUC_UNUSED, struct hs_profile *profile)
{
    hs_timeline_add(timeline, profile);
    hs_profile_free(profile);
}

static struct hs_timeline *read_timeline(const char *folder, bool mappings, const struct hs_filter *filter, bool quiet,
                                         GError **error)
{
    g_autoptr(GArray) files = hs_history_list(folder, mappings, error);
    if (files && files->len == 0)
        (void)hs_fail(error, "%s: holds no profiles%s", folder, mappings ? " of direct mappings" : "");
    if (!files || files->len == 0)
        return NULL;
    hs_history_thin(files, HS_MOST_MOMENTS);
    g_autoptr(hs_timeline) timeline = hs_timeline_new();
    if (!hs_history_read(files, filter, quiet, add_profile, timeline, error))
        return NULL;
    hs_timeline_finish(timeline);
    if (hs_filter_is_set(filter))
        timeline->unseen = NULL; /* what the filter removed was seen */
    return g_steal_pointer(&timeline);
}

struct hs_verdict *hs_verdict_of_folder(const char *folder, const struct hs_filter *filter, bool quiet, GError **error)
{
    g_autoptr(hs_timeline) shown = read_timeline(folder, hs_filter_wants_mappings(filter), filter, quiet, error);
    if (!shown)
        return NULL;
    g_autoptr(hs_timeline) mappings = filter && filter->heap ? NULL : read_timeline(folder, true, filter, quiet, NULL);
    struct hs_verdict *verdict = hs_verdict_of_timelines(shown, mappings);
    if (hs_filter_is_set(filter) && !hs_stacks_count(shown->stacks) && !(mappings && hs_stacks_count(mappings->stacks)))
        verdict->headline = "No stack passes the filter, so nothing was judged.";
    return verdict;
}

void hs_verdict_free(struct hs_verdict *verdict)
{
    if (!verdict)
        return;
    g_free(verdict->findings);
    hs_profile_free(verdict->storage);
    g_free(verdict);
}
