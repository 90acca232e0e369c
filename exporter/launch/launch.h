/* `heapsip run`, once its options are in the environment. */
#ifndef HS_LAUNCH_LAUNCH_H
#define HS_LAUNCH_LAUNCH_H

#include "exporter/base/error.h"

struct hs_launch_options {
    char **command;
    const char *out, *ledgers; /* absolute */
    bool no_collector;
    bool wants_network;
    bool become;
    bool quiet;
    /* Called once the collector's environment is taken, to remove what COMMAND must not see. */
    void (*withhold)(void);
};

/* Gives the exit status. `error` is set only if COMMAND was not started. Whatever goes wrong with the ledger folder or
 * the collector is said, and COMMAND runs all the same. */
int hs_launch(const struct hs_launch_options *options, GError **error);

#endif
