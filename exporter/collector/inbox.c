#include "exporter/collector/inbox.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include "exporter/base/clock.h"
#include "exporter/collector/systemd.h"
#include "exporter/ledger/copy.h"
#include "exporter/ledger/folder.h"

#define SECOND ((int64_t)HS_SECOND)
/* The rest of the name is random, since another user could be the first to take a fixed one. */
#define PRIVATE_PREFIX "heapsip-units."
/* How long an answer about a user holds, and the time between scans. It is short, as dynamic users' ids are reused. */
#define MEMORY (10 * SECOND)
#define QUIET_TIME (3600 * SECOND)
/* How long a unit's collector may take to claim a ledger before it counts as stalled. */
#define CLAIM_TIME SECOND

/* No account has this id, which is -1 in 16 bits. */
enum { NO_USER = 65535 };

enum standing { MEMBER, STRANGER, UNKNOWN };

/* A ledger that was moved, and by which we see whether its unit's collector is at work. */
struct probe {
    int64_t moved;
    char path[]; /* below the private folder */
};

struct hs_inbox {
    const char *out;
    void (*arrive)(void *context, const char *unit);
    void *context;
    int shared, private, notifier;
    char *private_path;
    GHashTable *probes; /* unit -> struct probe */
    int64_t next_scan;
    /* Each maps a text to the time at which it expires. */
    GHashTable *members;   /* "USER UNIT" */
    GHashTable *strangers; /* "USER", who has just named a unit that is not theirs */
    GHashTable *told;      /* "USER", likewise, as far as the journal knows */
};

static void remember(GHashTable *table, const char *key, int64_t duration)
{
    g_hash_table_insert(table, g_strdup(key), g_memdup2(&(int64_t){hs_now() + duration}, sizeof(int64_t)));
}

static gboolean has_expired(gpointer key G_GNUC_UNUSED, gpointer until, gpointer unused G_GNUC_UNUSED)
{
    return *(const int64_t *)until <= hs_now();
}

/* The full check is slow, so a user who has failed it waits for the next: else one user could hold up all others. */
static enum standing check_owner(struct hs_inbox *inbox, const char *unit, uid_t owner,
                                 const struct hs_ledger_header *header)
{
    g_autofree char *user = g_strdup_printf("%u", owner), *member = g_strdup_printf("%u %s", owner, unit);
    if (owner == geteuid() || g_hash_table_contains(inbox->members, member))
        return MEMBER;
    bool seen = hs_unit_has_process(unit, owner, header->pid);
    if (!seen && g_hash_table_contains(inbox->strangers, user))
        return UNKNOWN;
    if (seen || hs_unit_runs_as(unit, owner)) {
        remember(inbox->members, member, MEMORY);
        return MEMBER;
    }
    remember(inbox->strangers, user, MEMORY);
    if (!g_hash_table_contains(inbox->told, user)) {
        hs_say("no profile of process %d: it names %s.service, which is not seen to run as its user (%u)", header->pid,
               unit, owner);
        remember(inbox->told, user, QUIET_TIME);
    }
    return STRANGER;
}

/* NULL if the ledger is not meant for us. */
static char *read_unit(const struct hs_inbox *inbox, const struct hs_ledger_copy *copy)
{
    const char *out = hs_ledger_text(copy, copy->header.out);
    g_autofree char *parent = g_path_get_dirname(out), *unit = g_path_get_basename(out);
    return strcmp(parent, inbox->out) == 0 && hs_is_unit_name(unit) ? g_steal_pointer(&unit) : NULL;
}

/* At a service's end, RemoveIPC= deletes all that its user owns below /dev/shm, so the ledger is taken from that user.
 * From then on they cannot put another file under its name either. It does not become ours: through a second link and
 * a mapping, they could then make a ledger that we would believe. */
static bool move(const struct hs_inbox *inbox, const char *name, int ledger, const struct stat *checked,
                 const char *unit)
{
    struct stat named;
    if ((checked->st_uid != geteuid() && fchown(ledger, NO_USER, NO_USER) != 0) ||
        fstatat(inbox->shared, name, &named, AT_SYMLINK_NOFOLLOW) != 0 || named.st_ino != checked->st_ino)
        return false;
    g_auto(hs_descriptor) folder = hs_subfolder_open(inbox->private, unit, true);
    return folder >= 0 && renameat(inbox->shared, name, folder, name) == 0;
}

/* A process caps the dead ledgers in the shared folder, but cannot reach those that we have moved, though they count
 * against its memory limit. So none is moved to a collector that has stalled. `name` is about to be. */
static bool is_ready(struct hs_inbox *inbox, const char *unit, const char *name)
{
    struct probe *probe = g_hash_table_lookup(inbox->probes, unit);
    g_auto(hs_descriptor) ledger = probe ? hs_open_state_file(inbox->private, probe->path, O_RDONLY) : -1;
    if (ledger >= 0 && !hs_ledger_is_claimed(ledger))
        return hs_now() < probe->moved + CLAIM_TIME;
    size_t size = strlen(unit) + strlen(name) + sizeof "/";
    probe = g_malloc(sizeof *probe + size);
    probe->moved = hs_now();
    snprintf(probe->path, size, "%s/%s", unit, name);
    g_hash_table_insert(inbox->probes, g_strdup(unit), probe);
    return true;
}

static void consider(struct hs_inbox *inbox, const char *name)
{
    uint64_t key;
    if (!hs_parse_key_file_name(name, HS_LEDGER_SUFFIX, &key))
        return;
    g_auto(hs_descriptor) ledger = hs_open_state_file(inbox->shared, name, O_RDONLY);
    g_autoptr(hs_ledger_copy) copy = ledger < 0 ? NULL : hs_ledger_read_names(ledger, NULL);
    g_autofree char *unit = copy ? read_unit(inbox, copy) : NULL;
    struct stat status;
    if (!unit || fstat(ledger, &status) != 0)
        return;
    enum standing standing = check_owner(inbox, unit, status.st_uid, &copy->header);
    if (standing == MEMBER && !is_ready(inbox, unit, name))
        inbox->next_scan = MIN(inbox->next_scan, hs_now() + CLAIM_TIME / 4);
    else if (standing == MEMBER && move(inbox, name, ledger, &status, unit))
        inbox->arrive(inbox->context, unit);
    else if (standing == STRANGER && !hs_ledger_is_alive(ledger))
        unlinkat(inbox->shared, name, 0);
}

static void scan(struct hs_inbox *inbox)
{
    GHashTable *tables[] = {inbox->members, inbox->strangers, inbox->told};
    for (size_t i = 0; i < G_N_ELEMENTS(tables); i++)
        g_hash_table_foreach_remove(tables[i], has_expired, NULL);
    inbox->next_scan = hs_now() + MEMORY;
    g_autoptr(GPtrArray) names = hs_folder_list(inbox->shared);
    for (guint i = 0; i < names->len; i++)
        consider(inbox, names->pdata[i]);
}

bool hs_inbox_update(struct hs_inbox *inbox, GError **error)
{
    struct stat status;
    if (fstat(inbox->private, &status) == 0 && status.st_nlink == 0)
        return hs_fail(error, "%s was deleted; start the collector again", inbox->private_path);
    _Alignas(struct inotify_event) char events[16384];
    ssize_t size = read(inbox->notifier, events, sizeof events);
    for (ssize_t at = 0; at < size;) {
        const struct inotify_event *event = (const struct inotify_event *)(events + at);
        if (event->mask & IN_Q_OVERFLOW)
            inbox->next_scan = 0;
        else if (event->len > 0)
            consider(inbox, event->name);
        at += (ssize_t)(sizeof *event + event->len);
    }
    if (hs_now() >= inbox->next_scan)
        scan(inbox);
    return true;
}

/* That of an earlier run, or a new one. */
static bool open_private(struct hs_inbox *inbox, const char *path, GError **error)
{
    g_autoptr(GPtrArray) names = hs_folder_list(inbox->shared);
    for (guint i = 0; i < names->len; i++) {
        g_autofree char *found = g_build_filename(path, names->pdata[i], NULL);
        if (g_str_has_prefix(names->pdata[i], PRIVATE_PREFIX) &&
            (inbox->private = hs_folder_open(found, HS_FOLDER_PRIVATE, NULL)) >= 0) {
            inbox->private_path = g_steal_pointer(&found);
            return true;
        }
    }
    inbox->private_path = g_build_filename(path, PRIVATE_PREFIX "XXXXXX", NULL);
    if (!g_mkdtemp(inbox->private_path))
        return hs_fail(error, "%s: %s", path, g_strerror(errno));
    return (inbox->private = hs_folder_open(inbox->private_path, HS_FOLDER_PRIVATE, error)) >= 0;
}

static bool watch(struct hs_inbox *inbox, const char *path, GError **error)
{
    inbox->notifier = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    return (inbox->notifier >= 0 && inotify_add_watch(inbox->notifier, path, IN_MOVED_TO) >= 0) ||
           hs_fail(error, "%s: cannot watch it with inotify: %s", path, g_strerror(errno));
}

static GHashTable *new_table(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
}

struct hs_inbox *hs_inbox_open(const char *path, const char *out, void (*arrive)(void *context, const char *unit),
                               void *context, GError **error)
{
    struct hs_inbox *inbox = g_new(struct hs_inbox, 1);
    *inbox = (struct hs_inbox){.out = out,
                               .arrive = arrive,
                               .context = context,
                               .shared = hs_folder_open(path, 0, error),
                               .private = -1,
                               .notifier = -1,
                               .probes = new_table(),
                               .members = new_table(),
                               .strangers = new_table(),
                               .told = new_table()};
    if (inbox->shared < 0 || !open_private(inbox, path, error) || !watch(inbox, path, error)) {
        hs_inbox_free(inbox);
        return NULL;
    }
    g_autoptr(GPtrArray) units = hs_folder_list(inbox->private);
    for (guint i = 0; i < units->len; i++)
        if (hs_is_unit_name(units->pdata[i]) && !hs_inbox_retire(inbox, units->pdata[i]))
            arrive(context, units->pdata[i]);
    return inbox;
}

void hs_inbox_free(struct hs_inbox *inbox)
{
    close(inbox->shared);
    close(inbox->private);
    close(inbox->notifier);
    g_free(inbox->private_path);
    g_hash_table_unref(inbox->probes);
    g_hash_table_unref(inbox->members);
    g_hash_table_unref(inbox->strangers);
    g_hash_table_unref(inbox->told);
    g_free(inbox);
}

int hs_inbox_descriptor(const struct hs_inbox *inbox)
{
    return inbox->notifier;
}

int64_t hs_inbox_next_scan(const struct hs_inbox *inbox)
{
    return inbox->next_scan;
}

char *hs_inbox_unit_folder(const struct hs_inbox *inbox, const char *unit)
{
    return g_build_filename(inbox->private_path, unit, NULL);
}

bool hs_inbox_retire(struct hs_inbox *inbox, const char *unit)
{
    if (unlinkat(inbox->private, unit, AT_REMOVEDIR) != 0 && errno != ENOENT)
        return false;
    g_hash_table_remove(inbox->probes, unit);
    return true;
}
