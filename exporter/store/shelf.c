#include "exporter/store/shelf.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "exporter/base/clock.h"
#include "exporter/base/folder.h"

#define PARTIAL_NAME ".partial"

int hs_shelf_open(int out, const char *folder_name, enum hs_view view, bool create)
{
    g_auto(hs_descriptor) folder = hs_subfolder_open(out, folder_name, create);
    if (view == HS_VIEW_HEAPS || folder < 0)
        return g_steal_fd(&folder);
    return hs_subfolder_open(folder, HS_MAPPINGS_FOLDER, create);
}

void hs_shelf_remove_empty(int out, const char *folder_name)
{
    g_auto(hs_descriptor) folder = hs_subfolder_open(out, folder_name, false);
    if (folder < 0)
        return;
    unlinkat(folder, HS_MAPPINGS_FOLDER, AT_REMOVEDIR);
    unlinkat(out, folder_name, AT_REMOVEDIR);
}

static bool parse_file_name(const char *name, struct hs_stored_profile *stored)
{
    uint64_t sequence;
    if (!hs_parse_profile_file_name(name, &sequence, &stored->reason) || stored->reason == HS_REASON_UNKNOWN)
        return false;
    stored->sequence = (uint32_t)sequence;
    return strcmp(name, hs_profile_file_name(stored->sequence, stored->reason).text) == 0;
}

static int by_sequence(gconstpointer left, gconstpointer right)
{
    const struct hs_stored_profile *first = left, *second = right;
    return (first->sequence > second->sequence) - (first->sequence < second->sequence);
}

GArray *hs_shelf_list(int folder)
{
    GArray *profiles = g_array_new(false, false, sizeof(struct hs_stored_profile));
    g_autoptr(GPtrArray) names = hs_folder_list(folder);
    uid_t us = geteuid();
    for (guint i = 0; i < names->len; i++) {
        struct hs_stored_profile stored;
        struct stat status;
        if (!parse_file_name(names->pdata[i], &stored) ||
            fstatat(folder, names->pdata[i], &status, AT_SYMLINK_NOFOLLOW) != 0 || !S_ISREG(status.st_mode) ||
            status.st_uid != us)
            continue;
        stored.modified = status.st_mtim.tv_sec * (int64_t)HS_SECOND + status.st_mtim.tv_nsec;
        stored.disk_bytes = (uint64_t)MAX(status.st_size, status.st_blocks * 512);
        g_array_append_val(profiles, stored);
    }
    g_array_sort(profiles, by_sequence);
    return profiles;
}

static bool write_all(int file, GBytes *bytes)
{
    size_t size;
    const char *data = g_bytes_get_data(bytes, &size);
    for (size_t done = 0; done < size;) {
        ssize_t written = write(file, data + done, size - done);
        if (written < 0)
            return false;
        done += (size_t)written;
    }
    return true;
}

/* A file without a name leaves nothing behind, even if we are killed. */
static bool store_unnamed(int folder, const char *name, GBytes *bytes)
{
    g_auto(hs_descriptor) file = openat(folder, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", file);
    return file >= 0 && write_all(file, bytes) && linkat(AT_FDCWD, path, folder, name, AT_SYMLINK_FOLLOW) == 0;
}

static bool store_by_renaming(int folder, const char *partial, const char *name, GBytes *bytes)
{
    unlinkat(folder, partial, 0);
    int file = openat(folder, partial, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600);
    if (file < 0)
        return false;
    bool written = write_all(file, bytes);
    if (close(file) == 0 && written && renameat(folder, partial, folder, name) == 0)
        return true;
    int cause = errno;
    unlinkat(folder, partial, 0);
    errno = cause;
    return false;
}

bool hs_shelf_store(int folder, const char *name, GBytes *bytes)
{
    if (store_unnamed(folder, name, bytes))
        return true;
    /* Network file systems have no unnamed files, and naming one takes /proc. */
    return errno != ENOSPC && errno != EDQUOT && errno != EFBIG && store_by_renaming(folder, PARTIAL_NAME, name, bytes);
}

bool hs_shelf_replace(int folder, const char *name, GBytes *bytes)
{
    g_autofree char *partial = g_strconcat(PARTIAL_NAME ".", name, NULL);
    return store_by_renaming(folder, partial, name, bytes);
}
