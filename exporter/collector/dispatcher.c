#include "exporter/collector/dispatcher.h"

#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "exporter/base/clock.h"
#include "exporter/base/folder.h"
#include "exporter/base/text.h"
#include "exporter/collector/inbox.h"
#include "exporter/collector/systemd.h"

#define SECOND ((int64_t)HS_SECOND)
#define SHORTEST_PAUSE (SECOND / 4)
#define LONGEST_PAUSE (60 * SECOND)

struct unit {
    pid_t collector; /* 0 while none runs */
    int64_t started, pause;
    bool has_news; /* a ledger has come since that start */
};

struct dispatcher {
    const char *out;
    char *command;
    struct hs_inbox *inbox;
    GHashTable *units; /* name -> struct unit, for those that have ledgers */
};

static void note_arrival(void *context, const char *name)
{
    const struct dispatcher *dispatcher = context;
    struct unit *unit = g_hash_table_lookup(dispatcher->units, name);
    if (!unit)
        g_hash_table_insert(dispatcher->units, g_strdup(name), unit = g_new0(struct unit, 1));
    unit->has_news = true;
}

/* A collector that keeps ending before its work is done is started ever more slowly. */
static void slow_down(struct unit *unit)
{
    bool was_steady = hs_now() - unit->started > 2 * LONGEST_PAUSE;
    unit->pause = was_steady ? 0 : CLAMP(2 * unit->pause, SHORTEST_PAUSE, LONGEST_PAUSE);
}

/* The child inherits our blocked signals, so it loses none that comes before it is ready for them. */
static void start_collector(const struct dispatcher *dispatcher, const char *name, struct unit *unit)
{
    g_autofree char *out = g_build_filename(dispatcher->out, name, NULL);
    g_autofree char *ledgers = hs_inbox_unit_folder(dispatcher->inbox, name);
    g_autofree char *option = g_strconcat("--for-unit=", name, NULL);
    const char *command[] = {dispatcher->command, "collect", option, "--out", out, "--ledgers", ledgers, NULL};
    /* Open to all, since a unit that has a collector of its own may keep its folder here too. */
    mkdir(dispatcher->out, 0755);
    g_autoptr(GError) error = NULL;
    unit->started = hs_now();
    unit->has_news = false;
    if (g_spawn_async(NULL, (char **)command, NULL, G_SPAWN_DO_NOT_REAP_CHILD, NULL, NULL, &unit->collector, &error))
        return;
    hs_say("cannot start the collector of %s.service: %s", name, error->message);
    slow_down(unit);
}

/* True if the unit is done with. */
static bool reap_collector(const struct dispatcher *dispatcher, const char *name, struct unit *unit)
{
    int status;
    if (!unit->collector || waitpid(unit->collector, &status, WNOHANG) <= 0)
        return false;
    unit->collector = 0;
    if (WIFSIGNALED(status))
        hs_say("the collector of %s.service was killed by signal %d", name, WTERMSIG(status));
    if (status == 0 && unit->has_news)
        unit->pause = 0;
    else
        slow_down(unit);
    return hs_inbox_retire(dispatcher->inbox, name);
}

/* Gives the time of the next start that is planned. */
static int64_t tend_collectors(const struct dispatcher *dispatcher)
{
    int64_t next = INT64_MAX;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, dispatcher->units);
    for (gpointer name, value; g_hash_table_iter_next(&iterator, &name, &value);) {
        struct unit *unit = value;
        if (reap_collector(dispatcher, name, unit)) {
            g_hash_table_iter_remove(&iterator);
            continue;
        }
        if (!unit->collector && hs_now() >= unit->started + unit->pause)
            start_collector(dispatcher, name, unit);
        if (!unit->collector)
            next = MIN(next, unit->started + unit->pause);
    }
    return next;
}

/* Each writes the last profiles of its dead before it ends. */
static void stop_collectors(const struct dispatcher *dispatcher)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, dispatcher->units);
    for (gpointer value; g_hash_table_iter_next(&iterator, NULL, &value);) {
        const struct unit *unit = value;
        if (unit->collector)
            kill(unit->collector, SIGTERM);
    }
    while (wait(NULL) > 0)
        continue;
}

static int take_signals(void)
{
    sigset_t handled;
    sigemptyset(&handled);
    sigaddset(&handled, SIGTERM);
    sigaddset(&handled, SIGINT);
    sigaddset(&handled, SIGCHLD);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_SETMASK, &handled, NULL);
    return signalfd(-1, &handled, SFD_NONBLOCK | SFD_CLOEXEC);
}

static bool is_told_to_end(int signals)
{
    bool told = false;
    for (struct signalfd_siginfo signal; read(signals, &signal, sizeof signal) > 0;)
        told |= signal.ssi_signo != SIGCHLD;
    return told;
}

static bool serve(const struct dispatcher *dispatcher, int signals, GError **error)
{
    for (;;) {
        bool ending = is_told_to_end(signals);
        if (!hs_inbox_update(dispatcher->inbox, error))
            return false;
        int64_t next_start = tend_collectors(dispatcher), next_scan = hs_inbox_next_scan(dispatcher->inbox);
        if (ending)
            return true;
        struct pollfd waits[] = {{.fd = signals, .events = POLLIN},
                                 {.fd = hs_inbox_descriptor(dispatcher->inbox), .events = POLLIN}};
        int64_t left = MIN(next_start, next_scan) - hs_now();
        poll(waits, G_N_ELEMENTS(waits), (int)(MAX(left, 0) / 1000000 + 1));
    }
}

bool hs_dispatch(const char *inbox, const char *out, GError **error)
{
    umask(0022);
    g_auto(hs_descriptor) signals = take_signals();
    g_autofree char *command = g_file_read_link("/proc/self/exe", error);
    g_autoptr(GHashTable) units = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    struct dispatcher dispatcher = {.out = out, .command = command, .units = units};
    if (!command || !(dispatcher.inbox = hs_inbox_open(inbox, out, note_arrival, &dispatcher, error)))
        return false;
    hs_systemd_notify_ready();
    bool good = serve(&dispatcher, signals, error);
    stop_collectors(&dispatcher);
    hs_inbox_free(dispatcher.inbox);
    return good;
}
