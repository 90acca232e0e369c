/* How a process image ended, as far as anyone saw, and the facts of a `final` profile that say so. */
#ifndef HS_PROFILE_END_H
#define HS_PROFILE_END_H

#include "exporter/profile/profile.h"

enum hs_end_kind {
    HS_END_UNKNOWN,
    HS_END_EXIT,
    HS_END_SIGNAL,
    HS_END_OOM, /* its cgroup counted an out-of-memory kill as it died; without `signal`, the victim may be another */
    HS_END_EXEC,
    HS_END_DETACH, /* only its recording ended */
    HS_END_KIND_COUNT,
};

struct hs_end {
    enum hs_end_kind kind;
    int status;           /* of an exit */
    int signal;           /* 0 if none was seen */
    char program[16];     /* that it executed; "" if unknown */
    int64_t memory_limit; /* of a kill for lack of memory; 0 if unknown */
};

/* As in the `end` fact. */
const char *hs_end_kind_name(enum hs_end_kind kind);
/* `status` is as from waitpid. */
struct hs_end hs_end_of_status(int status);

/* All but the memory limit, which every profile has. */
void hs_end_add_facts(struct hs_profile *profile, const struct hs_end *end);
struct hs_end hs_end_of_profile(const struct hs_profile *final);

/* What follows the process's name in a sentence: "was killed by SIGSEGV (signal 11)". Free with g_free. */
char *hs_describe_end(const struct hs_end *end);
/* For a label: "exit 3", "SIGSEGV", "out of memory". Free with g_free. */
char *hs_end_label(const struct hs_end *end);

#endif
