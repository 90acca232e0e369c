#include "profiler/process/visit.h"

static int visits;
static __thread int own_visits;

void hs_visits_change(int change)
{
    own_visits += change;
    HS_ADD(visits, change);
}

bool hs_visits_last(void)
{
    return HS_LOAD(visits) != 0;
}

void hs_visits_after_fork(void)
{
    if (hs_is_late)
        visits = own_visits;
}
