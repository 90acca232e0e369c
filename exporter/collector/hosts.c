#include "exporter/collector/hosts.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>

#include "exporter/collector/recording.h"

/* How long an exec may take to publish its ledger. */
#define SUCCESSION ((int64_t)HS_SECOND / 2)

/* How long the summary of `run` waits for a scan, which may have its copy of the process already. */
#define LAST_SCAN (3 * (int64_t)HS_SECOND)

/* Dead ledgers hold memory. Past this many, a process whose last profile finds no room on disk loses it. */
enum { MAX_UNWRITTEN = 256 };

struct host {
    struct hs_recording recording; /* first, for its listener */
    struct hs_access *access;
    unsigned longest_pause; /* milliseconds; 0 without --holders */
    bool classified;
};

struct departure {
    pid_t pid; /* 0 if it cannot be checked */
    int64_t until;
};

static void tell_written(void *context, const struct hs_recording *recording, const char *path)
{
    struct hs_hosts *hosts = context;
    if (!path) {
        hs_network_write_failed(hosts->network);
        return;
    }
    hs_network_profile_written(hosts->network, path);
    hosts->inquirer.has_news |= ((const struct host *)recording)->longest_pause && !recording->dead;
    const struct hs_process *process = recording->process;
    const struct hs_client *watcher = hs_clients_watcher(hosts->clients, process->family);
    if (watcher) {
        const struct hs_ledger_mark *marks = recording->header.marks;
        g_autofree char *folder = g_build_filename(hosts->output->path, process->folder_name, NULL);
        hs_control_send(watcher->socket, HS_MESSAGE_FOLDER, 0, process->id,
                        MAX(marks[HS_MARK_PEAK].value, marks[HS_MARK_MAPPING_PEAK].value), folder);
    }
}

static void adopt(void *context, int folder, const char *name, struct hs_process *process, bool guest)
{
    struct hs_hosts *hosts = context;
    const struct hs_collector_options *options = hosts->options;
    /* Another user may not empty our output folder with a tiny cap, unless we were started to serve them. */
    bool has_say = process->owner == geteuid() || (!guest && options->life != HS_COLLECT_DETACHED);
    struct host *host = g_aligned_alloc0(1, sizeof *host, _Alignof(struct host));
    host->recording = (struct hs_recording){
        .process = process,
        .output = hosts->output,
        .listener = tell_written,
        .context = hosts,
        .every = (int64_t)(options->every ? options->every : process->settings.every),
        .keep_bytes = options->keep_bytes || !has_say ? options->keep_bytes : process->settings.keep_bytes,
    };
    hs_process_watch(process, hosts->spare_descriptors > 0);
    host->longest_pause = has_say && process->settings.holders ? process->settings.longest_pause : 0;
    host->longest_pause = options->longest_pause ?: host->longest_pause;
    host->access = hs_access_new(process, folder, name, hosts->spare_descriptors == 0);
    hosts->spare_descriptors -= !host->access->parked && hosts->spare_descriptors;
    g_hash_table_insert(hosts->by_name, g_strdup(name), host);
    hs_lineage_add(hosts->lineage, process);
    hosts->knows_children = false;
    hs_roster_add(hosts->roster, host->access);
    if (!guest && !hosts->clients->host)
        hosts->clients->host = process->pid;
    hosts->adopted++;
}

/* We close a parked ledger at each look, so that says nothing. Its host's death is noticed within a second anyway. */
static void stir(void *context, const char *name, bool closed)
{
    const struct hs_hosts *hosts = context;
    struct host *host = g_hash_table_lookup(hosts->by_name, name);
    if (!closed || !host->access->parked)
        hs_recording_stir(&host->recording);
}

static void free_host(gpointer data)
{
    struct host *host = data;
    hs_access_release(host->access);
    g_aligned_free(host);
}

/* A dead ledger may mean an exec, whose new image has yet to publish its own. After `run` we should be gone at once, so
 * its processes are waited for only while their ids exist. Otherwise lingering also saves starting a collector for each
 * of many short hosts. */
static void expect_successor(struct hs_hosts *hosts, const struct hs_ledger_header *header, pid_t pid)
{
    int64_t now = hs_now();
    guint expired = 0;
    while (expired < hosts->departures->len && g_array_index(hosts->departures, struct departure, expired).until < now)
        expired++;
    g_array_remove_range(hosts->departures, 0, expired);
    bool can_tell = hs_clients_watcher(hosts->clients, header->family) && header->pid_namespace == hs_pid_namespace();
    g_array_append_vals(hosts->departures, &(struct departure){can_tell ? pid : 0, now + SUCCESSION}, 1);
}

/* A child that had no ledger may be in the middle of an exec too. */
static void follow_children(struct hs_hosts *hosts, const struct hs_ledger_header *header)
{
    hs_lineage_add_children(hosts->lineage, header);
    for (const int32_t *child = header->children; child < header->children + HS_RECENT_CHILDREN; child++)
        if (*child > 0)
            expect_successor(hosts, header, *child);
}

static void hear_of_heirs(void *context, const struct hs_ledger_header *header, bool are_gone)
{
    struct hs_hosts *hosts = context;
    hs_finder_trust(hosts->finder, header->family);
    if (are_gone) {
        hosts->last_death = hs_now();
        follow_children(hosts, header);
    }
}

struct hs_hosts *hs_hosts_new(const struct hs_collector_options *options, const struct hs_ledger_folder *folder,
                              struct hs_clients *clients)
{
    struct rlimit descriptors = {0};
    getrlimit(RLIMIT_NOFILE, &descriptors);
    struct hs_hosts *hosts = g_new(struct hs_hosts, 1);
    *hosts = (struct hs_hosts){
        .options = options,
        .clients = clients,
        .symbols = hs_symbols_new(),
        .output = hs_output_new(options->out, options->default_keep_bytes),
        .roster = hs_roster_new(options->out),
        .lineage = hs_lineage_new(),
        .heirs = hs_heirs_new(hear_of_heirs, hosts),
        .by_name = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_host),
        .departures = g_array_new(false, false, sizeof(struct departure)),
        .spare_descriptors = descriptors.rlim_cur / 4, /* the other half is for modules and clients */
    };
    hosts->finder = hs_finder_new(&(struct hs_finder_options){folder, hs_out_key(options->out), options->only_family,
                                                              hosts->symbols, hosts, adopt, stir});
    return hosts;
}

void hs_hosts_free(struct hs_hosts *hosts)
{
    g_hash_table_unref(hosts->by_name);
    g_array_unref(hosts->departures);
    hs_roster_free(hosts->roster);
    hs_heirs_free(hosts->heirs);
    hs_lineage_free(hosts->lineage);
    hs_finder_free(hosts->finder);
    hs_output_free(hosts->output);
    hs_symbols_free(hosts->symbols);
    g_free(hosts);
}

/* Such as the `env` of a unit's ExecStopPost=, which has the unit's LD_PRELOAD and takes it away from us. */
static bool only_starts_collector(const struct hs_process *process)
{
    g_auto(GStrv) words = g_strsplit(process->command_line, "\x1f", -1);
    for (char **word = words; *word && word[1]; word++) {
        g_autofree char *program = g_path_get_basename(*word);
        if (strcmp(program, "heapsip") == 0 && strcmp(word[1], "collect") == 0)
            return true;
    }
    return false;
}

static void learn_children(gpointer name G_GNUC_UNUSED, gpointer value, gpointer lineage)
{
    const struct host *host = value;
    struct hs_ledger_header header;
    if (!host->access->parked && hs_ledger_read_header(host->recording.process->descriptor, &header, NULL))
        hs_lineage_add_children(lineage, &header);
}

/* It or its parent may be a fork child that had no ledger, and that only some host's header names. */
static bool is_descendant(struct hs_hosts *hosts, const struct hs_process *process)
{
    if (!hosts->knows_children && !hs_lineage_is_descendant(hosts->lineage, process)) {
        g_hash_table_foreach(hosts->by_name, learn_children, hosts->lineage);
        hosts->knows_children = true;
    }
    return hs_lineage_is_descendant(hosts->lineage, process);
}

static void classify(struct hs_hosts *hosts, struct host *host)
{
    const struct hs_process *process = host->recording.process;
    struct hs_client *watcher = hs_clients_watcher(hosts->clients, process->family);
    if (watcher) {
        watcher->ledgers++;
        host->recording.descendant = process->forked || process->parent_pid != watcher->pid;
        host->recording.awaits_status = !host->recording.descendant;
    } else {
        host->recording.descendant = is_descendant(hosts, process);
    }
    if (process->attached)
        host->recording.descendant = process->forked;
    host->recording.descendant |= only_starts_collector(process);
    host->classified = true;
}

int64_t hs_hosts_successor_deadline(const struct hs_hosts *hosts)
{
    for (guint i = hosts->departures->len; i-- > 0;) {
        const struct departure *departure = &g_array_index(hosts->departures, struct departure, i);
        if (!departure->pid || kill(departure->pid, 0) == 0 || errno == EPERM)
            return departure->until;
    }
    return 0;
}

static void note_survival(gpointer name G_GNUC_UNUSED, gpointer host, gpointer unused G_GNUC_UNUSED)
{
    hs_process_note_survival(((struct host *)host)->recording.process);
}

static void note_death(struct hs_hosts *hosts, const struct host *host)
{
    const struct hs_recording *recording = &host->recording;
    hosts->last_death = hs_now();
    hosts->seen_alive += recording->seen_alive > 0;
    expect_successor(hosts, &recording->header, recording->process->own_pid);
    follow_children(hosts, &recording->header);
    if (recording->header.forks)
        hs_heirs_add(hosts->heirs, recording->process->descriptor, recording->process->family);
    if (hosts->clients->host == recording->process->pid)
        hosts->clients->host = 0;
    hs_roster_remove(hosts->roster, host->access);
    if (hs_process_outcome(recording->process).kind == HS_END_OOM)
        g_hash_table_foreach(hosts->by_name, note_survival, NULL);
}

/* True if the host is done with, and its ledger removed. `told` is NULL unless the process is known to be dead. */
static bool look(struct hs_hosts *hosts, const char *name, struct host *host, const struct hs_end *told)
{
    struct hs_recording *recording = &host->recording;
    if (!host->classified)
        classify(hosts, host);
    HS_USE_LEDGER_FOR_SCOPE(host->access);
    if (hs_lineage_is_replaced(hosts->lineage, recording->process))
        hs_process_learn_end(recording->process, (struct hs_end){.kind = HS_END_EXEC});
    if (told) {
        hs_process_learn_end(recording->process, *told);
        recording->awaits_status = false;
    }
    bool was_dead = recording->dead;
    bool done = hs_recording_look(recording, told || recording->process->descriptor < 0);
    if (recording->dead && !was_dead) {
        note_death(hosts, host);
        done |= hosts->unwritten >= MAX_UNWRITTEN;
    }
    if (!done)
        return false;
    hosts->finals += recording->views[HS_VIEW_HEAPS].has_final;
    hosts->spare_descriptors += !host->access->parked;
    hs_lineage_remove(hosts->lineage, recording->process);
    hs_finder_release(hosts->finder, name);
    return true;
}

static void inquire(struct hs_hosts *hosts)
{
    g_autoptr(GArray) candidates = g_array_new(false, false, sizeof(struct hs_candidate));
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, hosts->by_name);
    for (struct host *host; g_hash_table_iter_next(&iterator, NULL, (gpointer *)&host);) {
        const struct hs_process *process = host->recording.process;
        if (!host->longest_pause || host->recording.dead)
            continue;
        if (process->pid)
            g_array_append_vals(candidates, &(struct hs_candidate){process->pid, host->longest_pause, process->id}, 1);
        else
            hs_output_say_once(hosts->output, "--holders cannot scan a process in another pid namespace");
    }
    hs_inquirer_start(&hosts->inquirer, hosts->output, candidates);
}

void hs_hosts_look(struct hs_hosts *hosts)
{
    int64_t now = hs_now();
    unsigned living = 0, unwritten = 0;
    hosts->next_look = INT64_MAX;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, hosts->by_name);
    for (gpointer name, value; g_hash_table_iter_next(&iterator, &name, &value);) {
        struct host *host = value;
        if (host->recording.next_look <= now && look(hosts, name, host, NULL)) {
            g_hash_table_iter_remove(&iterator);
            continue;
        }
        hosts->next_look = MIN(hosts->next_look, host->recording.next_look);
        living += !host->recording.dead;
        unwritten += host->recording.dead;
    }
    hosts->living = living + hs_heirs_look(hosts->heirs, &hosts->next_look);
    hosts->unwritten = unwritten;
    if (hs_inquirer_is_due(&hosts->inquirer, hosts->output))
        inquire(hosts);
    hosts->next_look = MIN(hosts->next_look, hs_inquirer_next_look(&hosts->inquirer));
}

static bool is_ended_child(const struct hs_client *client, const struct hs_process *process)
{
    return process->family == client->family && process->own_pid == client->ended && process->parent_pid == client->pid;
}

static gboolean lingers(gpointer name G_GNUC_UNUSED, gpointer value, gpointer client)
{
    struct hs_access *access = ((const struct host *)value)->access;
    return is_ended_child(client, access->process) && hs_access_is_alive(access);
}

bool hs_hosts_can_finish(struct hs_hosts *hosts, const struct hs_client *client)
{
    if (hs_inquirer_is_busy(&hosts->inquirer, hosts->output) && hs_now() < client->ended_at + LAST_SCAN)
        return false;
    return hs_now() >= client->ended_at + SUCCESSION ||
           (!hs_finder_is_undecided(hosts->finder) && !g_hash_table_find(hosts->by_name, lingers, (gpointer)client));
}

unsigned hs_hosts_finish(struct hs_hosts *hosts, const struct hs_client *client)
{
    hs_finder_trust(hosts->finder, client->family);
    hs_finder_scan_soon(hosts->finder);
    hs_finder_update(hosts->finder);
    unsigned living = 0;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, hosts->by_name);
    for (gpointer name, value; g_hash_table_iter_next(&iterator, &name, &value);) {
        struct host *host = value;
        const struct hs_process *process = host->recording.process;
        if (process->family != client->family)
            continue;
        const struct hs_end unknown = {.kind = HS_END_UNKNOWN}, *others = client->all_end ? &unknown : NULL;
        if (look(hosts, name, host, is_ended_child(client, process) ? &client->end : others))
            g_hash_table_iter_remove(&iterator);
        else
            living += !host->recording.dead;
    }
    return living + (client->all_end ? 0 : hs_heirs_count(hosts->heirs, client->family));
}

static gboolean has_id(gpointer name G_GNUC_UNUSED, gpointer value, gpointer id)
{
    const struct host *host = value;
    return !host->recording.dead && host->recording.process->id == *(const uint64_t *)id;
}

void hs_hosts_dump(struct hs_hosts *hosts, const struct hs_client *client, uint64_t id)
{
    hs_finder_scan_soon(hosts->finder);
    hs_finder_update(hosts->finder);
    struct host *host = g_hash_table_find(hosts->by_name, has_id, &id);
    if (!host) {
        hs_control_send(client->socket, HS_MESSAGE_NOT_SERVED, 0, id, 0, NULL);
        return;
    }
    if (!host->classified)
        classify(hosts, host);
    HS_USE_LEDGER_FOR_SCOPE(host->access);
    g_autoptr(GError) error = NULL;
    g_autofree char *path = hs_recording_dump(&host->recording, &error);
    hs_control_send(client->socket, path ? HS_MESSAGE_DUMPED : HS_MESSAGE_FAILED, 0, id, 0,
                    path ? path : error->message);
}
