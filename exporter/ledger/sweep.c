#include "exporter/ledger/sweep.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <time.h>

#include "exporter/ledger/copy.h"

enum { MINUTE = 60, WEEK = 7 * 24 * 3600 };

#define FOUND_DEAD_MODE S_IXUSR

/* Stores through a mapping leave a file's times alone, so they tell nothing of when the host died. The week starts when
 * a sweep first finds the ledger dead, and marks it. */
static void sweep_ledger(int folder, const char *name, bool half_made)
{
    g_auto(hs_descriptor) ledger = hs_open_state_file(folder, name, O_RDONLY);
    struct stat status;
    if (ledger < 0 || fstat(ledger, &status) != 0)
        return;
    bool marked = status.st_mode & FOUND_DEAD_MODE;
    if (time(NULL) - status.st_mtime <= (marked ? WEEK : MINUTE) || hs_ledger_is_claimed(ledger) ||
        hs_ledger_is_alive(ledger))
        return;
    if (half_made || marked)
        unlinkat(folder, name, 0);
    else if (futimens(ledger, NULL) == 0)
        fchmod(ledger, 0600 | FOUND_DEAD_MODE);
}

/* Holding a lock for a moment makes a starting host believe that it has a collector. That is why only old locks are
 * tried, and those of running collectors cannot be won. */
static void sweep_lock(const struct hs_ledger_folder *folder, const char *name, uint64_t key)
{
    struct stat status;
    if (fstatat(folder->descriptor, name, &status, AT_SYMLINK_NOFOLLOW) != 0 || time(NULL) - status.st_mtime <= MINUTE)
        return;
    int lock = hs_election_win(folder, key);
    if (lock >= 0)
        hs_election_resign(folder, key, lock);
}

static void sweep_guests(void)
{
    g_auto(hs_descriptor) folder = open(HS_GUEST_FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    g_autoptr(GPtrArray) names = hs_folder_list(folder);
    for (guint i = 0; i < names->len; i++) {
        const char *name = names->pdata[i];
        bool half_made = name[0] == '.';
        if (g_str_has_prefix(name + half_made, HS_GUEST_NAME) && g_str_has_suffix(name, HS_LEDGER_SUFFIX))
            sweep_ledger(folder, name, half_made);
    }
}

void hs_sweep(const struct hs_ledger_folder *folder)
{
    g_autoptr(GPtrArray) names = hs_folder_list(folder->descriptor);
    for (guint i = 0; i < names->len; i++) {
        const char *name = names->pdata[i];
        uint64_t key;
        if (hs_parse_key_file_name(name, HS_LOCK_SUFFIX, &key))
            sweep_lock(folder, name, key);
        else if (hs_parse_key_file_name(name, ".reaper", &key) ||
                 (name[0] == '.' && hs_parse_key_file_name(name + 1, HS_LEDGER_SUFFIX, &key)))
            sweep_ledger(folder->descriptor, name, true);
        else if (!folder->named && hs_parse_key_file_name(name, HS_LEDGER_SUFFIX, &key))
            sweep_ledger(folder->descriptor, name, false);
    }
    if (geteuid() == 0 && !folder->named)
        sweep_guests();
}
