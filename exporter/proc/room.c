#include "exporter/proc/room.h"

#include <string.h>

#include "exporter/base/text.h"

struct hierarchy {
    const char *mount, *limit, *usage, *reclaimable;
};

static const struct hierarchy version_1 = {"/sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes",
                                           "total_inactive_file "};
static const struct hierarchy version_2 = {"/sys/fs/cgroup", "memory.max", "memory.current", "inactive_file "};

static char **read_lines(const char *folder, const char *name)
{
    g_autofree char *path = g_strconcat(folder, "/", name, NULL), *text = NULL;
    return g_strsplit(g_file_get_contents(path, &text, NULL, NULL) ? text : "", "\n", -1);
}

/* The number after `key` at the start of a line. */
static uint64_t read_number(const char *folder, const char *name, const char *key, uint64_t absent)
{
    g_auto(GStrv) lines = read_lines(folder, name);
    for (char **line = lines; *line; line++) {
        if (!g_str_has_prefix(*line, key))
            continue;
        char *start = *line + strlen(key), *end;
        uint64_t number = g_ascii_strtoull(start, &end, 10);
        return end == start ? absent : number;
    }
    return absent;
}

/* In a container the mount may start at our own group, so folders that are missing are passed over. */
static uint64_t room_in_group(const char *root, const struct hierarchy *hierarchy, const char *group)
{
    g_autofree char *folder = g_strconcat(root, hierarchy->mount, group, NULL);
    char *below_mount = folder + strlen(folder) - strlen(group);
    for (uint64_t room = UINT64_MAX;;) {
        uint64_t limit = read_number(folder, hierarchy->limit, "", UINT64_MAX);
        uint64_t used = read_number(folder, hierarchy->usage, "", 0);
        uint64_t reclaimable = read_number(folder, "memory.stat", hierarchy->reclaimable, 0);
        used -= MIN(used, reclaimable);
        room = MIN(room, limit - MIN(limit, used));
        char *slash = strrchr(below_mount, '/');
        if (!slash)
            return room;
        *slash = 0;
    }
}

static uint64_t room_in_groups(const char *root)
{
    g_auto(GStrv) lines = read_lines(root, "proc/self/cgroup");
    uint64_t least = UINT64_MAX;
    for (char **line = lines; *line; line++) {
        g_auto(GStrv) fields = g_strsplit(*line, ":", 3);
        if (g_strv_length(fields) < 3 || (*fields[1] && !strstr(fields[1], "memory")))
            continue;
        uint64_t room = room_in_group(root, *fields[1] ? &version_1 : &version_2, fields[2]);
        least = MIN(least, room);
    }
    return least;
}

bool hs_check_room(const char *root, uint64_t bytes, GError **error)
{
    uint64_t available = read_number(root, "proc/meminfo", "MemAvailable:", UINT64_MAX / 1024) * 1024;
    if (bytes > available)
        return hs_fail(error, "this needs %s of memory, and only %s is free; free some, or ask before it grows so far",
                       hs_format_bytes((double)bytes).text, hs_format_bytes((double)available).text);
    uint64_t allowed = room_in_groups(root);
    if (bytes > allowed)
        return hs_fail(error,
                       "this needs %s of memory, and the cgroup's limit leaves only %s; raise the limit, or run this "
                       "from outside the container",
                       hs_format_bytes((double)bytes).text, hs_format_bytes((double)allowed).text);
    return true;
}
