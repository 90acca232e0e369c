#include "exporter/proc/sandbox.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* Compilers ask in either way. */
static bool can_write_code(void)
{
    const int all = PROT_READ | PROT_WRITE | PROT_EXEC, flags = MAP_PRIVATE | MAP_ANONYMOUS;
    void *data = mmap(NULL, 1, PROT_READ | PROT_WRITE, flags, -1, 0);
    return mprotect(data, 1, all) == 0 && mmap(NULL, 1, all, flags, -1, 0) != MAP_FAILED;
}

bool hs_sandbox_forbids_writable_code(void)
{
    pid_t probe = fork();
    if (probe == 0) {
        prctl(PR_SET_DUMPABLE, 0); /* a kill leaves no core file */
        _exit(!can_write_code());
    }
    int status;
    return probe < 0 || TEMP_FAILURE_RETRY(waitpid(probe, &status, 0)) != probe || status != 0;
}
