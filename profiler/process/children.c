#include "profiler/process/children.h"

#include <signal.h>
#include <sys/wait.h>

#include "profiler/os/system.h"

enum { MOST_PROMPT_CHILDREN = 64 };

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
static bool has_ended(int32_t child)
{
    siginfo_t status = {0};
    return HS_SYSTEM_CALL(waitid, P_PID, child, &status, WEXITED | WNOHANG | WNOWAIT) != 0 || status.si_pid != 0;
}

bool hs_children_may_wait(void)
{
    if (HS_LOAD(prompt_children) >= MOST_PROMPT_CHILDREN)
        return true;
    const int32_t *place = HS_LOAD(latest);
    int32_t child = place ? HS_LOAD(*place) : 0;
    if (child > 0 && has_ended(child))
        return true;
    HS_ADD(prompt_children, 1);
    return false;
}

void hs_children_forget(void)
{
    HS_STORE(latest, NULL);
    HS_STORE(prompt_children, 0);
}
