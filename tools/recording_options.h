/* The options that `run`, `attach`, `collect`, `ps` and `dump` share. Each stands for a HEAPSIP_* variable, and wins
 * over it. */
#ifndef HS_TOOLS_RECORDING_OPTIONS_H
#define HS_TOOLS_RECORDING_OPTIONS_H

#include <sys/types.h>

#include "exporter/base/error.h"
#include "profiler/ledger/settings.h"

/* --ledgers */
extern const GOptionEntry hs_ledgers_options[];
/* --out, --every, --keep, --ledgers, --quiet */
extern const GOptionEntry hs_collecting_options[];
/* --sample-bytes, --budget, --small-objects, --collector */
extern const GOptionEntry hs_sampling_options[];

struct hs_recording_options {
    struct hs_settings settings;
    char *out;     /* absolute */
    char *ledgers; /* absolute; NULL if not given */
    bool quiet;
    bool every_given, keep_given; /* as an option or a variable */
};

/* Sets the variable of each option that was given, and reads them all. A bad value is wrong usage, unless `lenient`:
 * then it gets its default. */
bool hs_read_recording_options(struct hs_recording_options *options, bool lenient, GError **error);

/* For a command that has only --ledgers; sets that field alone. */
bool hs_read_ledgers_option(struct hs_recording_options *options, GError **error);

bool hs_read_pid(const char *argument, pid_t *pid, GError **error);

void hs_recording_options_clear(struct hs_recording_options *options);
typedef struct hs_recording_options hs_recording_options; /* for g_auto */
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(hs_recording_options, hs_recording_options_clear)

#endif
