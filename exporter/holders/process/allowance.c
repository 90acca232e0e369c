#include "exporter/holders/process/allowance.h"

#include "exporter/base/text.h"
#include "exporter/holders/process/watchdog.h"
#include "exporter/proc/room.h"

enum { MOST_BETWEEN_LOOKS = 64 << 20 };
/* With less, the watchdog would come before the refusal that says how much is needed. */
enum { LEAST_ENFORCED = 8 << 20 };

struct hs_allowance hs_allowance_new(struct hs_scan_limits limits)
{
    return (struct hs_allowance){.limits = limits, .resident_before = hs_own_memory()};
}

static uint64_t taken(const struct hs_allowance *allowance)
{
    uint64_t now = hs_own_memory();
    return now - MIN(now, allowance->resident_before);
}

static uint64_t shared_room(void)
{
    struct hs_cgroup own = hs_cgroup_own("");
    uint64_t room = hs_room(&own);
    g_free(own.folder);
    return room;
}

uint64_t hs_allowance_room(const struct hs_allowance *allowance)
{
    uint64_t room = shared_room(), limit = allowance->limits.room, used = taken(allowance);
    return limit ? MIN(room, limit - MIN(limit, used)) : room;
}

bool hs_allowance_check_room(const struct hs_allowance *allowance, uint64_t bytes, GError **error)
{
    uint64_t limit = allowance->limits.room, needed = taken(allowance) + bytes;
    if (limit && needed > limit)
        return hs_fail(error, "this needs %s of memory, and may take only %s", hs_format_bytes((double)needed).text,
                       hs_format_bytes((double)limit).text);
    return hs_check_room("", bytes, error);
}

bool hs_allowance_begin_step(struct hs_allowance *allowance, uint64_t bytes, GError **error)
{
    allowance->promised = taken(allowance) + bytes;
    hs_allowance_enforce(allowance);
    return hs_allowance_check_room(allowance, bytes, error);
}

/* The process may share our cgroup and still be growing, so half of the room stays free. */
bool hs_allowance_can_spare(struct hs_allowance *allowance, uint64_t bytes)
{
    uint64_t used = taken(allowance), needed = MAX(allowance->promised, used) - used + bytes;
    if (needed > hs_allowance_room(allowance) || bytes > shared_room() / 2)
        return false;
    allowance->promised = used + needed;
    return true;
}

/* What we take between two of its looks must not fill the cgroup. */
void hs_allowance_enforce(const struct hs_allowance *allowance)
{
    uint64_t room = shared_room(), limit = allowance->limits.room;
    uint64_t ceiling = hs_own_memory() + room - MIN(room / 4, MOST_BETWEEN_LOOKS);
    hs_watchdog_set(limit ? MIN(ceiling, allowance->resident_before + CLAMP(limit, LEAST_ENFORCED, ceiling)) : ceiling);
}
