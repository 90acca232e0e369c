#include "profiler/process/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "profiler/ledger/layout.h"
#include "profiler/os/system.h"
#include "profiler/process/configuration.h"

enum { FOLDER_FLAGS = O_PATH | O_DIRECTORY | O_CLOEXEC };

static void make_folders(char *path)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        HS_SYSTEM_CALL(mkdirat, AT_FDCWD, path, 0700);
        *slash = '/';
    }
    if (HS_SYSTEM_CALL(mkdirat, AT_FDCWD, path, 0700) == 0)
        HS_SYSTEM_CALL(fchmodat, AT_FDCWD, path, 0700); /* whatever the host's umask */
}

/* The usual folder is in a place where anybody can write, so it must be ours alone. One that the user named may be
 * root's and open to all, as a container's volume is. */
static bool is_trusted(const struct stat *status)
{
    bool is_own = status->st_uid == (uid_t)HS_SYSTEM_CALL(geteuid);
    if (hs_configuration.ledgers_named)
        return is_own || status->st_uid == 0;
    return (is_own || status->st_uid == 0) && S_ISDIR(status->st_mode) && !(status->st_mode & (S_IWGRP | S_IWOTH));
}

long hs_folder_open(bool may_create)
{
    char *path = hs_configuration.ledgers;
    struct stat status = {0};
    long folder = HS_SYSTEM_CALL(openat, AT_FDCWD, path, FOLDER_FLAGS | O_NOFOLLOW);
    /* `attach` has made it. If it is missing, the host has changed its root since, and must find nothing new there. */
    if (folder == -ENOENT && may_create && !(hs_given_variables && hs_configuration.under_run)) {
        make_folders(path);
        folder = HS_SYSTEM_CALL(openat, AT_FDCWD, path, FOLDER_FLAGS | O_NOFOLLOW);
    }
    if (folder == -ENOTDIR && HS_SYSTEM_CALL(newfstatat, AT_FDCWD, path, &status, AT_SYMLINK_NOFOLLOW) == 0)
        folder = is_trusted(&status) ? HS_SYSTEM_CALL(openat, AT_FDCWD, path, FOLDER_FLAGS) : -EPERM;
    if (folder < 0 || (HS_SYSTEM_CALL(newfstatat, folder, "", &status, AT_EMPTY_PATH) == 0 && is_trusted(&status)))
        return folder;
    HS_SYSTEM_CALL(close, folder);
    return -EPERM;
}

const char *hs_folder_guest_prefix(void)
{
    return strrchr(HS_GUEST_PREFIX, '/') + 1;
}

long hs_folder_open_for_guest(void)
{
    char path[] = HS_GUEST_PREFIX;
    *strrchr(path, '/') = '\0';
    return HS_SYSTEM_CALL(openat, AT_FDCWD, path, FOLDER_FLAGS);
}
