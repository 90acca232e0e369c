#include "exporter/collector/roster.h"

#include "exporter/base/lock.h"
#include "exporter/ledger/appetite.h"

struct hs_roster {
    char *out;
    GMutex lock;
    GPtrArray *processes; /* struct hs_access, oldest first */
};

static GPtrArray *new_process_array(void)
{
    return g_ptr_array_new_with_free_func((GDestroyNotify)hs_access_release);
}

struct hs_roster *hs_roster_new(const char *out)
{
    struct hs_roster *roster = g_new(struct hs_roster, 1);
    *roster = (struct hs_roster){.out = g_strdup(out), .processes = new_process_array()};
    g_mutex_init(&roster->lock);
    return roster;
}

void hs_roster_free(struct hs_roster *roster)
{
    g_ptr_array_unref(roster->processes);
    g_mutex_clear(&roster->lock);
    g_free(roster->out);
    g_free(roster);
}

void hs_roster_add(struct hs_roster *roster, struct hs_access *access)
{
    HS_LOCK_FOR_SCOPE(&roster->lock);
    /* Oldest first. Ledgers that are found together come in any order. */
    guint place = roster->processes->len;
    struct hs_access **all = (struct hs_access **)roster->processes->pdata;
    while (place > 0 && all[place - 1]->process->start_monotonic > access->process->start_monotonic)
        place--;
    g_ptr_array_insert(roster->processes, (int)place, hs_access_hold(access));
}

void hs_roster_remove(struct hs_roster *roster, struct hs_access *access)
{
    HS_LOCK_FOR_SCOPE(&roster->lock);
    g_ptr_array_remove(roster->processes, access);
}

/* Those of one id, or all for NULL. */
static GPtrArray *hold_processes(struct hs_roster *roster, const uint64_t *id)
{
    GPtrArray *held = new_process_array();
    HS_LOCK_FOR_SCOPE(&roster->lock);
    for (guint i = 0; i < roster->processes->len; i++) {
        struct hs_access *access = roster->processes->pdata[i];
        if (!id || access->process->id == *id)
            g_ptr_array_add(held, hs_access_hold(access));
    }
    return held;
}

static void list(void *context, GArray *listed)
{
    struct hs_roster *roster = context;
    g_autoptr(GPtrArray) processes = hold_processes(roster, NULL);
    for (guint i = 0; i < processes->len; i++) {
        struct hs_access *access = processes->pdata[i];
        HS_USE_LEDGER_FOR_SCOPE(access);
        const struct hs_process *process = access->process;
        struct hs_ledger_header header;
        if (!hs_ledger_read_header(process->descriptor, &header, NULL))
            continue;
        struct hs_live_process entry = {
            .id = process->id,
            .pid = process->own_pid,
            .name = g_strdup(process->name),
            .command_line = g_strdup(process->command_line),
            .folder = g_build_filename(roster->out, process->folder_name, NULL),
            .samples = header.serial,
            .interval = hs_ledger_interval(&header),
        };
        g_array_append_val(listed, entry);
    }
}

static struct hs_profile *snapshot(void *context, uint64_t id, bool mappings, GError **error)
{
    g_autoptr(GPtrArray) processes = hold_processes(context, &id);
    if (processes->len == 0)
        return NULL;
    struct hs_access *access = processes->pdata[0];
    HS_USE_LEDGER_FOR_SCOPE(access);
    struct hs_process *process = access->process;
    if (!hs_ledger_check_room(process->descriptor, error))
        return NULL;
    g_autoptr(hs_ledger_copy) copy = hs_ledger_read(process->descriptor, HS_NOW, NULL);
    if (!copy || (mappings && !hs_view_totals(copy, HS_VIEW_MAPPINGS).used))
        return NULL;
    return hs_process_profile(process, copy, HS_NOW, mappings ? HS_VIEW_MAPPINGS : HS_VIEW_HEAPS, HS_REASON_REQUEST,
                              NULL);
}

struct hs_network_source hs_roster_source(struct hs_roster *roster)
{
    return (struct hs_network_source){roster, list, snapshot, roster->out};
}
