#include "exporter/push/backfill.h"

#include <errno.h>
#include <string.h>

#include "exporter/base/text.h"
#include "exporter/formats/load.h"
#include "exporter/formats/reshape.h"
#include "exporter/profile/merge.h"
#include "exporter/push/feed.h"
#include "exporter/store/history.h"
#include "exporter/symbols/later.h"
#include "exporter/symbols/missing.h"

enum { MOST_ATTEMPTS = 6 };

/* Adds the files to push of one process, if it has any. */
static void add_history(GPtrArray *histories, const char *folder)
{
    g_autoptr(GArray) files = hs_history_list(folder, false, NULL);
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; files && i < files->len; i++) {
        const struct hs_history_file *file = &g_array_index(files, struct hs_history_file, i);
        if (hs_reason_is_scheduled(file->reason))
            g_ptr_array_add(paths, g_strdup(file->path));
    }
    if (paths->len)
        g_ptr_array_add(histories, g_steal_pointer(&paths));
}

/* An array of paths for each process. */
static GPtrArray *find_histories(const char *folder, GError **error)
{
    g_autoptr(GDir) listing = g_dir_open(folder, 0, NULL);
    if (!listing) {
        g_set_error(error, HS_ERROR, HS_ERROR_FAILED, "%s: %s", folder, g_strerror(errno));
        return NULL;
    }
    g_autoptr(GPtrArray) histories = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    add_history(histories, folder);
    bool is_process_folder = histories->len > 0;
    for (const char *name; !is_process_folder && (name = g_dir_read_name(listing));) {
        g_autofree char *path = g_build_filename(folder, name, NULL);
        add_history(histories, path);
    }
    if (histories->len)
        return g_steal_pointer(&histories);
    g_set_error(error, HS_ERROR, HS_ERROR_FAILED, "%s: holds no periodic or final profile", folder);
    return NULL;
}

static struct hs_profile *load(const char *path, GError **error)
{
    g_autoptr(hs_profile) profile = hs_load_file(path, error);
    if (profile && (!hs_has_heap_types(profile) || profile->time <= 0)) {
        g_set_error(error, HS_ERROR, HS_ERROR_FAILED, "%s: is not a heap profile with a time", path);
        return NULL;
    }
    return g_steal_pointer(&profile);
}

static int64_t newest_time(const GPtrArray *histories)
{
    int64_t newest = 0;
    for (guint i = 0; i < histories->len; i++) {
        const GPtrArray *paths = histories->pdata[i];
        g_autoptr(hs_profile) last = NULL;
        for (guint place = paths->len; place-- > 0 && !last;)
            last = load(paths->pdata[place], NULL);
        newest = MAX(newest, last ? last->time : 0);
    }
    return newest;
}

static bool send_patiently(struct hs_feed *feed, const char *series, const struct hs_profile *profile, GError **error)
{
    for (unsigned attempt = 1;; attempt++) {
        g_autoptr(GError) cause = NULL;
        enum hs_push_outcome outcome = hs_feed_send(feed, series, profile, &cause);
        if (outcome == HS_PUSH_ACCEPTED)
            return true;
        if (outcome == HS_PUSH_REFUSED || attempt == MOST_ATTEMPTS)
            return hs_fail(error, "cannot push to %s", cause->message);
        g_usleep((gulong)(hs_feed_pause_seconds(feed) * G_USEC_PER_SEC));
    }
}

static bool send_history(struct hs_feed *feed, const GPtrArray *paths, int64_t shift, struct hs_backfill *backfill,
                         GError **error)
{
    const char *series = paths->pdata[0];
    for (guint i = 0; i < paths->len; i++) {
        g_autoptr(GError) damage = NULL;
        g_autoptr(hs_profile) profile = load(paths->pdata[i], &damage);
        if (!profile) {
            hs_say("%s; skipped", damage->message);
            continue;
        }
        hs_name_later(profile);
        hs_say_missing_names(profile);
        profile->time = hs_add(profile->time, shift);
        if (hs_subtract(g_get_real_time() * 1000, profile->time) > backfill->most_age) {
            hs_feed_assume_sent(feed, series, profile);
            backfill->too_old++;
        } else if (send_patiently(feed, series, profile, error)) {
            backfill->accepted++;
        } else {
            return false;
        }
    }
    hs_feed_forget(feed, series);
    return true;
}

bool hs_backfill(const struct hs_net_settings *settings, enum hs_server_kind kind, const char *folder,
                 struct hs_backfill *backfill, GError **error)
{
    g_autoptr(hs_feed) feed = hs_feed_new(settings, kind, NULL, NULL);
    backfill->server = g_strdup(hs_feed_name(feed));
    g_autoptr(GPtrArray) histories = hs_client_load(error) ? find_histories(folder, error) : NULL;
    if (!histories)
        return false;
    int64_t shift = backfill->shift_to_now ? g_get_real_time() * 1000 - newest_time(histories) : 0;
    for (guint i = 0; i < histories->len; i++) {
        unsigned accepted_before = backfill->accepted;
        bool good = send_history(feed, histories->pdata[i], shift, backfill, error);
        backfill->processes += backfill->accepted > accepted_before;
        if (!good)
            return false;
    }
    return true;
}
