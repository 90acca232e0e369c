#include "profiler/process/children.h"

#include <signal.h>
#include <sys/wait.h>

#include "profiler/os/system.h"

static int32_t *latest;
static uint32_t prompt_children;

int32_t *hs_children_make_place(struct hs_ledger_header *header)
{
    int32_t *place = &header->children[HS_ADD(header->forks, 1) % HS_RECENT_CHILDREN];
    HS_STORE(*place, 0);
    HS_STORE(latest, place);
    return place;
}

/* This leaves the child for the host to wait for. */
static bool has_ended(const int32_t *place)
{
    int32_t child = place ? HS_LOAD(*place) : 0;
    siginfo_t status = {0};
    return child > 0 &&
           (HS_SYSTEM_CALL(waitid, P_PID, child, &status, WEXITED | WNOHANG | WNOWAIT) != 0 || status.si_pid != 0);
}

bool hs_children_may_wait(const struct hs_ledger_header *header)
{
    const int32_t *oldest = &header->children[(HS_LOAD(header->forks) + 1) % HS_RECENT_CHILDREN];
    if (has_ended(HS_LOAD(latest)) || (HS_LOAD(prompt_children) >= HS_RECENT_CHILDREN && has_ended(oldest)))
        return true;
    HS_ADD(prompt_children, 1);
    return false;
}

void hs_children_forget(void)
{
    HS_STORE(latest, NULL);
    HS_STORE(prompt_children, 0);
}
