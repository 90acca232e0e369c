/* docs/holders.md lists the fields. */
#include "tools/holders_output.h"

static void set_number(json_t *object, const char *key, uint64_t number)
{
    json_object_set_new(object, key, json_integer((json_int_t)number));
}

static json_t *account_json(struct hs_erlang_account account)
{
    if (!account.claimed)
        return json_null();
    return json_pack("{sIsIsI}", "claimed", (json_int_t)account.claimed, "explained", (json_int_t)account.explained,
                     "gap", (json_int_t)(account.claimed - account.explained));
}

static json_t *sharing_json(const GArray *all)
{
    json_t *array = json_array();
    for (guint i = 0; i < all->len; i++) {
        const struct hs_sharing *sharing = &g_array_index(all, struct hs_sharing, i);
        json_t *roots = json_array();
        for (uint32_t j = 0; j < sharing->root_count; j++)
            json_array_append_new(roots, json_string(sharing->roots[j]));
        json_array_append_new(
            array, json_pack("{sosbsI}", "roots", roots, "more", sharing->more, "bytes", (json_int_t)sharing->bytes));
    }
    return array;
}

static void add_erlang(json_t *row, const struct hs_holder *holder)
{
    const struct hs_erlang_holding *holding = &holder->erlang;
    if (holder->kind == HS_HOLDER_ETS) {
        json_object_set_new(row, "owner", json_string(holder->owner));
        return;
    }
    set_number(row, "binary_bytes", holder->retained - holding->own_bytes);
    set_number(row, "unsized_binaries", holding->unsized);
    json_object_set_new(row, "pinned",
                        json_pack("{sIsIsI}", "binaries", (json_int_t)holding->pinned_binaries, "bytes",
                                  (json_int_t)holding->pinned_bytes, "used", (json_int_t)holding->used_bytes));
    if (holder->kind != HS_HOLDER_PROCESS)
        return;
    json_t *through = json_object();
    for (int place = 0; place < HS_ERLANG_PLACES; place++)
        set_number(through, hs_erlang_place_name(place), holding->through[place].bytes);
    json_object_set_new(row, "through", through);
    set_number(row, "virtual_heap", holding->virtual_heap);
}

static json_t *sites_json(const struct hs_holders *holders, GHashTable *rows)
{
    json_t *array = json_array();
    for (guint i = 0; i < holders->sites->len; i++) {
        const struct hs_holder_site *site = &g_array_index(holders->sites, struct hs_holder_site, i);
        json_array_append_new(array, json_pack("{sssssssIso}", "site", site->site, "root", site->holder->root, "kind",
                                               hs_holder_kind_name(site->holder->kind), "bytes",
                                               (json_int_t)site->bytes, "path", hs_json_texts(site->example)));
        json_t *row = g_hash_table_lookup(rows, site->holder);
        if (row)
            json_array_append_new(json_object_get(row, "sites"),
                                  json_pack("{sssI}", "site", site->site, "bytes", (json_int_t)site->bytes));
    }
    return array;
}

static json_t *row_json(const struct hs_holders *holders, const struct hs_holder *holder)
{
    json_t *row = json_pack("{ssss}", "root", holder->root, "kind", hs_holder_kind_name(holder->kind));
    set_number(row, "retained", holder->retained);
    set_number(row, "blocks", holder->blocks);
    if (holder->kind == HS_HOLDER_SHARED)
        json_object_set_new(row, "shared_by", sharing_json(holders->sharing));
    if (holders->from_crash_dump)
        add_erlang(row, holder);
    else
        json_object_set_new(row, "sites", json_array());
    return row;
}

static json_t *owner_json(const struct hs_owner *owner)
{
    json_t *row = json_pack("{ssss}", "root", owner->root, "kind", hs_holder_kind_name(owner->kind));
    set_number(row, "bytes", owner->bytes);
    set_number(row, "blocks", owner->blocks);
    set_number(row, "retained", owner->retained);
    json_t *types = json_array();
    for (const struct hs_type_total *type = owner->types; type < owner->types + owner->type_count; type++)
        json_array_append_new(types, json_pack("{sssIsI}", "type", type->name, "objects", (json_int_t)type->objects,
                                               "bytes", (json_int_t)type->bytes));
    json_object_set_new(row, "path", hs_json_texts(owner->path));
    json_object_set_new(row, "types", types);
    json_object_set_new(row, "sites", json_array());
    return row;
}

static json_t *owners_json(const struct hs_holders *holders)
{
    json_t *array = json_array();
    g_autoptr(GHashTable) rows = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < holders->owners->len; i++) {
        json_t *row = owner_json(holders->owners->pdata[i]);
        g_hash_table_insert(rows, holders->owners->pdata[i], row);
        json_array_append_new(array, row);
    }
    for (guint i = 0; i < holders->owned_sites->len; i++) {
        const struct hs_holder_site *site = &g_array_index(holders->owned_sites, struct hs_holder_site, i);
        if (site->owner)
            json_array_append_new(json_object_get(g_hash_table_lookup(rows, site->owner), "sites"),
                                  json_pack("{sssIso}", "site", site->site, "bytes", (json_int_t)site->bytes, "path",
                                            hs_json_texts(site->path)));
    }
    return array;
}

json_t *hs_holders_json(const struct hs_holders *holders)
{
    json_t *answer = json_object(), *array = json_array(), *notes = json_array();
    g_autoptr(GHashTable) rows = g_hash_table_new(NULL, NULL);
    uint64_t unreachable = 0;
    for (guint i = 0; i < holders->rows->len; i++) {
        const struct hs_holder *holder = holders->rows->pdata[i];
        if (holder->kind == HS_HOLDER_UNREACHABLE) {
            unreachable = holder->retained;
            continue;
        }
        json_t *row = row_json(holders, holder);
        g_hash_table_insert(rows, (void *)holder, row);
        json_array_append_new(array, row);
    }
    set_number(answer, "total", holders->total);
    set_number(answer, "blocks", holders->blocks);
    set_number(answer, "unreachable", unreachable);
    json_object_set_new(answer, "owners", owners_json(holders));
    json_object_set_new(answer, "holders", array);
    json_object_set_new(answer, "cut", json_boolean(holders->cut));
    if (holders->from_crash_dump) {
        json_object_set_new(answer, "slogan", json_string(holders->slogan) ?: json_null());
        json_object_set_new(answer, "memory", account_json(holders->memory));
        json_object_set_new(answer, "binary_memory", account_json(holders->binary_memory));
    } else {
        json_object_set_new(answer, "sites", sites_json(holders, rows));
        json_object_set_new(answer, "pause_seconds", json_real(holders->pause_seconds));
        set_number(answer, "pauses", holders->pauses);
        set_number(answer, "copied", holders->copied_bytes);
    }
    for (guint i = 0; i < holders->notes->len; i++)
        json_array_append_new(notes, json_string(holders->notes->pdata[i]));
    json_object_set_new(answer, "notes", notes);
    return answer;
}
