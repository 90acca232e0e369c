#include "exporter/ledger/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "profiler/ledger/layout.h"

enum { KEY_DIGITS = 16, MAX_FAULT_LENGTH = 4096 };

char *hs_usual_ledger_folder(void)
{
    return g_strdup_printf(HS_LEDGER_FOLDER "%u", geteuid());
}

struct hs_ledger_folder *hs_ledger_folder_open(const char *path, unsigned flags, GError **error)
{
    g_autofree char *usual = hs_usual_ledger_folder();
    bool named = path && strcmp(path, usual) != 0;
    int descriptor = hs_folder_open(named ? path : usual, named ? flags : flags | HS_FOLDER_PRIVATE, error);
    if (descriptor < 0)
        return NULL;
    struct hs_ledger_folder *folder = g_new(struct hs_ledger_folder, 1);
    *folder = (struct hs_ledger_folder){descriptor, g_strdup(named ? path : usual), named};
    return folder;
}

void hs_ledger_folder_free(struct hs_ledger_folder *folder)
{
    if (!folder)
        return;
    close(folder->descriptor);
    g_free(folder->path);
    g_free(folder);
}

struct hs_short_text hs_key_file_name(uint64_t key, const char *suffix)
{
    struct hs_short_text name;
    snprintf(name.text, sizeof name.text, "%016" PRIx64 "%s", key, suffix);
    return name;
}

bool hs_parse_key_file_name(const char *name, const char *suffix, uint64_t *key)
{
    if (strspn(name, "0123456789abcdef") != KEY_DIGITS || name[KEY_DIGITS] != '.' || !g_str_has_suffix(name, suffix))
        return false;
    *key = g_ascii_strtoull(name, NULL, 16);
    return true;
}

uint64_t hs_family_key(uint64_t family)
{
    g_autofree char *digest = g_compute_checksum_for_data(G_CHECKSUM_SHA256, (const guchar *)&family, sizeof family);
    digest[KEY_DIGITS] = '\0';
    return g_ascii_strtoull(digest, NULL, 16);
}

int hs_open_state_file(int folder, const char *name, int flags)
{
    int file = openat(folder, name, flags | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0600);
    struct stat status;
    if (file < 0 || (fstat(file, &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink <= 1 &&
                     (status.st_uid == geteuid() || geteuid() == 0)))
        return file;
    close(file);
    errno = EPERM;
    return -1;
}

bool hs_election_holds(const struct hs_ledger_folder *folder, uint64_t key, int lock)
{
    struct stat held, named;
    return fstat(lock, &held) == 0 &&
           fstatat(folder->descriptor, hs_key_file_name(key, HS_LOCK_SUFFIX).text, &named, AT_SYMLINK_NOFOLLOW) == 0 &&
           held.st_dev == named.st_dev && held.st_ino == named.st_ino && flock(lock, LOCK_EX | LOCK_NB) == 0;
}

int hs_election_win(const struct hs_ledger_folder *folder, uint64_t key)
{
    /* The last holder removes the file before it lets go, so the one that we lock may have lost its name. */
    for (int try = 0; try < 10; try++) {
        int lock = hs_open_state_file(folder->descriptor, hs_key_file_name(key, HS_LOCK_SUFFIX).text, O_RDWR | O_CREAT);
        if (lock < 0)
            return -1;
        bool won = flock(lock, LOCK_EX | LOCK_NB) == 0;
        if (won && hs_election_holds(folder, key, lock))
            return lock;
        close(lock);
        if (!won)
            break;
    }
    errno = EWOULDBLOCK;
    return -1;
}

bool hs_election_is_taken(const struct hs_ledger_folder *folder, uint64_t key)
{
    g_auto(hs_descriptor) lock =
        hs_open_state_file(folder->descriptor, hs_key_file_name(key, HS_LOCK_SUFFIX).text, O_RDONLY);
    return lock >= 0 && flock(lock, LOCK_SH | LOCK_NB) != 0;
}

void hs_election_resign(const struct hs_ledger_folder *folder, uint64_t key, int lock)
{
    if (hs_election_holds(folder, key, lock)) {
        unlinkat(folder->descriptor, hs_key_file_name(key, HS_SOCKET_SUFFIX).text, 0);
        unlinkat(folder->descriptor, hs_key_file_name(key, HS_LOCK_SUFFIX).text, 0);
    }
    close(lock);
}

void hs_post_fault(int lock, const char *fault)
{
    /* A host may have opened the lock for reading only. */
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", lock);
    g_auto(hs_descriptor) file = open(path, O_WRONLY | O_TRUNC | O_CLOEXEC);
    if (file >= 0 && fault)
        dprintf(file, "%s", fault);
}

char *hs_posted_fault(const struct hs_ledger_folder *folder, uint64_t key)
{
    g_auto(hs_descriptor) lock =
        hs_open_state_file(folder->descriptor, hs_key_file_name(key, HS_LOCK_SUFFIX).text, O_RDONLY);
    char text[MAX_FAULT_LENGTH];
    ssize_t length = lock < 0 ? -1 : read(lock, text, sizeof text);
    return length >= 0 ? g_strndup(text, (size_t)length) : NULL;
}

GArray *hs_possible_collectors(const struct hs_ledger_folder *folder, uint64_t out_key, uint64_t family)
{
    GArray *keys = g_array_new(false, false, sizeof(uint64_t));
    uint64_t family_key = hs_family_key(family), key;
    g_array_append_val(keys, family_key);
    g_array_append_val(keys, out_key);
    g_autoptr(GPtrArray) names = folder->named ? hs_folder_list(folder->descriptor) : g_ptr_array_new();
    for (guint i = 0; i < names->len; i++)
        if (hs_parse_key_file_name(names->pdata[i], HS_LOCK_SUFFIX, &key) && key != out_key && key != family_key)
            g_array_append_val(keys, key);
    return keys;
}
