#include "exporter/launch/attach/place.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "exporter/base/kernel_file.h"
#include "exporter/launch/supervision.h"
#include "exporter/proc/pids.h"
#include "exporter/proc/status.h"

enum { LEAST_ROOM = 1 << 20 };

/* Follows no link: an absolute one would lead to a folder of ours. */
static int open_inside(pid_t pid, const char *path)
{
    g_autofree char *root = g_strdup_printf("/proc/%d/root", hs_living_task(pid));
    g_auto(GStrv) names = g_strsplit(path, "/", -1);
    int folder = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    for (char **name = names; *name && folder >= 0; name++) {
        g_auto(hs_descriptor) parent = folder;
        folder = openat(parent, **name ? *name : ".", O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    }
    return folder;
}

int hs_open_temporary_folder(pid_t pid, bool for_code, char **path)
{
    static const char *const candidates[] = {"/dev/shm", "/tmp", "/run", "/var/tmp"};
    for (size_t i = 0; i < G_N_ELEMENTS(candidates); i++) {
        g_auto(hs_descriptor) folder = open_inside(pid, candidates[i]);
        struct statvfs room;
        if (folder < 0 || faccessat(folder, ".", W_OK, AT_EACCESS) != 0 || fstatvfs(folder, &room) != 0 ||
            (room.f_blocks && room.f_bavail * room.f_frsize < LEAST_ROOM) || (for_code && room.f_flag & ST_NOEXEC))
            continue;
        *path = g_strconcat(candidates[i], "/" HS_PLACE_PREFIX, hs_key_file_name(hs_draw_family(), "").text, NULL);
        return g_steal_fd(&folder);
    }
    return -1;
}

static bool is_seen_alike(pid_t pid, const char *path)
{
    g_autofree char *inside = g_strdup_printf("/proc/%d/root%s", hs_living_task(pid), path);
    g_autofree char *real = realpath(path, NULL);
    g_auto(hs_descriptor) reached = real ? open_inside(pid, real) : -1;
    struct stat ours, by_name, by_real_name;
    return stat(path, &ours) == 0 && stat(inside, &by_name) == 0 && fstat(reached, &by_real_name) == 0 &&
           ours.st_dev == by_name.st_dev && ours.st_ino == by_name.st_ino && ours.st_dev == by_real_name.st_dev &&
           ours.st_ino == by_real_name.st_ino;
}

/* The effective one, which is the second on its line. */
static unsigned read_id(pid_t pid, const char *key)
{
    g_autofree char *status = hs_kernel_text("/proc/%d/status", pid);
    char *rest;
    g_ascii_strtoull(hs_kernel_field(status, key) ?: "", &rest, 10);
    return (unsigned)g_ascii_strtoull(rest, NULL, 10);
}

static bool has_our_users(pid_t pid)
{
    g_autofree char *name = g_strdup_printf("%d", hs_living_task(pid));
    return hs_namespace_of(name, "user") == hs_namespace_of("self", "user");
}

/* It is open to all, as /tmp is, for a server whose workers change their user. The library trusts one that belongs to
 * root or to the process. */
static bool make_folder(struct hs_ledger_place *place, pid_t pid, GError **error)
{
    if ((place->parent = hs_open_temporary_folder(pid, false, &place->path)) < 0)
        return hs_fail(error,
                       "process %d sees no folder that could hold its ledger; give it a writable /dev/shm or /tmp, or "
                       "name a folder that it shares with us in --ledgers",
                       pid);
    int folder = hs_subfolder_open(place->parent, strrchr(place->path, '/') + 1, true);
    if (folder >= 0) {
        place->folder = g_new(struct hs_ledger_folder, 1);
        g_autofree char *self = g_file_read_link("/proc/self", NULL);
        *place->folder = (struct hs_ledger_folder){folder, g_strdup_printf("/proc/%s/fd/%d", self, folder), true};
    }
    bool is_trusted = geteuid() == 0 && has_our_users(pid);
    if (folder < 0 || fchmod(folder, S_ISVTX | 0733) != 0 ||
        (!is_trusted && fchown(folder, read_id(pid, "Uid:"), (gid_t)-1) != 0))
        return hs_fail(error, "process %d: cannot make %s for its ledger: %s", pid, place->path, g_strerror(errno));
    return true;
}

bool hs_ledger_place_open(struct hs_ledger_place *place, pid_t pid, const char *wish, GError **error)
{
    *place = (struct hs_ledger_place){.parent = -1};
    g_autoptr(hs_ledger_folder) folder = hs_ledger_folder_open(wish, HS_FOLDER_CREATE, error);
    if (!folder)
        return false;
    /* Another user's process makes its ledger as root's guest. */
    bool has_room = read_id(pid, "Uid:") == geteuid() || (geteuid() == 0 && is_seen_alike(pid, HS_GUEST_FOLDER));
    if (!has_room || !has_our_users(pid) || !is_seen_alike(pid, folder->path))
        return make_folder(place, pid, error);
    place->path = g_strdup(folder->path);
    place->folder = g_steal_pointer(&folder);
    return true;
}

void hs_remove_ledger_folder(int parent, const char *name)
{
    enum { LOOKS = 1000, LOOK_MICROSECONDS = 5000 };
    for (int look = 0; look < LOOKS && unlinkat(parent, name, AT_REMOVEDIR) != 0 && errno == ENOTEMPTY; look++)
        g_usleep(LOOK_MICROSECONDS);
}

void hs_ledger_place_clear(struct hs_ledger_place *place)
{
    if (place->parent >= 0 && !place->is_kept)
        hs_remove_ledger_folder(place->parent, strrchr(place->path, '/') + 1);
    if (place->parent >= 0)
        close(place->parent);
    hs_ledger_folder_free(place->folder);
    g_free(place->path);
}
