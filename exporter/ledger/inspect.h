/* Finds and reads the ledgers of living processes from outside, with or without a collector. */
#ifndef HS_LEDGER_INSPECT_H
#define HS_LEDGER_INSPECT_H

#include <sys/types.h>

#include "exporter/base/error.h"
#include "exporter/profile/profile.h"

struct hs_symbols;
/* The one whose ledger `pid` has mapped, or NULL. A fork child has an ancestor's until it makes its own. `symbols` is
 * as for hs_process_open. */
struct hs_process *hs_process_mapped_by(pid_t pid, struct hs_symbols *symbols);
/* Only if that is `pid` itself. */
struct hs_process *hs_process_of(pid_t pid, struct hs_symbols *symbols);

/* A symbolised profile of the heaps of `pid`, as the collector would write it. Fails if it does not run under heapsip.
 * Unless `addresses` is NULL, it gets a new array (g_free) with the block's address for each row of the profile; that
 * is 0 in the rows that are not live samples. It does not need the process to be running: it may be paused. */
struct hs_profile *hs_inspect_process(pid_t pid, uint64_t **addresses, GError **error);

/* `ledgers`, here and below, is an absolute folder that may hold the ledgers of processes that we cannot see, such as
 * another container's; or NULL. */
struct hs_profile *hs_inspect_view(pid_t pid, const char *ledgers, bool mappings, GError **error);

/* Has the collector of `pid` write a `request` profile, and gives its path. Without one: HS_NO_COLLECTOR. */
char *hs_request_profile(pid_t pid, const char *ledgers, GError **error);
enum { HS_NO_COLLECTOR = 200 };

/* Strings are untrusted bytes, and 0 stands for unknown. */
struct hs_process_status {
    pid_t pid; /* as we see it, or else as it sees itself */
    char *name, *command;
    char *out;   /* that the process itself was given */
    char *fault; /* that its collector has, or NULL */
    bool alive, served;
    int64_t elapsed;
    uint64_t live_bytes, peak_bytes, mapped_bytes, rss, interval;
};

/* The struct hs_process_status of each ledger, by pid: those in `ledgers`, or else all that we may read. The array owns
 * the strings. */
GArray *hs_list_processes(const char *ledgers, GError **error);

#endif
