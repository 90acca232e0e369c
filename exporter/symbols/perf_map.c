#include "exporter/symbols/perf_map.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "exporter/proc/confined.h"
#include "exporter/proc/status.h"
#include "exporter/symbols/demangle.h"
#include "exporter/symbols/elf_file.h"
#include "exporter/symbols/jit_name.h"

enum { CHUNK_BYTES = 64 * 1024, MAX_NAME_BYTES = 1024, MAX_ENTRIES = 1000000, MAX_UPDATE_BYTES = 256 << 20 };
enum { ENTRY_OVERHEAD_BYTES = 128, ALWAYS_ALLOWED_BYTES = 1 << 20 };

struct entry {
    uint64_t start, end;
    char *name; /* a GRefString */
};

struct hs_perf_map {
    pid_t pid, own_pid;
    uid_t owner;
    int descriptor;
    struct stat status;
    off_t offset;
    bool in_long_line;
    char tail[128]; /* the bytes before `offset`; they change if the file is written anew */
    size_t tail_size;
    GTree *entries; /* by start; they never overlap */
    uint64_t held_bytes;
};

static int compare_starts(gconstpointer left, gconstpointer right, gpointer data G_GNUC_UNUSED)
{
    const struct entry *first = left, *second = right;
    return (first->start > second->start) - (first->start < second->start);
}

static void free_entry(gpointer data)
{
    g_ref_string_release(((struct entry *)data)->name);
    g_free(data);
}

struct hs_perf_map *hs_perf_map_new(pid_t pid, pid_t own_pid, uid_t owner)
{
    struct hs_perf_map *map = g_new(struct hs_perf_map, 1);
    *map = (struct hs_perf_map){.pid = pid, .own_pid = own_pid, .owner = owner, .descriptor = -1};
    map->entries = g_tree_new_full(compare_starts, NULL, free_entry, NULL);
    return map;
}

void hs_perf_map_free(struct hs_perf_map *map)
{
    if (!map)
        return;
    if (map->descriptor >= 0)
        close(map->descriptor);
    g_tree_unref(map->entries);
    g_free(map);
}

static struct entry *find_overlap(const struct hs_perf_map *map, uint64_t start, uint64_t end)
{
    GTreeNode *after = g_tree_lower_bound(map->entries, &(struct entry){.start = end});
    GTreeNode *node = after ? g_tree_node_previous(after) : g_tree_node_last(map->entries);
    struct entry *entry = node ? g_tree_node_key(node) : NULL;
    return entry && entry->end > start ? entry : NULL;
}

static size_t bytes_of(const struct entry *entry)
{
    return ENTRY_OVERHEAD_BYTES + g_ref_string_length(entry->name);
}

static void insert(struct hs_perf_map *map, uint64_t start, uint64_t end, char *name)
{
    struct entry entry = {start, end, g_ref_string_acquire(name)};
    g_tree_insert(map->entries, g_memdup2(&entry, sizeof entry), NULL);
    map->held_bytes += bytes_of(&entry);
}

static void add_code(struct hs_perf_map *map, uint64_t start, uint64_t end, char *name)
{
    bool full = g_tree_nnodes(map->entries) >= MAX_ENTRIES;
    for (struct entry *old; (old = find_overlap(map, start, end));) {
        if (old->end > end && !full)
            insert(map, end, old->end, old->name);
        if (old->start < start) {
            old->end = start;
        } else {
            map->held_bytes -= bytes_of(old);
            g_tree_remove(map->entries, old);
        }
    }
    if (g_tree_nnodes(map->entries) < MAX_ENTRIES)
        insert(map, start, end, name);
}

/* START SIZE name */
static void read_line(struct hs_perf_map *map, char *line)
{
    char *size_text, *name;
    uint64_t start = strtoull(line, &size_text, 16), size = strtoull(size_text, &name, 16);
    if (size_text == line || *size_text != ' ' || *name != ' ' || start + size <= start || !*g_strstrip(name))
        return;
    if (*name == '$' && strchr(name, ':')) /* Erlang marks its names */
        name++;
    g_autoptr(GRefString) kept = g_ref_string_new_len(name, (gssize)strnlen(name, MAX_NAME_BYTES));
    add_code(map, start, start + size, kept);
}

static void start_over(struct hs_perf_map *map)
{
    g_tree_remove_all(map->entries);
    map->held_bytes = 0;
    map->offset = 0;
    map->tail_size = 0;
    map->in_long_line = false;
}

/* A process may have changed its user since it made its ledger, and a collector may have taken the ledger over. */
static bool is_trusted(uid_t writer, const struct hs_perf_map *map, bool is_alive)
{
    return writer == 0 || writer == map->owner || (is_alive && writer == (uid_t)hs_task_status(map->pid, "Uid"));
}

static void hold_current_file(struct hs_perf_map *map)
{
    g_autofree char *root = g_strdup_printf("/proc/%d/root", map->pid);
    bool reachable = map->pid && access(root, X_OK) == 0;
    /* Our own /tmp may hold the map of another process that has this id here. */
    if (!reachable && (map->descriptor >= 0 || (map->pid && map->pid != map->own_pid)))
        return;
    g_autofree char *path = g_strdup_printf("%s/tmp/perf-%d.map", reachable ? root : "", map->own_pid);
    struct stat status;
    int descriptor = hs_open_regular_file(path, O_NOFOLLOW, &status);
    if (descriptor < 0)
        return;
    bool held = map->descriptor >= 0 && status.st_dev == map->status.st_dev && status.st_ino == map->status.st_ino;
    if (held || !is_trusted(status.st_uid, map, reachable)) {
        close(descriptor);
        return;
    }
    if (map->descriptor >= 0)
        close(map->descriptor);
    map->descriptor = descriptor;
    map->status = status;
    start_over(map);
}

/* Takes the whole lines of one chunk. False if there are none. */
static bool read_chunk(struct hs_perf_map *map, char *chunk)
{
    ssize_t got = pread(map->descriptor, chunk, CHUNK_BYTES, map->offset);
    char *last = got > 0 ? memrchr(chunk, '\n', got) : NULL;
    if (!last && got < CHUNK_BYTES)
        return false;
    size_t size = last ? (size_t)(last + 1 - chunk) : CHUNK_BYTES;
    map->tail_size = MIN(size, sizeof map->tail);
    memcpy(map->tail, chunk + size - map->tail_size, map->tail_size);
    map->offset += (off_t)size;
    for (char *line = chunk, *end; (end = memchr(line, '\n', chunk + size - line)); line = end + 1) {
        *end = '\0';
        if (!map->in_long_line)
            read_line(map, line);
        map->in_long_line = false;
    }
    map->in_long_line = !last;
    return true;
}

/* The collector may share its memory limit with the process. A later update goes on once there is room. */
static bool may_grow(const struct hs_perf_map *map)
{
    return map->held_bytes <= ALWAYS_ALLOWED_BYTES || map->held_bytes <= hs_confined_grant();
}

void hs_perf_map_update(struct hs_perf_map *map)
{
    hold_current_file(map);
    if (map->descriptor < 0)
        return;
    g_autofree char *chunk = g_malloc(CHUNK_BYTES);
    ssize_t size = (ssize_t)map->tail_size;
    if (pread(map->descriptor, chunk, size, map->offset - size) != size || memcmp(chunk, map->tail, size) != 0)
        start_over(map);
    for (off_t first = map->offset; map->offset - first < MAX_UPDATE_BYTES && may_grow(map) && read_chunk(map, chunk);)
        continue;
}

uint32_t hs_perf_map_add_location(struct hs_perf_map *map, struct hs_profile *profile, uint64_t address)
{
    const struct entry *entry = find_overlap(map, address, address + 1);
    g_autofree char *name = entry ? hs_spell_script_name(entry->name) : NULL;
    struct hs_line line = name ? hs_jit_line(profile, name) : (struct hs_line){0};
    return hs_profile_add_location(profile, (struct hs_location){address, HS_NONE, entry != NULL, &line});
}
