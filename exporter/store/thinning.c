#include "exporter/store/thinning.h"

#include <fcntl.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>

#include "exporter/base/folder.h"
#include "exporter/store/shelf.h"

/* A profile that someone asked for, or that shows a failure, is worth this many periodic ones. */
enum { WORTH_OF_EVENT = 16 };

struct folder {
    char *name;
    GArray *shelves[HS_VIEW_COUNT]; /* struct hs_stored_profile; a deleted one has no disk_bytes */
    uint64_t own_bytes;             /* of the folders themselves, and the file of owners */
    int64_t modified;
    bool current;
};

struct candidate {
    struct folder *folder;
    enum hs_view view;
    guint index;
    double worth;
};

struct survey {
    int out;
    GArray *folders; /* struct folder, the least recently written first */
    uint64_t used;
    int64_t newest;
};

static struct hs_stored_profile *profile_at(const GArray *shelf, guint index)
{
    return &g_array_index(shelf, struct hs_stored_profile, index);
}

static void survey_folder(struct survey *survey, const char *name, bool current)
{
    struct folder folder = {.name = g_strdup(name), .current = current};
    for (enum hs_view view = 0; view < HS_VIEW_COUNT; view++) {
        g_auto(hs_descriptor) shelf = hs_shelf_open(survey->out, name, view, false);
        struct stat status;
        if (shelf >= 0 && fstat(shelf, &status) == 0)
            folder.own_bytes += (uint64_t)MAX(status.st_size, status.st_blocks * 512);
        if (shelf >= 0 && fstatat(shelf, HS_OWNERS_FILE, &status, AT_SYMLINK_NOFOLLOW) == 0)
            folder.own_bytes += (uint64_t)MAX(status.st_size, status.st_blocks * 512);
        folder.shelves[view] = hs_shelf_list(shelf);
        for (guint i = 0; i < folder.shelves[view]->len; i++) {
            survey->used += profile_at(folder.shelves[view], i)->disk_bytes;
            folder.modified = MAX(folder.modified, profile_at(folder.shelves[view], i)->modified);
        }
    }
    survey->used += folder.own_bytes;
    survey->newest = MAX(survey->newest, folder.modified);
    g_array_append_val(survey->folders, folder);
}

static void clear_folder(gpointer data)
{
    struct folder *folder = data;
    g_free(folder->name);
    for (enum hs_view view = 0; view < HS_VIEW_COUNT; view++)
        g_array_unref(folder->shelves[view]);
}

static int by_last_write(gconstpointer left, gconstpointer right)
{
    const struct folder *first = left, *second = right;
    if (first->current != second->current)
        return first->current - second->current;
    return (first->modified > second->modified) - (first->modified < second->modified);
}

static void delete_profile(struct survey *survey, struct folder *folder, enum hs_view view, guint index)
{
    struct hs_stored_profile *stored = profile_at(folder->shelves[view], index);
    g_auto(hs_descriptor) shelf = hs_shelf_open(survey->out, folder->name, view, false);
    unlinkat(shelf, hs_profile_file_name(stored->sequence, stored->reason).text, 0);
    survey->used -= stored->disk_bytes;
    stored->disk_bytes = 0;
}

static void forget_deleted(GArray *shelf)
{
    guint kept = 0;
    for (guint i = 0; i < shelf->len; i++)
        if (profile_at(shelf, i)->disk_bytes)
            *profile_at(shelf, kept++) = *profile_at(shelf, i);
    g_array_set_size(shelf, kept);
}

/* Spares the first, and the newest of each reason. Gives the bytes that it spared. */
static uint64_t list_shelf_candidates(const struct survey *survey, struct folder *folder, enum hs_view view,
                                      GArray *candidates)
{
    const GArray *shelf = folder->shelves[view];
    bool has_newer[HS_REASON_UNKNOWN] = {false};
    uint64_t spared = 0;
    for (guint i = shelf->len; i-- > 0;) {
        const struct hs_stored_profile *stored = profile_at(shelf, i);
        if (i > 0 && has_newer[stored->reason]) {
            double gap = (double)profile_at(shelf, i + 1)->modified - (double)profile_at(shelf, i - 1)->modified;
            double age = (double)survey->newest - (double)stored->modified;
            double worth = fabs(gap) / sqrt(age + 1) * (stored->reason == HS_REASON_PERIODIC ? 1 : WORTH_OF_EVENT);
            g_array_append_vals(candidates, &(struct candidate){folder, view, i, worth}, 1);
        } else {
            spared += stored->disk_bytes;
        }
        has_newer[stored->reason] = true;
    }
    return spared;
}

static int by_worth(gconstpointer left, gconstpointer right)
{
    const struct candidate *first = left, *second = right;
    return (first->worth > second->worth) - (first->worth < second->worth);
}

static uint64_t list_candidates(const struct survey *survey, struct folder *folder, GArray *candidates)
{
    uint64_t spared = folder->own_bytes;
    for (enum hs_view view = 0; view < HS_VIEW_COUNT; view++) {
        forget_deleted(folder->shelves[view]);
        spared += list_shelf_candidates(survey, folder, view, candidates);
    }
    return spared;
}

/* A deletion changes the worth of its neighbours, so they wait for the next round. False if it found none to delete. */
static bool thin_once(struct survey *survey, uint64_t target)
{
    g_autoptr(GArray) candidates = g_array_new(false, false, sizeof(struct candidate));
    for (guint i = 0; i < survey->folders->len; i++)
        list_candidates(survey, &g_array_index(survey->folders, struct folder, i), candidates);
    g_array_sort(candidates, by_worth);
    for (guint i = 0; i < (candidates->len + 3) / 4 && survey->used > target; i++) {
        const struct candidate *candidate = &g_array_index(candidates, struct candidate, i);
        const GArray *shelf = candidate->folder->shelves[candidate->view];
        if (profile_at(shelf, candidate->index - 1)->disk_bytes && profile_at(shelf, candidate->index + 1)->disk_bytes)
            delete_profile(survey, candidate->folder, candidate->view, candidate->index);
    }
    return candidates->len > 0;
}

/* Periodic profiles go first, and the heaps' after those of the mappings. */
static void empty_folder(struct survey *survey, struct folder *folder, uint64_t target)
{
    for (int any_reason = 0; any_reason < 2; any_reason++)
        for (enum hs_view view = HS_VIEW_COUNT; view-- > 0;)
            for (guint i = 0; i < folder->shelves[view]->len && survey->used > target; i++)
                if (profile_at(folder->shelves[view], i)->disk_bytes &&
                    (any_reason || profile_at(folder->shelves[view], i)->reason == HS_REASON_PERIODIC))
                    delete_profile(survey, folder, view, i);
}

static void delete_folder(struct survey *survey, struct folder *folder)
{
    empty_folder(survey, folder, 0);
    g_auto(hs_descriptor) shelf = hs_shelf_open(survey->out, folder->name, HS_VIEW_HEAPS, false);
    unlinkat(shelf, HS_OWNERS_FILE, 0);
    hs_shelf_remove_empty(survey->out, folder->name);
    survey->used -= folder->own_bytes;
    folder->own_bytes = 0;
}

/* Thousands of ended workers must leave a living daemon some history: a quarter of the room. */
static void delete_crowding_folders(struct survey *survey, uint64_t target)
{
    g_autoptr(GArray) candidates = g_array_new(false, false, sizeof(struct candidate));
    uint64_t all_spared = 0;
    for (guint i = 0; i < survey->folders->len; i++)
        all_spared += list_candidates(survey, &g_array_index(survey->folders, struct folder, i), candidates);
    for (guint i = 0; i < survey->folders->len && all_spared > target / 4 * 3 && survey->used > target; i++) {
        struct folder *folder = &g_array_index(survey->folders, struct folder, i);
        all_spared -= list_candidates(survey, folder, candidates);
        if (!folder->current)
            delete_folder(survey, folder);
    }
}

uint64_t hs_thin(int out, const char *current, uint64_t limit, uint64_t target)
{
    g_autoptr(GArray) folders = g_array_new(false, false, sizeof(struct folder));
    g_array_set_clear_func(folders, clear_folder);
    struct survey survey = {.out = out, .folders = folders};
    g_autoptr(GPtrArray) names = hs_folder_list(out);
    for (guint i = 0; i < names->len; i++)
        if (hs_is_process_folder_name(names->pdata[i]))
            survey_folder(&survey, names->pdata[i], strcmp(names->pdata[i], current) == 0);
    if (survey.used <= limit)
        return survey.used;

    g_array_sort(folders, by_last_write);
    delete_crowding_folders(&survey, target);
    while (survey.used > target && thin_once(&survey, target))
        continue;
    for (guint i = 0; i < folders->len; i++)
        empty_folder(&survey, &g_array_index(folders, struct folder, i), limit);
    return survey.used;
}
