#include "exporter/store/late_names.h"

#include "exporter/base/lock.h"
#include "exporter/formats/load.h"
#include "exporter/profile/unnamed.h"
#include "exporter/store/history.h"

static GMutex lock;
static char *names_path;
static struct hs_profile *names; /* the process's id, and a location for each named address */

static bool is_generated(const struct hs_location *location)
{
    return location->mapping == HS_NONE && location->address;
}

static bool has_name(const struct hs_profile *profile, const struct hs_location *location)
{
    return !hs_is_unnamed(profile->functions[location->lines->function].name);
}

static struct hs_line copy_line(struct hs_profile *to, const struct hs_profile *from, const struct hs_line *line)
{
    return (struct hs_line){hs_profile_add_function(to, from->functions[line->function]), line->line};
}

static int by_address(const void *left, const void *right)
{
    const struct hs_location *first = left, *second = right;
    return (first->address > second->address) - (first->address < second->address);
}

static void read_names(const char *path)
{
    g_clear_pointer(&names, hs_profile_free);
    g_free(names_path);
    names_path = g_strdup(path);
    names = hs_profile_new();
    g_autoptr(hs_profile) newest = hs_load_file(path, NULL);
    if (!newest || !hs_profile_fact(newest, "process"))
        return;
    hs_profile_add_fact(names, "process", "%s", hs_profile_fact(newest, "process"));
    for (const struct hs_location *at = newest->locations; at < newest->locations + newest->location_count; at++) {
        if (is_generated(at) && has_name(newest, at)) {
            struct hs_line line = copy_line(names, newest, at->lines);
            hs_profile_add_location(names, (struct hs_location){at->address, HS_NONE, 1, &line});
        }
    }
    qsort(names->locations, names->location_count, sizeof *names->locations, by_address);
}

/* False if the folder has nothing to add to this profile. */
static bool find_names(const struct hs_profile *profile, const char *path)
{
    g_autofree char *folder = g_path_get_dirname(path);
    g_autoptr(GArray) files = hs_history_list(folder, false, NULL);
    if (!files || files->len == 0)
        return false;
    const char *newest = g_array_index(files, struct hs_history_file, files->len - 1).path;
    if (g_strcmp0(newest, names_path) != 0)
        read_names(newest);
    return names->location_count &&
           g_strcmp0(hs_profile_fact(names, "process"), hs_profile_fact(profile, "process")) == 0;
}

void hs_add_late_names(struct hs_profile *profile, const char *path)
{
    struct hs_location *at = profile->locations, *end = at + profile->location_count;
    while (at < end && (!is_generated(at) || has_name(profile, at)))
        at++;
    if (at == end)
        return;
    HS_LOCK_FOR_SCOPE(&lock);
    if (!find_names(profile, path))
        return;
    for (; at < end; at++) {
        const struct hs_location *found =
            is_generated(at) && !has_name(profile, at)
                ? bsearch(at, names->locations, names->location_count, sizeof *at, by_address)
                : NULL;
        if (found) {
            struct hs_line *line = hs_profile_allocate(profile, sizeof *line);
            *line = copy_line(profile, names, found->lines);
            *at = (struct hs_location){at->address, HS_NONE, 1, line};
        }
    }
}
