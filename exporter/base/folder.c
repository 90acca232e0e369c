#include "exporter/base/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "profiler/ledger/settings.h"

enum { MAX_LINKS = 40 };

struct walk {
    const char *path;
    unsigned flags;
    int folder;    /* reached so far */
    GString *rest; /* of the path */
    int links;
};

static bool fail_with_errno(const struct walk *walk, GError **error)
{
    return hs_fail(error, "%s: %s", walk->path, g_strerror(errno));
}

static bool is_trusted(const struct stat *entry, const struct stat *parent)
{
    return entry->st_uid == geteuid() || entry->st_uid == 0 || entry->st_uid == parent->st_uid;
}

static bool follow_link(struct walk *walk, int link, GError **error)
{
    char target[PATH_MAX];
    errno = ELOOP;
    ssize_t length = ++walk->links > MAX_LINKS ? -1 : readlinkat(link, "", target, sizeof target);
    if (length <= 0)
        return fail_with_errno(walk, error);
    g_string_prepend_len(walk->rest, target, length);
    if (target[0] == '/') {
        close(walk->folder);
        walk->folder = open("/", O_PATH | O_CLOEXEC);
    }
    return true;
}

static bool check_last(const struct walk *walk, const struct stat *entry, const struct stat *parent, GError **error)
{
    bool planted = parent->st_mode & S_IWOTH && !is_trusted(entry, parent) && !(walk->flags & HS_FOLDER_OF_ANYONE);
    if (planted || (walk->flags & HS_FOLDER_PRIVATE && entry->st_uid != geteuid()))
        return hs_fail(error, "%s: belongs to another user (%u)", walk->path, entry->st_uid);
    if (walk->flags & HS_FOLDER_PRIVATE && entry->st_mode & (S_IWGRP | S_IWOTH))
        return hs_fail(error, "%s: is a link, or other users can write there", walk->path);
    return true;
}

/* A link there may lead into another mount namespace, where its text does not. */
static bool is_in_proc(int link)
{
    struct statfs system;
    return fstatfs(link, &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
}

static bool step(struct walk *walk, GError **error)
{
    size_t slashes = strspn(walk->rest->str, "/"), length = strcspn(walk->rest->str + slashes, "/");
    g_autofree char *name = g_strndup(walk->rest->str + slashes, length);
    g_string_erase(walk->rest, 0, (gssize)(slashes + length));
    bool last = walk->rest->str[strspn(walk->rest->str, "/")] == '\0';

    g_auto(hs_descriptor) next = openat(walk->folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (next < 0 && errno == ENOENT && walk->flags & HS_FOLDER_CREATE &&
        (mkdirat(walk->folder, name, 0700) == 0 || errno == EEXIST))
        next = openat(walk->folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat entry, parent;
    if (next < 0 || fstat(next, &entry) != 0 || fstat(walk->folder, &parent) != 0)
        return fail_with_errno(walk, error);
    if (S_ISLNK(entry.st_mode) && !is_trusted(&entry, &parent))
        return hs_fail(error, "%s: `%s` is a link that belongs to another user (%u)", walk->path, name, entry.st_uid);
    if (last && !check_last(walk, &entry, &parent, error))
        return false;
    if (S_ISLNK(entry.st_mode) && !is_in_proc(next))
        return follow_link(walk, next, error);
    if (S_ISLNK(entry.st_mode)) {
        close(next);
        if ((next = openat(walk->folder, name, O_PATH | O_CLOEXEC)) < 0)
            return fail_with_errno(walk, error);
    }
    close(walk->folder);
    walk->folder = g_steal_fd(&next);
    return true;
}

int hs_folder_open(const char *path, unsigned flags, GError **error)
{
    g_autoptr(GString) rest = g_string_new(path);
    struct walk walk = {path, flags, open("/", O_PATH | O_CLOEXEC), rest, 0};
    bool good = true;
    while (good && rest->str[strspn(rest->str, "/")])
        good = step(&walk, error);
    int folder = good ? openat(walk.folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (good && folder < 0)
        fail_with_errno(&walk, error);
    close(walk.folder);
    return folder;
}

int hs_subfolder_open(int parent, const char *name, bool create)
{
    if (create && mkdirat(parent, name, 0700) != 0 && errno != EEXIST)
        return -1;
    int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    if (folder < 0 || (fstat(folder, &status) == 0 && status.st_uid == geteuid()))
        return folder;
    close(folder);
    errno = EPERM;
    return -1;
}

GPtrArray *hs_folder_list(int folder)
{
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
    int own = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *stream = own < 0 ? NULL : fdopendir(own);
    if (!stream)
        return names;
    for (const struct dirent *entry; (entry = readdir(stream));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            g_ptr_array_add(names, g_strdup(entry->d_name));
    closedir(stream);
    return names;
}

char *hs_make_absolute(const char *path, GError **error)
{
    char current[PATH_MAX] = "/", result[PATH_MAX];
    if (path[0] != '/' && !getcwd(current, sizeof current))
        (void)hs_fail_usage(error, "%s: the current folder is unknown: %s", path, g_strerror(errno));
    else if (!*path || !hs_absolute_path(result, sizeof result, current, path))
        (void)hs_fail_usage(error, "a folder's name is empty or too long");
    else
        return g_strdup(result);
    return NULL;
}
