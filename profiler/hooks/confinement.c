/* A fork child that has put off its ledger makes it before it loses sight of the ledger folder, and before it becomes a
 * daemon, which may never allocate. */
#include <sched.h>
#include <sys/fsuid.h>
#include <unistd.h>

#include "profiler/os/objects.h"
#include "profiler/process/children.h"
#include "profiler/process/process.h"

#define SETTLES_FIRST(name, parameters, ...) \
    HS_EXPORT int name parameters \
    { \
        hs_process_settle(); \
        return HS_NEXT(name)(__VA_ARGS__); \
    }

SETTLES_FIRST(setuid, (uid_t user), user)
SETTLES_FIRST(seteuid, (uid_t user), user)
SETTLES_FIRST(setfsuid, (uid_t user), user)
SETTLES_FIRST(setreuid, (uid_t real, uid_t effective), real, effective)
SETTLES_FIRST(setresuid, (uid_t real, uid_t effective, uid_t saved), real, effective, saved)
SETTLES_FIRST(chroot, (const char *path), path)
SETTLES_FIRST(unshare, (int kinds), kinds)
SETTLES_FIRST(setns, (int descriptor, int kinds), descriptor, kinds)

/* The daemon may be the child of the next fork. */
HS_EXPORT pid_t setsid(void)
{
    hs_process_settle();
    hs_children_forget();
    return HS_NEXT(setsid)();
}

HS_EXPORT int daemon(int keeps_folder, int keeps_streams)
{
    hs_process_settle();
    hs_children_forget();
    return HS_NEXT(daemon)(keeps_folder, keeps_streams);
}
