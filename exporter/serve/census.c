#include "exporter/serve/census.h"

#include "exporter/base/thread.h"
#include "exporter/formats/pprof.h"
#include "exporter/formats/reshape.h"
#include "exporter/ledger/appetite.h"
#include "exporter/profile/merge.h"

enum {
    MOST_UNREAD_FINAL_BYTES = 16 << 20,
    FINAL_WAIT_SECONDS = 60,
    /* Past these, evicted stacks or ended processes are forgotten; a scraper sees that as it sees a restart. */
    MOST_EVICTED_ROWS = 50000,
    MOST_ENDED_ROWS = 50000,
    MOST_ENDED_MAPPINGS = 10000,
};

/* A process that has been served. It stays for a while after its end, in case its final profile is still to come. */
struct member {
    uint64_t id;
    struct hs_profile *profile;  /* as served; NULL once it is in `ended` */
    struct hs_profile *snapshot; /* what that was made from, without inuse values */
    gint64 forget_at;
};

/* Of heaps, or of mappings. */
struct view {
    GHashTable *members; /* id -> struct member */
    struct hs_profile *ended;
    /* Guarded by the census's mutex. */
    GPtrArray *finals; /* of GBytes; NULL until a profile is served */
    size_t final_bytes;
};

struct hs_census {
    struct hs_network_source source;
    struct view views[2];
    GMutex mutex;
    GError *fault;
};

static void free_member(gpointer data)
{
    hs_profile_free(((struct member *)data)->profile);
    hs_profile_free(((struct member *)data)->snapshot);
    g_free(data);
}

struct hs_census *hs_census_new(const struct hs_network_source *source)
{
    struct hs_census *census = g_new0(struct hs_census, 1);
    census->source = *source;
    g_mutex_init(&census->mutex);
    for (size_t i = 0; i < G_N_ELEMENTS(census->views); i++) {
        census->views[i].members = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, free_member);
        census->views[i].ended = hs_profile_new_heap(0);
    }
    return census;
}

void hs_census_free(struct hs_census *census)
{
    for (size_t i = 0; i < G_N_ELEMENTS(census->views); i++) {
        g_hash_table_unref(census->views[i].members);
        hs_profile_free(census->views[i].ended);
        g_clear_pointer(&census->views[i].finals, g_ptr_array_unref);
    }
    g_mutex_clear(&census->mutex);
    g_clear_error(&census->fault);
    g_free(census);
}

static void clear_process(gpointer data)
{
    struct hs_live_process *process = data;
    g_free(process->name);
    g_free(process->command_line);
    g_free(process->folder);
}

const char *hs_census_out(const struct hs_census *census)
{
    return census->source.out;
}

GArray *hs_census_list(struct hs_census *census)
{
    GArray *processes = g_array_new(false, true, sizeof(struct hs_live_process));
    g_array_set_clear_func(processes, clear_process);
    census->source.list(census->source.context, processes);
    return processes;
}

struct hs_profile *hs_census_snapshot(struct hs_census *census, uint64_t id, bool mappings)
{
    return census->fault ? NULL : census->source.snapshot(census->source.context, id, mappings, &census->fault);
}

GError *hs_census_take_fault(struct hs_census *census)
{
    return g_steal_pointer(&census->fault);
}

void hs_census_note_final(struct hs_census *census, GBytes *file, bool mappings)
{
    HS_LOCK_FOR_SCOPE(&census->mutex);
    struct view *view = &census->views[mappings];
    if (view->finals && view->final_bytes < MOST_UNREAD_FINAL_BYTES) {
        g_ptr_array_add(view->finals, g_bytes_ref(file));
        view->final_bytes += g_bytes_get_size(file);
    }
}

static GPtrArray *take_finals(struct hs_census *census, struct view *view)
{
    HS_LOCK_FOR_SCOPE(&census->mutex);
    GPtrArray *finals = view->finals;
    view->finals = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    view->final_bytes = 0;
    return finals;
}

static void copy_facts(struct hs_profile *target, const struct hs_profile *source)
{
    for (uint32_t i = 0; i < source->fact_count; i++)
        hs_profile_add_fact(target, source->facts[i].key, "%s", source->facts[i].value);
}

/* What was served before, plus what has happened since. */
static struct hs_profile *carry_on(struct member *before, const struct hs_profile *snapshot)
{
    if (!before || !before->profile || before->profile->sample_count > snapshot->sample_count + MOST_EVICTED_ROWS)
        return hs_profile_merge_rows(snapshot);
    hs_forget_live_values(before->profile);
    g_autoptr(hs_profile) change = hs_allocations_since(snapshot, before->snapshot);
    const struct hs_term terms[] = {{change, "the change", false}, {before->profile, "before", false}};
    struct hs_profile *profile = hs_profile_sum(terms, G_N_ELEMENTS(terms), NULL);
    copy_facts(profile, snapshot);
    return profile;
}

static struct member *observe(struct view *view, uint64_t id, const struct hs_profile *whole)
{
    struct member *member = g_new(struct member, 1);
    member->id = id;
    member->snapshot = hs_profile_merge_rows(whole);
    member->profile = carry_on(g_hash_table_lookup(view->members, &id), member->snapshot);
    member->forget_at = hs_seconds_from_now(FINAL_WAIT_SECONDS);
    hs_forget_live_values(member->snapshot);
    g_hash_table_replace(view->members, &member->id, member);
    return member;
}

/* NULL if the process has gone, or has no mappings. */
static const struct member *refresh_member(struct hs_census *census, uint64_t id, bool mappings)
{
    struct view *view = &census->views[mappings];
    const struct member *known = g_hash_table_lookup(view->members, &id);
    g_autoptr(hs_profile) whole = !known || known->profile ? hs_census_snapshot(census, id, mappings) : NULL;
    return whole ? observe(view, id, whole) : NULL;
}

/* Returns the id of the only live process, or 0. */
static uint64_t refresh_members(struct hs_census *census, bool mappings)
{
    struct view *view = &census->views[mappings];
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, view->members);
    for (struct member *member; g_hash_table_iter_next(&iterator, NULL, (gpointer *)&member);)
        if (member->profile)
            hs_forget_live_values(member->profile);

    g_autoptr(GArray) processes = hs_census_list(census);
    for (guint i = 0; i < processes->len; i++)
        refresh_member(census, g_array_index(processes, struct hs_live_process, i).id, mappings);
    return processes->len == 1 ? g_array_index(processes, struct hs_live_process, 0).id : 0;
}

static struct hs_profile *sum_of(const GPtrArray *profiles)
{
    struct hs_term *terms = g_new(struct hs_term, profiles->len);
    for (guint i = 0; i < profiles->len; i++)
        terms[i] = (struct hs_term){profiles->pdata[i], "a process", false};
    struct hs_profile *sum = hs_profile_sum(terms, profiles->len, NULL);
    g_free(terms);
    return sum;
}

/* Appends the profiles of processes whose final one has come, or never will. */
static void retire_members(struct hs_census *census, struct view *view, GPtrArray *retired)
{
    g_autoptr(GPtrArray) finals = take_finals(census, view);
    for (guint i = 0; finals && i < finals->len; i++) {
        GBytes *file = finals->pdata[i];
        if (!hs_file_check_room(file, NULL))
            continue; /* as if it had never come */
        g_autoptr(hs_profile) whole = hs_pprof_read(g_bytes_get_data(file, NULL), g_bytes_get_size(file), "", NULL);
        if (whole && hs_has_heap_types(whole) && hs_profile_fact(whole, "process")) {
            struct member *member = observe(view, g_ascii_strtoull(hs_profile_fact(whole, "process"), NULL, 16), whole);
            g_clear_pointer(&member->snapshot, hs_profile_free);
            g_ptr_array_add(retired, g_steal_pointer(&member->profile));
        }
    }
    g_autoptr(GArray) processes = hs_census_list(census);
    for (guint i = 0; i < processes->len; i++) {
        struct member *live =
            g_hash_table_lookup(view->members, &g_array_index(processes, struct hs_live_process, i).id);
        if (live)
            live->forget_at = hs_seconds_from_now(FINAL_WAIT_SECONDS);
    }
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, view->members);
    for (struct member *member; g_hash_table_iter_next(&iterator, NULL, (gpointer *)&member);) {
        if (g_get_monotonic_time() < member->forget_at)
            continue;
        if (member->profile)
            g_ptr_array_add(retired, g_steal_pointer(&member->profile));
        g_hash_table_iter_remove(&iterator);
    }
}

static void update_ended(struct hs_census *census, struct view *view)
{
    g_autoptr(GPtrArray) retired = g_ptr_array_new_with_free_func((GDestroyNotify)hs_profile_free);
    retire_members(census, view, retired);
    if (!retired->len)
        return;
    if (view->ended->sample_count > MOST_ENDED_ROWS || view->ended->mapping_count > MOST_ENDED_MAPPINGS) {
        hs_profile_free(view->ended);
        view->ended = hs_profile_new_heap(0);
    }
    for (guint i = 0; i < retired->len; i++)
        hs_forget_live_values(retired->pdata[i]);
    g_ptr_array_insert(retired, 0, view->ended);
    view->ended = sum_of(retired);
}

struct hs_profile *hs_census_profile(struct hs_census *census, uint64_t id, bool mappings)
{
    const struct member *member = refresh_member(census, id, mappings);
    struct hs_profile *profile = member ? hs_profile_merge_rows(member->profile) : NULL;
    update_ended(census, &census->views[mappings]);
    return profile;
}

struct hs_profile *hs_census_sum(struct hs_census *census, bool mappings)
{
    struct view *view = &census->views[mappings];
    /* In this order, a process that ends meanwhile counts once. */
    uint64_t only_id = refresh_members(census, mappings);
    update_ended(census, view);

    const struct member *only = g_hash_table_lookup(view->members, &only_id);
    g_autoptr(GPtrArray) parts = g_ptr_array_new();
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, view->members);
    for (struct member *member; g_hash_table_iter_next(&iterator, NULL, (gpointer *)&member);)
        if (member->profile) /* pprof takes the first mapping for the program */
            g_ptr_array_insert(parts, member == only ? 0 : -1, member->profile);
    g_ptr_array_add(parts, view->ended);
    struct hs_profile *sum = sum_of(parts);
    if (only && only->profile)
        copy_facts(sum, only->profile);
    sum->time = g_get_real_time() * 1000;
    sum->duration = 0;
    return sum;
}
