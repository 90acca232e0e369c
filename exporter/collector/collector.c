#include "exporter/collector/collector.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>

#include "exporter/base/stack_room.h"
#include "exporter/collector/hosts.h"
#include "exporter/ledger/sweep.h"

#define SECOND ((int64_t)HS_SECOND)
/* How long the last profiles of the dead wait for a full disk before they are left to the next collector. */
#define DISK_PATIENCE (10 * SECOND)
/* How long a collector that the user started waits for a host that is restarted, or for the lock. */
#define PATIENCE (2 * SECOND)
#define SWEEP_PERIOD (60 * SECOND)

enum { FEWEST_DESCRIPTORS = 32 };

struct collector {
    const struct hs_collector_options *options;
    struct hs_ledger_folder *folder;
    uint64_t key;
    int lock, signals;
    struct hs_clients *clients;
    struct hs_hosts *hosts;
    char *posted_fault;
    bool terminated, interrupted, serving_network;
    int64_t host_expected_until, next_sweep, next_trim;
};

/* We may have been started by a host, with whatever it had set for itself. */
static int take_over_process(void)
{
    umask(0077);
    static const int limits[] = {RLIMIT_NOFILE, RLIMIT_FSIZE, RLIMIT_AS, RLIMIT_DATA, RLIMIT_CPU};
    for (size_t i = 0; i < G_N_ELEMENTS(limits); i++) {
        struct rlimit limit;
        if (getrlimit(limits[i], &limit) == 0)
            setrlimit(limits[i], &(struct rlimit){limit.rlim_max, limit.rlim_max});
    }
    static const int ignored[] = {SIGPIPE, SIGXFSZ, SIGHUP, SIGUSR1, SIGUSR2};
    for (size_t i = 0; i < G_N_ELEMENTS(ignored); i++)
        signal(ignored[i], SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    sigset_t handled;
    sigemptyset(&handled);
    sigaddset(&handled, SIGTERM);
    sigaddset(&handled, SIGINT);
    sigprocmask(SIG_SETMASK, &handled, NULL);
    return signalfd(-1, &handled, SFD_NONBLOCK | SFD_CLOEXEC);
}

/* One that took office without them would keep a collector that has them from starting. */
static bool has_enough_descriptors(GError **error)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur >= FEWEST_DESCRIPTORS ||
           hs_fail(error, "the collector needs a limit of at least %d open files (ulimit -Hn)", FEWEST_DESCRIPTORS);
}

static bool is_detached(const struct collector *collector)
{
    return collector->options->life == HS_COLLECT_DETACHED;
}

static bool is_for_unit(const struct collector *collector)
{
    return collector->options->life == HS_COLLECT_UNIT;
}

/* Hosts then make another, which we do not see. */
static bool has_lost_folder(const struct collector *collector)
{
    struct stat status;
    return fstat(collector->folder->descriptor, &status) == 0 && status.st_nlink == 0;
}

static void read_signals(struct collector *collector)
{
    for (struct signalfd_siginfo signal; read(collector->signals, &signal, sizeof signal) > 0;) {
        collector->terminated = true;
        collector->interrupted |= is_for_unit(collector) || (signal.ssi_signo == SIGINT && !is_detached(collector));
    }
}

static bool take_office(struct collector *collector)
{
    if (collector->lock < 0)
        collector->lock = hs_election_win(collector->folder, collector->key);
    if (collector->lock < 0)
        return false;
    collector->clients->listener = hs_control_listen(collector->folder, collector->key);
    g_clear_pointer(&collector->posted_fault, g_free);
    hs_post_fault(collector->lock, NULL);
    return true;
}

static void leave_office(struct collector *collector)
{
    if (collector->clients->listener >= 0)
        close(g_steal_fd(&collector->clients->listener));
    hs_election_resign(collector->folder, collector->key, g_steal_fd(&collector->lock));
}

/* The holder may be on its way out. With --stay, we stand by until it is. */
static bool get_elected(struct collector *collector, GError **error)
{
    const struct hs_collector_options *options = collector->options;
    if (is_detached(collector) && hs_election_holds(collector->folder, collector->key, HS_COLLECTOR_LOCK_DESCRIPTOR))
        collector->lock = HS_COLLECTOR_LOCK_DESCRIPTOR;
    int64_t deadline =
        options->life == HS_COLLECT_STAY ? INT64_MAX : hs_now() + (is_detached(collector) ? 0 : PATIENCE);
    while (!take_office(collector)) {
        if (errno != EWOULDBLOCK)
            return hs_fail(error, "%s: cannot take the collector's lock: %s", collector->folder->path,
                           g_strerror(errno));
        if (collector->terminated || hs_now() >= deadline)
            return false;
        poll(&(struct pollfd){.fd = collector->signals, .events = POLLIN}, 1, 200);
        read_signals(collector);
    }
    return true;
}

static void handle_message(void *context, struct hs_client *client, const struct hs_message *message)
{
    struct collector *collector = context;
    struct hs_hosts *hosts = collector->hosts;
    if (!message) {
        /* `run --exec` hangs up as it becomes the host. */
        if (client->family && !client->finished)
            collector->host_expected_until = hs_now() + PATIENCE;
    } else if (message->kind == HS_MESSAGE_WATCH) {
        client->family = message->id;
        client->pid = message->pid;
        hs_finder_trust(hosts->finder, client->family);
        hs_finder_scan_soon(hosts->finder);
        if (hosts->output->fault)
            hs_control_send(client->socket, HS_MESSAGE_SAY, 0, 0, 0, hosts->output->fault);
    } else if (message->kind == HS_MESSAGE_FINISH) {
        client->ended = message->pid;
        client->ended_at = hs_now();
        client->all_end = message->amount;
        if (*message->text)
            client->end = hs_end_of_status((int)g_ascii_strtoll(message->text, NULL, 10));
    } else if (message->kind == HS_MESSAGE_DUMP) {
        hs_hosts_dump(hosts, client, message->id);
    }
}

static void finish_clients(struct collector *collector)
{
    for (guint i = 0; i < collector->clients->all->len; i++) {
        struct hs_client *client = &g_array_index(collector->clients->all, struct hs_client, i);
        if (!client->ended || client->finished || !hs_hosts_can_finish(collector->hosts, client))
            continue;
        unsigned living = hs_hosts_finish(collector->hosts, client);
        hs_control_send(client->socket, HS_MESSAGE_FINISHED, 0, client->ledgers, living, NULL);
        client->finished = true;
    }
}

static void do_chores(struct collector *collector)
{
    const char *fault = collector->hosts->output->fault;
    if (g_strcmp0(fault, collector->posted_fault) != 0) {
        hs_post_fault(collector->lock, fault);
        g_free(collector->posted_fault);
        collector->posted_fault = g_strdup(fault);
    }
    int64_t now = hs_now();
    if (now >= collector->next_sweep) {
        collector->next_sweep = now + SWEEP_PERIOD;
        hs_sweep(collector->folder);
    }
    /* On whole seconds, when we wake for our hosts anyway. */
    if (now >= collector->next_trim) {
        collector->next_trim = (now / SECOND + 1) * SECOND;
        hs_namer_trim(collector->hosts->symbols);
        malloc_trim(0);
    }
}

/* Ledgers come before clients: `run` speaks before its child starts, so whoever is found has been announced. */
static void work(struct collector *collector)
{
    read_signals(collector);
    hs_finder_update(collector->hosts->finder);
    hs_clients_serve(collector->clients, collector, handle_message);
    finish_clients(collector);
    hs_hosts_look(collector->hosts);
    do_chores(collector);
}

/* When to leave if nothing happens until then; INT64_MAX while there is work. */
static int64_t time_to_leave(const struct collector *collector)
{
    const struct hs_hosts *hosts = collector->hosts;
    enum hs_collector_life life = collector->options->life;
    if (collector->interrupted)
        return 0;
    bool more_to_come = hs_finder_is_undecided(hosts->finder) && !hosts->unwritten;
    if (life == HS_COLLECT_ONCE)
        return more_to_come ? INT64_MAX : 0;
    if (hosts->living || hs_clients_any_unfinished(collector->clients) || more_to_come)
        return INT64_MAX;
    bool awaits_hosts = life == HS_COLLECT_STAY || (life == HS_COLLECT_USUAL && !hosts->adopted);
    if (awaits_hosts && !collector->terminated && !has_lost_folder(collector))
        return INT64_MAX;
    if (hosts->unwritten && !collector->terminated)
        return hosts->last_death + DISK_PATIENCE;
    if (life == HS_COLLECT_DETACHED)
        return MAX(hs_hosts_successor_deadline(hosts), hosts->adopted ? 0 : collector->host_expected_until);
    return hosts->seen_alive && !collector->terminated ? hosts->last_death + PATIENCE : 0;
}

static void sleep_until(const struct collector *collector, int64_t latest)
{
    const GArray *clients = collector->clients->all;
    struct pollfd *waits = g_new(struct pollfd, clients->len + 3);
    nfds_t count = 0;
    waits[count++] = (struct pollfd){.fd = collector->signals, .events = POLLIN};
    waits[count++] = (struct pollfd){.fd = collector->clients->listener, .events = POLLIN};
    waits[count++] = (struct pollfd){.fd = hs_finder_descriptor(collector->hosts->finder), .events = POLLIN};
    for (guint i = 0; i < clients->len; i++) {
        const struct hs_client *client = &g_array_index(clients, struct hs_client, i);
        waits[count++] = (struct pollfd){.fd = client->socket, .events = POLLIN};
        if (client->ended && !client->finished)
            latest = MIN(latest, hs_now() + SECOND / 500);
    }
    int64_t until = MIN(latest, MIN(collector->hosts->next_look, hs_finder_next_scan(collector->hosts->finder)));
    poll(waits, count, (int)((MAX(until - hs_now(), 0) + 999999) / 1000000));
    g_free(waits);
}

/* A host that published its ledger and then found our lock still held counts on us: look once more after letting go. */
static bool try_to_leave(struct collector *collector)
{
    leave_office(collector);
    if (collector->interrupted || collector->options->life == HS_COLLECT_ONCE ||
        !hs_finder_sees_news(collector->hosts->finder) || !take_office(collector))
        return true;
    hs_finder_scan_soon(collector->hosts->finder);
    return false;
}

static void serve(struct collector *collector)
{
    for (;; work(collector)) {
        int64_t leaving = time_to_leave(collector);
        if (hs_now() >= leaving) {
            if (try_to_leave(collector))
                return;
            continue;
        }
        /* A container ends with its `run`, which therefore waits for pushes, but for nothing else. */
        if (leaving == INT64_MAX || collector->hosts->unwritten || !collector->serving_network ||
            !is_detached(collector))
            hs_clients_dismiss_finished(collector->clients);
        sleep_until(collector, leaving);
    }
}

/* Where no user is there to start it again, a collector goes on without what fails of the network. */
static bool start_service(struct collector *collector, GError **error)
{
    g_autoptr(GError) cause = NULL;
    struct hs_network_source source = hs_roster_source(collector->hosts->roster);
    bool lenient = is_detached(collector) || is_for_unit(collector);
    struct hs_network *network = collector->hosts->network = hs_network_open(lenient, &cause);
    if (network && hs_network_start(network, &source, &cause))
        collector->serving_network = hs_network_is_wanted(network);
    else if (lenient)
        hs_say("%s", cause->message);
    else
        g_propagate_error(error, g_steal_pointer(&cause));
    return !error || !*error;
}

static bool run_elected(struct collector *collector, GError **error)
{
    const struct hs_collector_options *options = collector->options;
    struct hs_hosts *hosts = collector->hosts = hs_hosts_new(options, collector->folder, collector->clients);
    /* First learn whom to tell of a fault. */
    hs_finder_update(hosts->finder);
    hs_clients_serve(collector->clients, collector, handle_message);
    if (!start_service(collector, error) || (chdir("/") != 0 && !hs_fail(error, "/: %s", g_strerror(errno)))) {
        leave_office(collector);
        return false;
    }
    if (hosts->adopted || options->life != HS_COLLECT_ONCE)
        hs_output_prepare(hosts->output);
    if (!options->quiet && !hosts->adopted && (options->life == HS_COLLECT_USUAL || options->life == HS_COLLECT_STAY))
        hs_say("waiting for profiled processes in %s", collector->folder->path);
    work(collector);
    serve(collector);
    if (hosts->unwritten)
        return hs_fail(error, "the last profiles of %u processes are not written; their ledgers stay in %s",
                       hosts->unwritten, collector->folder->path);
    if (!is_detached(collector) && has_lost_folder(collector))
        return hs_fail(error, "%s was deleted; start the collector again", collector->folder->path);
    if (!options->quiet && !is_detached(collector) && hosts->finals)
        hs_say("final profiles written to %s: %" PRIu64, options->out, hosts->finals);
    return true;
}

/* Gives the error, or NULL. */
static gpointer call_run_elected(gpointer collector)
{
    GError *error = NULL;
    run_elected(collector, &error);
    return error;
}

bool hs_collect(const struct hs_collector_options *options, GError **error)
{
    struct collector collector = {
        .options = options,
        .key = options->only_family ? hs_family_key(options->only_family) : hs_out_key(options->out),
        .lock = -1,
        .signals = take_over_process(),
        .clients = hs_clients_new(options->life == HS_COLLECT_DETACHED),
    };
    if (options->client_family)
        hs_clients_add(collector.clients, HS_COLLECTOR_CLIENT_DESCRIPTOR)->family = options->client_family;
    g_autoptr(GError) cause = NULL;
    g_autoptr(hs_ledger_folder) folder = collector.folder = hs_ledger_folder_open(
        options->ledgers, HS_FOLDER_CREATE | (is_detached(&collector) ? 0 : HS_FOLDER_OF_ANYONE), &cause);
    if (folder && has_enough_descriptors(&cause) && get_elected(&collector, &cause))
        cause = hs_call_with_stack_room(call_run_elected, &collector);
    else if (!cause && !is_detached(&collector))
        hs_say("another collector already serves %s", options->out);

    if (collector.hosts)
        hs_network_close(collector.hosts->network);
    bool good = !cause;
    if (cause && is_detached(&collector))
        hs_say("%s", cause->message);
    if (cause)
        g_propagate_error(error, g_steal_pointer(&cause));
    hs_clients_free(collector.clients);
    if (collector.hosts)
        hs_hosts_free(collector.hosts);
    g_free(collector.posted_fault);
    close(collector.signals);
    return good;
}
