#include "exporter/holders/process/allowance.h"

#include <unistd.h>

#include "exporter/base/text.h"
#include "exporter/proc/room.h"
#include "exporter/proc/status.h"

static uint64_t resident(void)
{
    struct hs_memory_usage usage = {0};
    hs_read_rss(getpid(), &usage);
    return usage.rss_anonymous;
}

struct hs_allowance hs_allowance_new(struct hs_scan_limits limits)
{
    return (struct hs_allowance){.limits = limits, .resident_before = resident()};
}

static uint64_t taken(const struct hs_allowance *allowance)
{
    uint64_t now = resident();
    return now - MIN(now, allowance->resident_before);
}

uint64_t hs_allowance_room(const struct hs_allowance *allowance)
{
    struct hs_cgroup own = hs_cgroup_own("");
    uint64_t room = hs_room(&own), limit = allowance->limits.room, used = taken(allowance);
    g_free(own.folder);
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
