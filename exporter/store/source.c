#include "exporter/store/source.h"

#include <string.h>

#include "exporter/base/text.h"
#include "exporter/formats/load.h"
#include "exporter/http/fetch.h"
#include "exporter/profile/totals.h"
#include "exporter/profile/variance.h"
#include "exporter/store/late_names.h"
#include "exporter/store/service.h"
#include "exporter/symbols/later.h"

/* The way out is this last share of a process's life, and no more than these profiles. */
#define WAY_OUT 0.15
enum { WAY_OUT_PROFILES = 8 };

struct hs_profile *hs_load_stored(const char *path, GError **error)
{
    struct hs_profile *profile = hs_load_file(path, error);
    if (profile) {
        hs_add_late_names(profile, path);
        hs_name_later(profile);
    }
    return profile;
}

static double elapsed(const struct hs_profile *profile)
{
    return (double)hs_profile_fact_number(profile, "elapsed", 0);
}

/* A spike that ended long before the process did is no teardown. */
static bool was_torn_down(const GArray *files, const struct hs_profile *final, const struct hs_profile *peak)
{
    double left = (double)hs_profile_live_bytes(final), most = (double)hs_profile_live_bytes(peak);
    double way_out = elapsed(final) * (1 - WAY_OUT);
    if (left >= most / 2)
        return false;
    if (elapsed(peak) >= way_out)
        return true;
    unsigned since_peak = 0;
    for (guint i = files->len; i-- > 0 && since_peak < WAY_OUT_PROFILES;) {
        const struct hs_history_file *file = &g_array_index(files, struct hs_history_file, i);
        g_autoptr(hs_profile) earlier = file->reason == HS_REASON_PERIODIC ? hs_load_file(file->path, NULL) : NULL;
        if (!earlier)
            continue;
        if (elapsed(earlier) <= elapsed(peak))
            break;
        since_peak++;
        if (left < (double)hs_profile_live_bytes(earlier) / 2)
            return true;
        if (elapsed(earlier) < way_out)
            break;
    }
    return since_peak == 0 && left < most / 4;
}

/* `peak` and `alloc-failed` look back, so they are the newest only where there is nothing else. */
static const struct hs_history_file *newest_of(const GArray *files)
{
    const struct hs_history_file *all = (const struct hs_history_file *)files->data, *last = &all[files->len - 1];
    for (guint i = files->len; i-- > 0;)
        if (all[i].reason == HS_REASON_FINAL)
            return &all[i];
    for (guint i = files->len; i-- > 0;)
        if (all[i].reason != HS_REASON_PEAK)
            return &all[i];
    return last;
}

static struct hs_profile *read_process(const char *folder, bool mappings, bool quiet, char **path, GError **error)
{
    g_autoptr(GArray) files = hs_history_list(folder, mappings, error);
    if (files && files->len == 0)
        (void)hs_fail(error, "%s: holds no profiles%s", folder, mappings ? " of direct mappings" : "");
    if (!files || files->len == 0)
        return NULL;
    const struct hs_history_file *newest = newest_of(files);
    g_autoptr(hs_profile) profile = hs_load_file(newest->path, error);
    for (guint i = files->len; profile && newest->reason == HS_REASON_FINAL && i-- > 0;) {
        const struct hs_history_file *file = &g_array_index(files, struct hs_history_file, i);
        g_autoptr(hs_profile) peak = file->reason == HS_REASON_PEAK ? hs_load_file(file->path, NULL) : NULL;
        if (peak && was_torn_down(files, profile, peak)) {
            if (!quiet)
                hs_say("using the peak (%s), since the process freed most of its heap on the way out (%s left)",
                       hs_format_bytes((double)hs_profile_live_bytes(peak)).text,
                       hs_format_bytes((double)hs_profile_live_bytes(profile)).text);
            *path = g_strdup(file->path);
            return g_steal_pointer(&peak);
        }
    }
    *path = g_strdup(newest->path);
    return g_steal_pointer(&profile);
}

struct hs_profile *hs_source_read_process(const char *folder, bool mappings, char **path, GError **error)
{
    g_autofree char *chosen = NULL;
    struct hs_profile *profile = read_process(folder, mappings, true, &chosen, error);
    if (path)
        *path = g_steal_pointer(&chosen);
    return profile;
}

static struct hs_profile *read_source(const char *source, bool mappings, char **name, GError **error)
{
    if (hs_is_url(source)) {
        *name = hs_hide_credentials(source);
        g_autoptr(GBytes) body = hs_fetch(source, HS_MAX_PROFILE_BYTES, error);
        return body ? hs_load_bytes(*name, g_bytes_get_data(body, NULL), g_bytes_get_size(body), error) : NULL;
    }
    bool is_input = strcmp(source, "-") == 0;
    if (is_input || !g_file_test(source, G_FILE_TEST_IS_DIR)) {
        *name = g_strdup(is_input ? "standard input" : source);
        return hs_load_file(source, error);
    }
    g_autofree char *folder = hs_history_folder(source, error);
    return folder ? read_process(folder, mappings, false, name, error) : NULL;
}

struct hs_profile *hs_source_read(const char *source, bool mappings, char **name, GError **error)
{
    g_autofree char *chosen = NULL;
    struct hs_profile *profile = read_source(source, mappings, &chosen, error);
    if (profile && g_file_test(chosen, G_FILE_TEST_IS_REGULAR))
        hs_add_late_names(profile, chosen);
    if (profile)
        hs_profile_assume_variances(profile);
    if (name)
        *name = g_steal_pointer(&chosen);
    return profile;
}
