/* Gives each binary of a crash dump to its holder, once, and compares the sum with what the VM claims. */
#include <inttypes.h>
#include <string.h>

#include "exporter/base/text.h"
#include "exporter/holders/erlang/dump.h"

enum { PINNED_RATIO = 4 };

struct account {
    struct hs_holders *result;
    struct hs_holder *shared, *unreachable;
    GHashTable *sharing; /* from the holders, as bytes, to an index in the result */
    double scale;        /* of estimates */
    uint64_t unsized, unsized_bytes;
};

static uint64_t guessed_part(const struct hs_binary *binary)
{
    return binary->sized || binary->estimate == UINT64_MAX ? 0
                                                           : binary->estimate - MIN(binary->estimate, binary->extent);
}

static uint64_t known_part(const struct hs_binary *binary)
{
    return binary->sized ? binary->size : binary->extent;
}

/* Virtual heaps count garbage too, which may be others' binaries. So estimates may not pass what the VM claims. */
static double estimate_scale(const GPtrArray *binaries, uint64_t claimed)
{
    uint64_t known = 0, guessed = 0;
    for (guint i = 0; i < binaries->len; i++) {
        known += known_part(binaries->pdata[i]);
        guessed += guessed_part(binaries->pdata[i]);
    }
    uint64_t room = claimed - MIN(claimed, known);
    return claimed && guessed > room ? (double)room / (double)guessed : 1;
}

static void add_sharing(struct account *account, const struct hs_binary *binary, uint64_t size)
{
    struct hs_sharing sharing;
    memset(&sharing, 0, sizeof sharing); /* the padding is part of the key */
    sharing.root_count = (uint32_t)MIN(binary->holder_count, HS_MAX_SHARERS);
    sharing.more = binary->holder_count > HS_MAX_SHARERS;
    for (uint32_t i = 0; i < sharing.root_count; i++)
        sharing.roots[i] = binary->holders[i]->root;
    GArray *all = account->result->sharing;
    g_autoptr(GBytes) key = g_bytes_new(&sharing, sizeof sharing);
    void *index;
    if (!g_hash_table_lookup_extended(account->sharing, key, NULL, &index)) {
        index = GUINT_TO_POINTER(all->len);
        g_hash_table_insert(account->sharing, g_bytes_ref(key), index);
        g_array_append_val(all, sharing);
    }
    g_array_index(all, struct hs_sharing, GPOINTER_TO_UINT(index)).bytes += size;
}

static void add_binary(struct account *account, const struct hs_binary *binary)
{
    uint64_t size = known_part(binary) + (uint64_t)((double)guessed_part(binary) * account->scale);
    if (size == 0)
        return;
    struct hs_holder *holder = binary->holder_count > 1 ? account->shared : binary->holders[0] ?: account->unreachable;
    if (binary->holder_count > 1)
        add_sharing(account, binary, size);
    struct hs_erlang_holding *holding = &holder->erlang;
    holder->retained += size;
    holder->blocks++;
    holding->binaries++;
    holding->unsized += !binary->sized;
    if (holder->kind == HS_HOLDER_PROCESS) {
        holding->through[binary->place].bytes += size;
        holding->through[binary->place].count++;
    }
    if (binary->holder_count && binary->used <= size / PINNED_RATIO) {
        holding->pinned_binaries++;
        holding->pinned_bytes += size;
        holding->used_bytes += binary->used;
    }
    account->unsized += !binary->sized;
    account->unsized_bytes += binary->sized ? 0 : size;
    account->result->binary_memory.explained += size;
}

/* A virtual heap counts the whole binary for each handle, also where the dump shows only a slice. */
static void explain_slices(const struct hs_handles *handles)
{
    uint64_t *unlisted = &handles->holder->erlang.unlisted_bytes, whole;
    if (!g_uint64_checked_mul(&whole, handles->count, known_part(handles->binary)))
        whole = UINT64_MAX;
    *unlisted -= MIN(*unlisted, whole - MIN(whole, handles->listed_bytes));
}

static void add_atoms(const struct hs_crash_dump *dump)
{
    struct hs_holder *table = hs_holders_add(dump->result, HS_HOLDER_ATOMS, "(atom table)");
    table->erlang.own_bytes = dump->atom_bytes;
    table->blocks = dump->atom_bytes ? dump->atoms : 0;
    if (dump->atom_limit && dump->atoms > dump->atom_limit / 2)
        hs_holders_note(dump->result,
                        "The atom table has %" PRIu64 " entries, and its limit is %" PRIu64 ". Atoms are never freed: "
                        "look for list_to_atom/1, binary_to_atom/1 or binary_to_term/1 on data from outside.",
                        dump->atoms, dump->atom_limit);
}

static void finish_row(struct hs_holders *result, struct hs_holder *holder)
{
    const struct hs_erlang_holding *holding = &holder->erlang;
    const char *frames[] = {holder->root, "binaries"};
    if (holder->kind != HS_HOLDER_PROCESS) {
        hs_holders_add_branch(result, frames, 2, holder->retained, holding->binaries);
        hs_holders_add_branch(result, frames, 1, holding->own_bytes, holder->blocks);
    } else {
        for (int place = 0; place < HS_ERLANG_PLACES; place++) {
            frames[1] = hs_holders_text(result, "binaries through its %s", hs_erlang_place_name(place));
            hs_holders_add_branch(result, frames, 2, holding->through[place].bytes, holding->through[place].count);
        }
        hs_holders_add_branch(result, frames, 1, holding->own_bytes, 0);
    }
    holder->retained += holding->own_bytes;
    result->memory.explained += holder->retained;
    if (holder->retained && holder->kind != HS_HOLDER_UNREACHABLE) {
        struct hs_owner *owner = hs_holders_add_owner(result, holder->kind, holder->root);
        const char **path = hs_profile_allocate(result->tree, 2 * sizeof *path);
        path[0] = holder->root;
        path[1] = NULL;
        owner->path = path;
        owner->bytes = owner->retained = holder->retained;
        owner->blocks = holder->blocks;
    }
}

static void add_notes(const struct account *account, const struct hs_crash_dump *dump)
{
    struct hs_holders *result = account->result;
    if (result->cut)
        hs_holders_note(result, "The dump was cut short: it has no `=end`. These figures cover only what it has.");
    if (account->unsized)
        hs_holders_note(result,
                        "The dump gives no size for %" PRIu64 " binaries. They count as %s, judged by the terms that "
                        "refer to them and by BinVHeap, and may be far larger.",
                        account->unsized, hs_format_bytes((double)account->unsized_bytes).text);
    if (dump->unmeasured)
        hs_holders_note(result,
                        "%" PRIu64 " processes have no `Memory:` line, as before R16. They count with their stacks and "
                        "heaps alone.",
                        dump->unmeasured);
    if (dump->damaged_lines)
        hs_holders_note(result, "%" PRIu64 " damaged lines were skipped.", dump->damaged_lines);
}

struct hs_holders *hs_holders_of_crash_dump(const char *path, GError **error)
{
    g_autoptr(hs_holders) result = hs_holders_new(path);
    g_autoptr(GHashTable) by_id = g_hash_table_new(g_int64_hash, g_int64_equal);
    g_autoptr(GPtrArray) binaries = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GArray) handles = g_array_new(false, false, sizeof(struct hs_handles));
    struct hs_crash_dump dump = {.result = result, .binaries = binaries, .by_id = by_id, .handles = handles};
    result->from_crash_dump = true;
    if (!hs_crash_dump_read(&dump, path, error))
        return NULL;

    g_autoptr(GHashTable) sharing =
        g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL);
    struct account account = {
        .result = result,
        .shared = hs_holders_add(result, HS_HOLDER_SHARED, NULL),
        .unreachable = hs_holders_add(result, HS_HOLDER_UNREACHABLE, NULL),
        .sharing = sharing,
        .scale = estimate_scale(binaries, result->binary_memory.claimed),
    };
    for (guint i = 0; i < binaries->len; i++)
        add_binary(&account, binaries->pdata[i]);
    for (guint i = 0; i < handles->len; i++)
        explain_slices(&g_array_index(handles, struct hs_handles, i));
    add_atoms(&dump);
    for (guint i = 0; i < result->rows->len; i++)
        finish_row(result, result->rows->pdata[i]);
    add_notes(&account, &dump);
    hs_holders_finish(result);
    return g_steal_pointer(&result);
}
