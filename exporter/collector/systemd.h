/* What systemd and the kernel say of a service. Unlike a ledger's words, this can be trusted.
 * A `unit` is a service's name without ".service". */
#ifndef HS_COLLECTOR_SYSTEMD_H
#define HS_COLLECTOR_SYSTEMD_H

#include <sys/types.h>

#include "exporter/base/error.h"

/* Such a name is also safe as a file's name, and is no pattern to systemctl. */
bool hs_is_unit_name(const char *unit);

/* Whether `cgroups`, the text of /proc/PID/cgroup, puts a process in the unit. */
bool hs_cgroups_show_unit(const char *cgroups, const char *unit);
/* Whether that process is in the unit, and belongs to `user`. */
bool hs_unit_has_process(const char *unit, uid_t user, pid_t pid);
/* Whether any process is, or the unit's User= is `user`. It reads all of /proc, and may wait for systemctl. */
bool hs_unit_runs_as(const char *unit, uid_t user);

/* Copies the HEAPSIP_* variables of the unit's Environment= lines into our own environment. */
bool hs_unit_import_variables(const char *unit, GError **error);

/* Ends the start of our own service. */
void hs_systemd_notify_ready(void);

#endif
