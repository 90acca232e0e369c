/* What `run` says on stderr at the end: how COMMAND ended, who held the memory, and the leak verdict. */
#ifndef HS_LAUNCH_SUMMARY_H
#define HS_LAUNCH_SUMMARY_H

#include "exporter/launch/link.h"

struct hs_ending {
    const char *program;
    pid_t pid;
    int status; /* as from waitpid */
    int64_t duration;
    bool oom_kill; /* in our own cgroup, while it ran */
};

void hs_print_summary(const struct hs_ending *ending, const struct hs_link *link);

#endif
