#include "exporter/store/history.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "exporter/base/text.h"
#include "exporter/formats/load.h"
#include "exporter/store/source.h"

enum { MOST_NEWEST_KEPT = 3 };

static void clear_file(gpointer file)
{
    g_free(((struct hs_history_file *)file)->path);
}

static int by_sequence(gconstpointer left, gconstpointer right)
{
    const struct hs_history_file *first = left, *second = right;
    if (first->sequence != second->sequence)
        return first->sequence < second->sequence ? -1 : 1;
    return strcmp(hs_reason_name(second->reason), hs_reason_name(first->reason));
}

static GDir *open_folder(const char *path, GError **error)
{
    if (!g_file_test(path, G_FILE_TEST_IS_REGULAR))
        return g_dir_open(path, 0, error);
    (void)hs_fail(error, "%s: is a file; this needs a folder of profiles", path);
    return NULL;
}

GArray *hs_history_new(void)
{
    GArray *files = g_array_new(false, false, sizeof(struct hs_history_file));
    g_array_set_clear_func(files, clear_file);
    return files;
}

GArray *hs_history_list(const char *folder, bool mappings, GError **error)
{
    g_autoptr(GArray) files = hs_history_new();
    g_autofree char *path = g_build_filename(folder, mappings ? HS_MAPPINGS_FOLDER : NULL, NULL);
    if (mappings && !g_file_test(path, G_FILE_TEST_EXISTS))
        return g_steal_pointer(&files);
    g_autoptr(GDir) entries = open_folder(path, error);
    if (!entries)
        return NULL;
    for (const char *name; (name = g_dir_read_name(entries));) {
        struct hs_history_file file = {0};
        if (hs_parse_profile_file_name(name, &file.sequence, &file.reason)) {
            file.path = g_build_filename(path, name, NULL);
            g_array_append_val(files, file);
        }
    }
    g_array_sort(files, by_sequence);
    return g_steal_pointer(&files);
}

static guint keep_last_of(const GArray *files, enum hs_reason reason, bool *kept)
{
    for (guint i = files->len; i-- > 0;) {
        if (g_array_index(files, struct hs_history_file, i).reason == reason) {
            guint added = !kept[i];
            kept[i] = true;
            return added;
        }
    }
    return 0;
}

GArray *hs_history_thin(const GArray *files, guint most)
{
    const struct hs_history_file *all = (const struct hs_history_file *)files->data;
    GArray *thinned = g_array_new(false, false, sizeof *all);
    if (files->len <= most)
        return g_array_append_vals(thinned, all, files->len);
    g_autofree bool *kept = g_new0(bool, files->len);
    guint newest = CLAMP(most / 8, 1, MOST_NEWEST_KEPT);
    for (guint i = 1; i <= newest; i++)
        kept[files->len - i] = true;
    guint spread =
        most - newest - keep_last_of(files, HS_REASON_PEAK, kept) - keep_last_of(files, HS_REASON_FAILURE, kept);

    /* Sequence numbers keep pace with time, however the folder was thinned or copied. Gaps leave more for later. */
    uint64_t next = 0, last = all[files->len - newest].sequence;
    for (guint i = 0; spread && i < files->len - newest; i++) {
        if (all[i].sequence >= next && !kept[i]) {
            kept[i] = true;
            next = all[i].sequence + (last - all[i].sequence) / spread--;
        }
    }
    for (guint i = 0; i < files->len; i++)
        if (kept[i])
            g_array_append_val(thinned, all[i]);
    return thinned;
}

struct hs_profile *hs_history_load(const struct hs_history_file *file, GError **error)
{
    if (!file->bytes)
        return hs_load_stored(file->path, error);
    return hs_load_bytes(file->path, g_bytes_get_data(file->bytes, NULL), g_bytes_get_size(file->bytes), error);
}

bool hs_history_read(const GArray *files, const struct hs_filter *filter, bool quiet, hs_history_visitor *visit,
                     void *context, GError **error)
{
    g_autoptr(GPtrArray) faults = g_ptr_array_new_with_free_func((GDestroyNotify)g_error_free);
    bool any = false;
    for (guint i = 0; i < files->len; i++) {
        const struct hs_history_file *file = &g_array_index(files, struct hs_history_file, i);
        GError *fault = NULL;
        struct hs_profile *profile = hs_history_load(file, &fault);
        if (profile) {
            any = true;
            hs_profile_filter(profile, filter);
            visit(context, file, profile);
        } else if (g_file_test(file->path, G_FILE_TEST_EXISTS)) {
            g_ptr_array_add(faults, fault);
        } else {
            g_error_free(fault);
        }
        if (!quiet)
            hs_progress("reading profiles", i + 1, files->len);
    }
    if (!any)
        return hs_fail(error, "%s", faults->len ? ((GError *)faults->pdata[0])->message : "there are no profiles");
    for (guint i = 0; !quiet && i < faults->len; i++)
        hs_say("skipped %s", ((GError *)faults->pdata[i])->message);
    return true;
}

void hs_history_keep_memory(void)
{
#ifdef M_TRIM_THRESHOLD
    mallopt(M_TRIM_THRESHOLD, 64 << 20);
    mallopt(M_MMAP_THRESHOLD, 4 << 20);
#endif
}

bool hs_filter_wants_mappings(const struct hs_filter *filter)
{
    return filter && filter->heap && g_ascii_strcasecmp(filter->heap, "mmap") == 0;
}
