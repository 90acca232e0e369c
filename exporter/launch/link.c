#include "exporter/launch/link.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <time.h>

#include "exporter/collector/collector.h"
#include "exporter/launch/preload.h"
#include "exporter/ledger/control.h"
#include "exporter/ledger/process.h"
#include "exporter/proc/room.h"
#include "exporter/store/shelf.h"

#define SECOND ((int64_t)HS_SECOND)

/* A server may fork workers for years: past this many they are no longer counted. */
enum { MAX_COUNTED = 100000, MAX_REMEMBERED_MESSAGES = 100 };
enum { SMALLEST_ROOM = 8 << 20 };

void hs_link_init(struct hs_link *link)
{
    link->socket = -1;
    link->cgroup = hs_cgroup_own("");
    link->processes = g_hash_table_new(NULL, NULL);
    link->said = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

void hs_link_clear(struct hs_link *link)
{
    if (link->socket >= 0)
        close(link->socket);
    g_free(link->largest.folder);
    g_hash_table_unref(link->processes);
    g_hash_table_unref(link->said);
    g_free(link->cgroup.folder);
}

/* A new collector finds the faults that the last one has told. */
static void say_unless_just_said(struct hs_link *link, const char *message)
{
    guint minute = (guint)(hs_now() / SECOND / 60) + 1;
    guint last = GPOINTER_TO_UINT(g_hash_table_lookup(link->said, message));
    if (!last || minute - last >= 60)
        hs_say("%s", message);
    if (g_hash_table_size(link->said) >= MAX_REMEMBERED_MESSAGES)
        g_hash_table_remove_all(link->said);
    g_hash_table_insert(link->said, g_strdup(message), GUINT_TO_POINTER(minute));
}

static void leave_session(gpointer unused G_GNUC_UNUSED)
{
    setsid();
}

/* Gives our end of its control socket, or -1. The collector is no child of ours, and has none of our descriptors. */
static int spawn_collector(struct hs_link *link, int lock, bool for_family, GError **error)
{
    g_autofree char *command = hs_own_path(error);
    int ends[2];
    if (!command)
        return -1;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) {
        (void)hs_fail(error, "%s", g_strerror(errno));
        return -1;
    }
    const char *arguments[] = {command,
                               "collect",
                               "--detached",
                               "--out",
                               link->out,
                               "--ledgers",
                               link->folder->path,
                               "--for-run",
                               for_family ? "--for-family" : NULL,
                               NULL};
    const int ours[] = {lock, ends[1]}, theirs[] = {HS_COLLECTOR_LOCK_DESCRIPTOR, HS_COLLECTOR_CLIENT_DESCRIPTOR};
    /* Said before it starts, so that its first fault has a listener. */
    hs_control_send(ends[0], HS_MESSAGE_WATCH, getpid(), link->family, 0, NULL);
    bool started = g_spawn_async_with_pipes_and_fds(NULL, arguments, (const char *const *)link->environment,
                                                    G_SPAWN_STDOUT_TO_DEV_NULL | G_SPAWN_STDERR_TO_DEV_NULL,
                                                    leave_session, NULL, -1, -1, -1, ours, theirs, G_N_ELEMENTS(ours),
                                                    &link->collector, NULL, NULL, NULL, error);
    close(ends[1]);
    if (!started)
        close(ends[0]);
    return started ? ends[0] : -1;
}

static int watch(struct hs_link *link, int socket)
{
    if (socket < 0)
        return -1;
    struct ucred peer = {0};
    getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    link->collector = peer.pid;
    hs_control_send(socket, HS_MESSAGE_WATCH, getpid(), link->family, 0, NULL);
    return socket;
}

/* Where the output folder's collector cannot be had, the tree gets one of its own. */
static int start_or_join(struct hs_link *link, GError **error)
{
    uint64_t key = hs_out_key(link->out);
    g_auto(hs_descriptor) lock = hs_election_win(link->folder, key);
    if (lock < 0 && errno == EWOULDBLOCK && !link->wants_network) {
        int socket = watch(link, hs_control_call(link->folder, key));
        if (socket >= 0)
            return socket;
        lock = hs_election_win(link->folder, key);
    }
    bool for_family = lock < 0;
    if (for_family && (lock = hs_election_win(link->folder, hs_family_key(link->family))) < 0) {
        (void)hs_fail(error, "%s: %s", link->folder->path, g_strerror(errno));
        return -1;
    }
    int socket = spawn_collector(link, lock, for_family, error);
    if (socket < 0)
        hs_election_resign(link->folder, for_family ? hs_family_key(link->family) : key, g_steal_fd(&lock));
    return socket;
}

/* One that is killed is replaced at once, but one that keeps dying, ever more slowly. */
static void plan_retry(struct hs_link *link)
{
    link->quick_deaths = hs_now() - link->opened_at < 10 * SECOND ? MIN(link->quick_deaths + 1, 13) : 0;
    link->retry_at = hs_now() + (link->quick_deaths < 4 ? 0 : SECOND / 16 << (link->quick_deaths - 4));
}

void hs_link_open(struct hs_link *link)
{
    g_autoptr(GError) error = NULL;
    if (link->needed_room && hs_room(&link->cgroup) < link->needed_room) {
        link->retry_at = hs_now() + SECOND;
        return;
    }
    link->needed_room = 0;
    link->oom_kills = hs_cgroup_oom_kills(&link->cgroup);
    link->opened_at = hs_now();
    link->socket = start_or_join(link, &error);
    if (link->socket >= 0)
        return;
    g_autofree char *message = g_strdup_printf("cannot start a collector: %s", error->message);
    say_unless_just_said(link, message);
    plan_retry(link);
}

void hs_link_join(struct hs_link *link)
{
    g_autoptr(GArray) keys = hs_possible_collectors(link->folder, hs_out_key(link->out), link->family);
    for (guint i = 0; i < keys->len && link->socket < 0; i++)
        link->socket = watch(link, hs_control_connect(link->folder, g_array_index(keys, uint64_t, i)));
    link->retry_at = INT64_MAX;
}

void hs_link_note_folder(struct hs_link *link, uint64_t id, uint64_t peak_bytes, const char *folder)
{
    link->ledgers++;
    if (g_hash_table_size(link->processes) < MAX_COUNTED)
        g_hash_table_add(link->processes, GSIZE_TO_POINTER(id));
    if (link->largest.folder && peak_bytes < link->largest.peak_bytes)
        return;
    g_free(link->largest.folder);
    link->largest = (struct hs_tree_process){g_strdup(folder), peak_bytes};
}

/* One kill may have been meant for a neighbour. After a second, the room that there is now is what the collector had,
 * and another would need as much. */
static void hold_back_after_kill(struct hs_link *link)
{
    link->needed_room = MAX(link->was_killed ? 2 * hs_room(&link->cgroup) : 0, SMALLEST_ROOM);
    link->was_killed = true;
    say_unless_just_said(link, "the collector died as memory ran out; another starts once there is room for it");
}

/* One large profile can keep it silent for long. */
static void note_work(struct hs_link *link)
{
    clockid_t clock;
    struct timespec used;
    if (!link->collector || clock_getcpuclockid(link->collector, &clock) != 0 || clock_gettime(clock, &used) != 0)
        return;
    if (memcmp(&used, &link->collector_time, sizeof used) != 0)
        link->heard_at = hs_now();
    link->collector_time = used;
}

void hs_link_attend(struct hs_link *link)
{
    note_work(link);
    struct hs_message message;
    enum hs_receipt receipt;
    while ((receipt = hs_control_receive(link->socket, 0, &message)) == HS_RECEIVED) {
        link->heard_at = hs_now();
        if (message.kind == HS_MESSAGE_SAY) {
            say_unless_just_said(link, message.text);
        } else if (message.kind == HS_MESSAGE_FOLDER) {
            hs_link_note_folder(link, message.id, message.amount, message.text);
        } else if (message.kind == HS_MESSAGE_FINISHED) {
            link->finished = true;
            link->ledgers += message.id;
            link->living = (unsigned)message.amount;
        }
    }
    uint64_t kills = hs_cgroup_oom_kills(&link->cgroup);
    if (receipt == HS_HUNG_UP) {
        close(g_steal_fd(&link->socket));
        plan_retry(link);
        if (kills > link->oom_kills && !link->finished)
            hold_back_after_kill(link);
    }
    link->oom_kills = kills;
}

void hs_link_look_for_folder(struct hs_link *link, pid_t pid, int64_t age)
{
    g_auto(hs_descriptor) out = hs_folder_open(link->out, 0, NULL);
    g_autoptr(GPtrArray) names = hs_folder_list(out);
    g_autofree char *part = g_strdup_printf("Z.%d.", pid);
    for (guint i = 0; i < names->len; i++) {
        const char *name = names->pdata[i], *found = hs_is_process_folder_name(name) ? strstr(name, part) : NULL;
        struct stat status;
        if (!found || fstatat(out, name, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
            status.st_mtime < time(NULL) - age / SECOND - 2)
            continue;
        g_autofree char *folder = g_build_filename(link->out, name, NULL);
        hs_link_note_folder(link, g_ascii_strtoull(found + strlen(part), NULL, 16), 0, folder);
    }
}

void hs_link_finish(struct hs_link *link, pid_t ended, int status, bool all_end)
{
    link->heard_at = hs_now();
    g_autofree char *text = status < 0 ? NULL : g_strdup_printf("%d", status);
    hs_control_send(link->socket, HS_MESSAGE_FINISH, ended, link->family, all_end, text);
}
