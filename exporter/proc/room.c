#include "exporter/proc/room.h"

#include "exporter/base/kernel_file.h"
#include "exporter/base/text.h"

static uint64_t available_memory(const char *root)
{
    g_autofree char *text = hs_kernel_text("%s/proc/meminfo", root);
    return hs_kernel_number(text, "MemAvailable:", INT64_MAX / 1024) * 1024;
}

uint64_t hs_room(const struct hs_cgroup *own)
{
    uint64_t available = available_memory(""), allowed = hs_cgroup_room(own);
    return MIN(available, allowed);
}

bool hs_check_room(const char *root, uint64_t bytes, GError **error)
{
    uint64_t available = available_memory(root);
    if (bytes > available)
        return hs_fail(error, "this needs %s of memory, and only %s is free; free some, or ask before it grows so far",
                       hs_format_bytes((double)bytes).text, hs_format_bytes((double)available).text);
    struct hs_cgroup own = hs_cgroup_own(root);
    uint64_t allowed = hs_cgroup_room(&own);
    g_free(own.folder);
    if (bytes > allowed)
        return hs_fail(error,
                       "this needs %s of memory, and the cgroup's limit leaves only %s; raise the limit, or run this "
                       "from outside the container",
                       hs_format_bytes((double)bytes).text, hs_format_bytes((double)allowed).text);
    return true;
}
