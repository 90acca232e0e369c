#include "exporter/ledger/namer.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "exporter/base/lock.h"
#include "exporter/ledger/lookup.h"
#include "exporter/symbols/demangle.h"
#include "exporter/symbols/perf_map.h"

enum { MAIN_MODULE = 1 };

static GMutex symbols_lock;

struct hs_namer {
    struct hs_symbols *symbols;
    pid_t pid;
    GPtrArray *modules; /* by the ledger's index; NULL where none is published */
    struct hs_perf_map *perf_map;
};

struct hs_locations {
    struct hs_namer *namer;
    const struct hs_ledger_copy *copy;
    struct hs_profile *profile;
    GHashTable *by_frame; /* -> location + 1 */
    GHashTable *mappings; /* struct hs_module -> mapping + 1 */
};

struct hs_namer *hs_namer_new(struct hs_symbols *symbols, pid_t pid, pid_t own_pid, uid_t owner)
{
    struct hs_namer *namer = g_new(struct hs_namer, 1);
    *namer = (struct hs_namer){symbols, pid, g_ptr_array_new(), hs_perf_map_new(pid, own_pid, owner)};
    return namer;
}

void hs_namer_free(struct hs_namer *namer)
{
    if (!namer)
        return;
    g_mutex_lock(&symbols_lock);
    for (guint i = 0; i < namer->modules->len; i++)
        if (namer->modules->pdata[i])
            hs_module_close(namer->modules->pdata[i]);
    g_mutex_unlock(&symbols_lock);
    g_ptr_array_unref(namer->modules);
    hs_perf_map_free(namer->perf_map);
    g_free(namer);
}

static struct hs_module *open_module(struct hs_namer *namer, const struct hs_ledger_copy *copy, guint index)
{
    const struct hs_ledger_module *module = &g_array_index(copy->modules, struct hs_ledger_module, index);
    const char *path = hs_ledger_text(copy, module->path);
    if (module->start == 0 || module->end <= module->start || module->build_id_size > HS_MAX_BUILD_ID)
        return NULL;
    char build_id[2 * HS_MAX_BUILD_ID + 1] = "";
    for (size_t i = 0; i < module->build_id_size; i++)
        snprintf(build_id + 2 * i, 3, "%02x", module->build_id[i]);
    struct hs_module_description description = {.path = path,
                                                .build_id = build_id,
                                                .start = module->start,
                                                .limit = module->end,
                                                .bias = module->bias,
                                                .pid = namer->pid};
    hs_lookup_end_child();
    return hs_module_open(namer->symbols, &description);
}

void hs_namer_update(struct hs_namer *namer, const struct hs_ledger_copy *copy)
{
    HS_LOCK_FOR_SCOPE(&symbols_lock);
    if (namer->modules->len < copy->modules->len)
        g_ptr_array_set_size(namer->modules, (int)copy->modules->len);
    for (guint i = 1; i < copy->modules->len; i++)
        if (!namer->modules->pdata[i])
            namer->modules->pdata[i] = open_module(namer, copy, i);
    hs_perf_map_update(namer->perf_map);
}

void hs_namer_trim(struct hs_symbols *symbols)
{
    HS_LOCK_FOR_SCOPE(&symbols_lock);
    hs_lookup_tidy();
    hs_symbols_trim(symbols);
}

static uint32_t find_mapping(struct hs_locations *locations, struct hs_module *module)
{
    uint32_t known = GPOINTER_TO_UINT(g_hash_table_lookup(locations->mappings, module));
    if (!known) {
        known = hs_module_add_mapping(module, locations->profile) + 1;
        g_hash_table_insert(locations->mappings, module, GUINT_TO_POINTER(known));
    }
    return known - 1;
}

/* pprof takes the first mapping for the main program. */
static void add_main_mapping(struct hs_locations *locations)
{
    HS_LOCK_FOR_SCOPE(&symbols_lock);
    const GPtrArray *modules = locations->namer->modules;
    if (modules->len > MAIN_MODULE && modules->pdata[MAIN_MODULE])
        find_mapping(locations, modules->pdata[MAIN_MODULE]);
}

static guint hash_frame(gconstpointer frame)
{
    return (guint)(*(const uint64_t *)frame * UINT64_C(0x9e3779b97f4a7c15) >> 32);
}

/* Inside the call that the frame returns from. */
static uint64_t address_of(uint64_t frame)
{
    return MAX(HS_FRAME_ADDRESS(frame), 1) - 1;
}

static struct hs_module *module_of(const struct hs_namer *namer, uint64_t frame)
{
    return HS_FRAME_MODULE(frame) < namer->modules->len ? namer->modules->pdata[HS_FRAME_MODULE(frame)] : NULL;
}

/* For each module, an array of its distinct addresses in the copy, or NULL. */
static GArray **list_addresses(const struct hs_namer *namer, const struct hs_ledger_copy *copy)
{
    GArray **lists = g_new0(GArray *, namer->modules->len);
    g_autoptr(GHashTable) seen = g_hash_table_new(hash_frame, g_int64_equal);
    for (guint i = 0; i < copy->frames->len; i++) {
        uint64_t *frame = &g_array_index(copy->frames, uint64_t, i);
        if (!module_of(namer, *frame) || !g_hash_table_add(seen, frame))
            continue;
        GArray **list = &lists[HS_FRAME_MODULE(*frame)];
        if (!*list)
            *list = g_array_new(false, false, sizeof(uint64_t));
        g_array_append_vals(*list, &(uint64_t){address_of(*frame)}, 1);
    }
    return lists;
}

static void look_up_addresses(struct hs_locations *locations)
{
    HS_LOCK_FOR_SCOPE(&symbols_lock);
    const struct hs_ledger_copy *copy = locations->copy;
    const GPtrArray *modules = locations->namer->modules;
    g_autofree GArray **lists = list_addresses(locations->namer, copy);
    g_autoptr(GString) unread = g_string_new(NULL);
    g_autofree char *first_cause = NULL;
    bool is_running = locations->namer->pid && (kill(locations->namer->pid, 0) == 0 || errno == EPERM);
    for (guint i = 0; i < modules->len; i++) {
        g_autoptr(GArray) addresses = lists[i];
        const char *cause = addresses ? hs_lookup_addresses(modules->pdata[i], addresses, is_running) : NULL;
        if (!cause || i >= copy->modules->len)
            continue;
        const char *path = hs_ledger_text(copy, g_array_index(copy->modules, struct hs_ledger_module, i).path);
        g_autofree char *name = g_path_get_basename(path);
        g_string_append_printf(unread, "%s%s", first_cause ? ", " : "", name);
        first_cause = first_cause ?: g_strdup(cause);
    }
    if (first_cause)
        hs_profile_add_fact(locations->profile, "note",
                            "The debug data of %s was not read while recording: %s. Frames there were written with "
                            "names from the symbol table, or as offsets.",
                            unread->str, first_cause);
}

struct hs_locations *hs_locations_new(struct hs_namer *namer, const struct hs_ledger_copy *copy,
                                      struct hs_profile *profile)
{
    struct hs_locations *locations = g_new(struct hs_locations, 1);
    *locations = (struct hs_locations){namer, copy, profile, g_hash_table_new(hash_frame, g_int64_equal),
                                       g_hash_table_new(NULL, NULL)};
    hs_namer_update(namer, copy);
    add_main_mapping(locations);
    look_up_addresses(locations);
    return locations;
}

void hs_locations_free(struct hs_locations *locations)
{
    g_hash_table_unref(locations->by_frame);
    g_hash_table_unref(locations->mappings);
    g_free(locations);
}

static uint32_t add_script_location(struct hs_locations *locations, uint64_t frame)
{
    g_auto(GStrv) parts = g_strsplit(hs_ledger_text(locations->copy, HS_FRAME_TEXT(frame)), "\n", 2);
    g_autofree char *name = hs_spell_script_name(parts[0] && *parts[0] ? parts[0] : "[script]");
    return hs_profile_named_location(locations->profile, name, parts[0] ? parts[1] : NULL, HS_FRAME_LINE(frame));
}

static uint32_t add_native_location(struct hs_locations *locations, uint64_t frame)
{
    HS_LOCK_FOR_SCOPE(&symbols_lock);
    const struct hs_namer *namer = locations->namer;
    uint64_t address = address_of(frame);
    struct hs_module *module = module_of(namer, frame);
    if (!module)
        return hs_perf_map_add_location(namer->perf_map, locations->profile, address);
    return hs_module_add_known_location(module, locations->profile, find_mapping(locations, module), address);
}

uint32_t hs_locations_find(struct hs_locations *locations, const uint64_t *frame)
{
    uint32_t known = GPOINTER_TO_UINT(g_hash_table_lookup(locations->by_frame, frame));
    if (known)
        return known - 1;
    uint32_t location = HS_FRAME_MODULE(*frame) == HS_FRAME_SCRIPT ? add_script_location(locations, *frame)
                                                                   : add_native_location(locations, *frame);
    g_hash_table_insert(locations->by_frame, (gpointer)frame, GUINT_TO_POINTER(location + 1));
    return location;
}
