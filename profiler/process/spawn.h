/* Starts a collector where none runs. The host sees no child, no SIGCHLD and no descriptor of it. */
#ifndef HS_PROCESS_SPAWN_H
#define HS_PROCESS_SPAWN_H

#include <stdbool.h>

/* For the constructor. Says on stderr why it cannot. True if a collector runs now. */
bool hs_spawn_collector(long folder);

/* For a host that has just forked, since each child leaves a ledger. This is true at most once a second, for one
 * thread, and more rarely after each new collector, so that one which keeps dying is not started over and over. */
bool hs_spawn_is_due(void);
/* Then replaces a collector that has gone, silently. */
void hs_spawn_again(long folder);

#endif
