/* What the process was started with, copied once: the host may overwrite its arguments and its environment. */
#ifndef HS_PROCESS_CONFIGURATION_H
#define HS_PROCESS_CONFIGURATION_H

#include <limits.h>

#include "profiler/ledger/settings.h"

struct hs_configuration {
    struct hs_settings settings;
    uint64_t out_key;
    uint64_t family;
    uint64_t seed;
    bool has_seed;
    bool under_run;       /* `heapsip run` watches this process tree, and reports its faults */
    bool ledgers_named;   /* by the user */
    bool root_collects;   /* so a descendant that changes its user may be a guest */
    char *working_folder; /* these four are absolute */
    char *out;
    char *ledgers;
    char *executable;
};

extern __attribute__((visibility("hidden"))) struct hs_configuration hs_configuration;

/* Complains of bad values. False if there is nowhere to write. */
bool hs_configuration_read(void);
/* Fills in the names of the ledger's header. */
void hs_configuration_describe(void);

/* Unless it is NULL, this stands in for the environment; see ledger/attach.h. */
extern __attribute__((visibility("hidden"))) const char *hs_given_variables;

/* These work before libc has been initialised. */
char **hs_environment(void);
const char *hs_variable(const char *name);

#endif
