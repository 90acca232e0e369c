/* A process that is about to be given the library: what it has loaded, and whether anything speaks against it.
 * Opening one only reads /proc. */
#ifndef HS_LAUNCH_ATTACH_TARGET_H
#define HS_LAUNCH_ATTACH_TARGET_H

#include "exporter/holders/process/images.h"

struct hs_target {
    pid_t pid, task;
    int memory; /* stays with this program: after an exec, nothing can be read or written */
    GArray *regions;
    struct hs_images *images;
    struct hs_loaded *loader, *profiler; /* the latter may be NULL */
    uint64_t call_and_return, signal_return;
    int client;     /* a pipe to whoever wants it attached to; -1 if the work must be done anyway */
    uint64_t entry; /* of our library, once that is known */
};

/* Waits for any other command that has the process open. Fails, with advice, if it cannot be attached to. */
struct hs_target *hs_target_open(pid_t pid, GError **error);
void hs_target_free(struct hs_target *target);
typedef struct hs_target hs_target; /* for g_autoptr */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(hs_target, hs_target_free)

bool hs_target_read(const struct hs_target *target, uint64_t address, void *bytes, size_t size);
/* Also into code, whatever its protection. */
bool hs_target_write(const struct hs_target *target, uint64_t address, const void *bytes, size_t size);
/* False once it has ended or executed another program. */
bool hs_target_is_there(const struct hs_target *target);
/* Whether `client` has hung up. */
bool hs_target_is_abandoned(const struct hs_target *target);

/* Of the C library; 0 if it has none of that name. */
uint64_t hs_target_function(const struct hs_target *target, const char *name);

#endif
