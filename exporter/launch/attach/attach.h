/* `heapsip attach` and `heapsip detach`, once their options are in the environment. docs/attach.md describes them. */
#ifndef HS_LAUNCH_ATTACH_ATTACH_H
#define HS_LAUNCH_ATTACH_ATTACH_H

#include <sys/types.h>

#include "exporter/base/error.h"
#include "profiler/ledger/settings.h"

struct hs_attach_options {
    pid_t pid;
    const char *out, *ledgers; /* absolute */
    struct hs_settings settings;
    int64_t duration; /* 0 for no limit */
    bool stay, children;
    bool wants_network;
    bool quiet;
};

bool hs_attach(const struct hs_attach_options *options, GError **error);
/* Takes its attached descendants too. */
bool hs_detach(pid_t pid, bool quiet, GError **error);

#endif
