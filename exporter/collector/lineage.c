#include "exporter/collector/lineage.h"

/* Long enough for a child's exec, and too short for ids to come round again. */
#define MEMORY (5 * (int64_t)HS_SECOND)

struct member {
    uint64_t key;
    unsigned images; /* an exec makes a new one, which may be found before the old one is seen to be dead */
    int64_t until;
    bool forked;
    struct {
        int64_t start;
        uint64_t family;
    } executed; /* the latest image that no fork made */
};

struct hs_lineage {
    GHashTable *members;
    int64_t next_pruning;
};

static uint64_t make_key(uint64_t pid_namespace, pid_t pid)
{
    return pid_namespace << 32 | (uint32_t)pid;
}

struct hs_lineage *hs_lineage_new(void)
{
    struct hs_lineage *lineage = g_new0(struct hs_lineage, 1);
    lineage->members = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free);
    return lineage;
}

void hs_lineage_free(struct hs_lineage *lineage)
{
    g_hash_table_unref(lineage->members);
    g_free(lineage);
}

static struct member *find(const struct hs_lineage *lineage, const struct hs_process *process, pid_t pid)
{
    return g_hash_table_lookup(lineage->members, &(uint64_t){make_key(process->pid_namespace, pid)});
}

static gboolean is_forgotten(gpointer key G_GNUC_UNUSED, gpointer value, gpointer now)
{
    const struct member *member = value;
    return member->images == 0 && member->until < *(const int64_t *)now;
}

static struct member *find_or_add(struct hs_lineage *lineage, uint64_t key)
{
    int64_t now = hs_now();
    if (now >= lineage->next_pruning) {
        g_hash_table_foreach_remove(lineage->members, is_forgotten, &now);
        lineage->next_pruning = now + MEMORY;
    }
    struct member *member = g_hash_table_lookup(lineage->members, &key);
    if (!member) {
        member = g_new0(struct member, 1);
        member->key = key;
        g_hash_table_insert(lineage->members, &member->key, member);
    }
    return member;
}

void hs_lineage_add_children(struct hs_lineage *lineage, const struct hs_ledger_header *parent)
{
    for (const int32_t *child = parent->children; child < parent->children + HS_RECENT_CHILDREN; child++) {
        if (*child <= 0)
            continue;
        struct member *member = find_or_add(lineage, make_key(parent->pid_namespace, *child));
        member->forked = true;
        member->until = hs_now() + MEMORY;
    }
}

void hs_lineage_add(struct hs_lineage *lineage, const struct hs_process *process)
{
    struct member *member = find_or_add(lineage, make_key(process->pid_namespace, process->own_pid));
    member->images++;
    member->forked |= process->forked;
    if (!process->forked && process->start_monotonic > member->executed.start) {
        member->executed.start = process->start_monotonic;
        member->executed.family = process->family;
    }
}

void hs_lineage_remove(struct hs_lineage *lineage, const struct hs_process *process)
{
    struct member *member = find(lineage, process, process->own_pid);
    member->images--;
    member->until = hs_now() + MEMORY;
}

bool hs_lineage_is_descendant(const struct hs_lineage *lineage, const struct hs_process *process)
{
    return find(lineage, process, process->own_pid)->forked || find(lineage, process, process->parent_pid);
}

bool hs_lineage_is_replaced(const struct hs_lineage *lineage, const struct hs_process *process)
{
    const struct member *member = find(lineage, process, process->own_pid);
    return member->executed.start > process->start_monotonic && member->executed.family == process->family;
}
