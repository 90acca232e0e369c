#include "exporter/collector/finder.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#define SECOND ((int64_t)HS_SECOND)
/* A host publishes its ledger before it starts its collector, which must have time to come. */
#define GRACE (SECOND / 2)
/* After exec as another user, a guest appears when root's ledger is already gone. */
#define TRUST_AFTER_DEATH (10 * SECOND)

/* In a storm of processes, events are taken in batches. A host then wakes nobody, and most are found dead already. */
#define REST (SECOND / 50)
enum { STORM_ARRIVALS = 16 };

/* Each may take a mapping, and the kernel allows a process 65,530 by default. */
enum { MOST_SERVED = 32768 };

enum state { SERVED, REFUSED, UNDECIDED, OTHERS };

struct entry {
    enum state state;
    uint64_t family;
    int64_t unserved_since;
    uint64_t scan; /* the last that saw it */
};

struct trust {
    uint64_t family;
    unsigned ledgers, guests; /* being served */
    int64_t until;
};

struct hs_finder {
    struct hs_finder_options options;
    int notifier, guest_folder;
    GHashTable *entries; /* name -> struct entry */
    GHashTable *trusted; /* family -> struct trust */
    size_t served;
    bool backlog, undecided, told_of_backlog;
    uint64_t scans;
    int64_t started, next_scan;
    int64_t last_arrival, resting_until; /* the latter is 0 outside a storm */
    unsigned arrivals;                   /* of ledgers, since the last lull */
};

static bool watch(int notifier, const char *path)
{
    return inotify_add_watch(notifier, path, IN_MOVED_TO | IN_CLOSE_WRITE | IN_ATTRIB | IN_ONLYDIR) >= 0;
}

struct hs_finder *hs_finder_new(const struct hs_finder_options *options)
{
    struct hs_finder *finder = g_new(struct hs_finder, 1);
    *finder = (struct hs_finder){
        .options = *options,
        .started = hs_now(),
        .notifier = inotify_init1(IN_NONBLOCK | IN_CLOEXEC),
        .guest_folder = geteuid() == 0 ? open(HS_GUEST_FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1,
        .entries = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
        .trusted = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free),
    };
    if (finder->notifier >= 0 && !watch(finder->notifier, options->folder->path))
        close(g_steal_fd(&finder->notifier));
    if (finder->notifier >= 0 && finder->guest_folder >= 0)
        watch(finder->notifier, HS_GUEST_FOLDER);
    return finder;
}

void hs_finder_free(struct hs_finder *finder)
{
    if (finder->notifier >= 0)
        close(finder->notifier);
    if (finder->guest_folder >= 0)
        close(finder->guest_folder);
    g_hash_table_unref(finder->entries);
    g_hash_table_unref(finder->trusted);
    g_free(finder);
}

int hs_finder_descriptor(const struct hs_finder *finder)
{
    return finder->resting_until ? -1 : finder->notifier;
}

int64_t hs_finder_next_scan(const struct hs_finder *finder)
{
    return MIN(finder->next_scan, finder->resting_until ?: INT64_MAX);
}

void hs_finder_scan_soon(struct hs_finder *finder)
{
    finder->next_scan = 0;
}

bool hs_finder_is_undecided(const struct hs_finder *finder)
{
    return finder->undecided || finder->backlog;
}

static bool is_guest(const char *name)
{
    return g_str_has_prefix(name, HS_GUEST_NAME);
}

static int folder_of(const struct hs_finder *finder, const char *name)
{
    return is_guest(name) ? finder->guest_folder : finder->options.folder->descriptor;
}

static bool parse_ledger_name(const char *name, uint64_t *key)
{
    return hs_parse_key_file_name(name + (is_guest(name) ? strlen(HS_GUEST_NAME) : 0), HS_LEDGER_SUFFIX, key);
}

static struct trust *extend_trust(struct hs_finder *finder, uint64_t family)
{
    struct trust *trust = g_hash_table_lookup(finder->trusted, &family);
    if (!trust) {
        trust = g_new0(struct trust, 1);
        trust->family = family;
        g_hash_table_insert(finder->trusted, &trust->family, trust);
    }
    trust->until = hs_now() + TRUST_AFTER_DEATH;
    return trust;
}

void hs_finder_trust(struct hs_finder *finder, uint64_t family)
{
    extend_trust(finder, family);
}

/* While a family has guests, a file vouches for it, so that a later collector lets them in too. */
static int open_voucher(const struct hs_finder *finder, uint64_t family, int flags)
{
    return hs_open_state_file(finder->options.folder->descriptor,
                              hs_key_file_name(hs_family_key(family), HS_FAMILY_SUFFIX).text, flags);
}

static bool is_trusted(const struct hs_finder *finder, uint64_t family)
{
    if (g_hash_table_contains(finder->trusted, &family))
        return true;
    g_auto(hs_descriptor) voucher = open_voucher(finder, family, O_RDONLY);
    return voucher >= 0;
}

static enum state judge_foreign(struct hs_finder *finder, struct entry *entry, int ledger, uint64_t key,
                                const struct hs_ledger_header *header)
{
    int64_t now = hs_now();
    if (!entry->unserved_since)
        entry->unserved_since = now;
    if (!header->settings.no_collector && hs_ledger_is_alive(ledger) && now - entry->unserved_since < GRACE)
        return UNDECIDED;
    /* Winning also clears away the lock that a dead collector left. */
    int lock = hs_election_win(finder->options.folder, key);
    if (lock < 0)
        return errno == EWOULDBLOCK ? OTHERS : SERVED;
    hs_election_resign(finder->options.folder, key, lock);
    return SERVED;
}

static enum state judge(struct hs_finder *finder, struct entry *entry, const char *name, int ledger, uint64_t key,
                        const struct hs_ledger_header *header)
{
    const struct hs_finder_options *options = &finder->options;
    if (is_guest(name) && !is_trusted(finder, header->family))
        return OTHERS;
    if (options->only_family ? header->family != options->only_family
                             : hs_election_is_taken(options->folder, hs_family_key(header->family)))
        return OTHERS;
    /* A collector that is killed may give up its lock a moment before its claims. */
    if (hs_ledger_is_claimed(ledger))
        return key == options->out_key && hs_now() - finder->started < GRACE ? UNDECIDED : OTHERS;
    return key == options->out_key || options->only_family ? SERVED : judge_foreign(finder, entry, ledger, key, header);
}

/* One of another version waits for a collector that can read it. */
static enum state refuse(struct hs_finder *finder, const char *name, int ledger, const GError *error)
{
    if (is_guest(name))
        return OTHERS;
    hs_say("%s/%s: %s", finder->options.folder->path, name, error->message);
    if (error->code != HS_LEDGER_OTHER_VERSION && ledger >= 0 && !hs_ledger_is_alive(ledger))
        unlinkat(finder->options.folder->descriptor, name, 0);
    return REFUSED;
}

/* The collector whose claim we follow may have finished the ledger and removed it. */
static bool is_same_and_still_there(int judged, int claimed)
{
    struct stat first, second;
    return fstat(judged, &first) == 0 && fstat(claimed, &second) == 0 && first.st_ino == second.st_ino &&
           second.st_nlink > 0;
}

static enum state try_to_adopt(struct hs_finder *finder, struct entry *entry, const char *name, uint64_t key)
{
    g_autoptr(GError) error = NULL;
    /* Closing a file that was open for writing would wake every collector, so judge it first. */
    g_auto(hs_descriptor) ledger = hs_open_state_file(folder_of(finder, name), name, O_RDONLY);
    struct hs_ledger_header header;
    if (ledger < 0)
        return OTHERS;
    if (!hs_ledger_read_header(ledger, &header, &error))
        return hs_ledger_is_claimed(ledger) ? OTHERS : refuse(finder, name, ledger, error);
    /* With LD_PRELOAD set for a whole container, we would wait for our own death. */
    if (header.pid == getpid() && header.pid_namespace == hs_pid_namespace() && hs_ledger_is_alive(ledger)) {
        unlinkat(folder_of(finder, name), name, 0);
        return REFUSED;
    }
    enum state state = judge(finder, entry, name, ledger, key, &header);
    if (state != SERVED)
        return state;

    g_auto(hs_descriptor) claimed = hs_open_state_file(folder_of(finder, name), name, O_RDWR);
    if (claimed < 0 || !hs_ledger_claim(claimed) || !is_same_and_still_there(ledger, claimed))
        return OTHERS;
    struct hs_process *process = hs_process_open(g_steal_fd(&claimed), finder->options.symbols, &error);
    if (!process)
        return refuse(finder, name, ledger, error);
    struct trust *trust = extend_trust(finder, entry->family = header.family);
    trust->ledgers++;
    if (is_guest(name) && trust->guests++ == 0)
        close(open_voucher(finder, entry->family, O_RDONLY | O_CREAT));
    finder->served++;
    finder->options.adopt(finder->options.context, folder_of(finder, name), name, process, is_guest(name));
    return SERVED;
}

static void consider(struct hs_finder *finder, const char *name)
{
    uint64_t key;
    if (!parse_ledger_name(name, &key) || (key != finder->options.out_key && !finder->options.folder->named))
        return;
    struct entry *entry = g_hash_table_lookup(finder->entries, name);
    if (!entry) {
        entry = g_new(struct entry, 1);
        *entry = (struct entry){.state = OTHERS};
        g_hash_table_insert(finder->entries, g_strdup(name), entry);
    }
    entry->scan = finder->scans;
    if (entry->state == SERVED || entry->state == REFUSED)
        return;
    if (finder->served >= MOST_SERVED) {
        if (!finder->told_of_backlog)
            hs_say("more than %d processes are profiled at once; the others get no profile until some end",
                   MOST_SERVED);
        finder->backlog = finder->told_of_backlog = true;
        return;
    }
    entry->state = try_to_adopt(finder, entry, name, key);
    if (entry->state == OTHERS)
        entry->unserved_since = 0;
    if (entry->state == UNDECIDED) {
        finder->undecided = true;
        finder->next_scan = MIN(finder->next_scan, hs_now() + GRACE / 20);
    }
}

void hs_finder_release(struct hs_finder *finder, const char *name)
{
    const struct entry *entry = g_hash_table_lookup(finder->entries, name);
    struct trust *trust = extend_trust(finder, entry->family);
    unlinkat(folder_of(finder, name), name, 0);
    trust->ledgers--;
    if (is_guest(name) && --trust->guests == 0)
        unlinkat(finder->options.folder->descriptor,
                 hs_key_file_name(hs_family_key(entry->family), HS_FAMILY_SUFFIX).text, 0);
    g_hash_table_remove(finder->entries, name);
    if (--finder->served <= MOST_SERVED / 2 && finder->backlog)
        hs_finder_scan_soon(finder);
}

static gboolean has_vanished(gpointer name G_GNUC_UNUSED, gpointer value, gpointer scan)
{
    const struct entry *entry = value;
    return entry->state != SERVED && entry->scan != *(const uint64_t *)scan;
}

static gboolean has_expired(gpointer family G_GNUC_UNUSED, gpointer value, gpointer now)
{
    const struct trust *trust = value;
    return trust->ledgers == 0 && trust->until < *(const int64_t *)now;
}

/* Root's own come first, since they vouch for the guests. */
static GPtrArray *list_names(const struct hs_finder *finder)
{
    GPtrArray *names = hs_folder_list(finder->options.folder->descriptor);
    g_autoptr(GPtrArray) shared = hs_folder_list(finder->guest_folder);
    for (guint i = 0; i < shared->len; i++)
        if (is_guest(shared->pdata[i]))
            g_ptr_array_add(names, g_steal_pointer(&shared->pdata[i]));
    return names;
}

static void scan(struct hs_finder *finder)
{
    int64_t now = hs_now();
    /* No event tells that another collector has died, or what happens on a network file system. */
    int64_t pause = finder->notifier < 0 ? SECOND / 4 : finder->options.folder->named ? SECOND : 10 * SECOND;
    finder->next_scan = (now / pause + 1) * pause;
    finder->backlog = finder->undecided = false;
    finder->scans++;
    g_autoptr(GPtrArray) names = list_names(finder);
    for (guint i = 0; i < names->len; i++)
        consider(finder, names->pdata[i]);
    g_hash_table_foreach_remove(finder->entries, has_vanished, &finder->scans);
    g_hash_table_foreach_remove(finder->trusted, has_expired, &now);
}

static void note_arrival(struct hs_finder *finder)
{
    int64_t now = hs_now();
    finder->arrivals = now - finder->last_arrival < 2 * REST ? MIN(finder->arrivals + 1, STORM_ARRIVALS) : 0;
    finder->last_arrival = now;
    if (finder->arrivals == STORM_ARRIVALS)
        finder->resting_until = now + REST;
}

static void take_event(struct hs_finder *finder, const struct inotify_event *event)
{
    if (event->mask & IN_Q_OVERFLOW)
        hs_finder_scan_soon(finder);
    if (event->len == 0)
        return;
    if (event->mask & IN_MOVED_TO)
        note_arrival(finder);
    const struct entry *entry = g_hash_table_lookup(finder->entries, event->name);
    if (entry && entry->state == SERVED)
        finder->options.stir(finder->options.context, event->name, event->mask & IN_CLOSE_WRITE);
    else if (event->mask & IN_MOVED_TO)
        consider(finder, event->name);
}

void hs_finder_update(struct hs_finder *finder)
{
    _Alignas(struct inotify_event) char events[16384];
    /* A bounded share, so that a storm of processes cannot hold up the profiles that are due. */
    ssize_t size = finder->notifier < 0 ? 0 : read(finder->notifier, events, sizeof events);
    if (hs_now() >= finder->resting_until)
        finder->resting_until = 0;
    for (ssize_t at = 0; at < size;) {
        const struct inotify_event *event = (const struct inotify_event *)(events + at);
        take_event(finder, event);
        at += (ssize_t)(sizeof *event + event->len);
    }
    if (size > (ssize_t)sizeof events / 2) /* more may be waiting */
        finder->resting_until = 0;
    if (hs_now() >= finder->next_scan)
        scan(finder);
}

bool hs_finder_sees_news(const struct hs_finder *finder)
{
    g_autoptr(GPtrArray) names = list_names(finder);
    uint64_t key;
    for (guint i = 0; i < names->len; i++)
        if (parse_ledger_name(names->pdata[i], &key) && key == finder->options.out_key &&
            !g_hash_table_contains(finder->entries, names->pdata[i]))
            return true;
    return false;
}
