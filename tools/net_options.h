/* The options for listening and pushing. Each stands for a HEAPSIP_* variable, and the exporter reads only those. */
#ifndef HS_TOOLS_NET_OPTIONS_H
#define HS_TOOLS_NET_OPTIONS_H

#include "exporter/base/error.h"

/* For `run` and `collect`: all of them. */
extern const GOptionEntry hs_net_options[];
/* For `push`: those that are not about listening. */
extern const GOptionEntry hs_push_options[];

/* Sets the variable of each option that was given, with file names made absolute. Call it before hs_network_open,
 * which checks the values, and before any thread or child starts. */
void hs_net_options_export(void);

/* Exports them for a collector that we are about to start, and checks them while nothing has begun yet. `wanted` says
 * whether it will listen or push. */
bool hs_net_options_hand_over(bool no_collector, bool *wanted, GError **error);

/* Unsets the variables that hs_net_options_export filled with credentials from a URL. Call it before COMMAND is
 * executed, so that they reach the collector alone. */
void hs_net_options_withhold_credentials(void);

#endif
