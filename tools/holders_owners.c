/* The table of a process: its owners, and where the memory of the larger ones piles up. */
#include <inttypes.h>

#include "exporter/analysis/site/describe.h"
#include "exporter/base/text.h"
#include "tools/holders_output.h"

enum { INDENT = 4, MOST_PILES = 5 };

static const struct hs_holder *row_of_kind(const struct hs_holders *holders, enum hs_holder_kind kind)
{
    for (guint i = 0; i < holders->rows->len; i++)
        if (((struct hs_holder *)holders->rows->pdata[i])->kind == kind)
            return holders->rows->pdata[i];
    return NULL;
}

static bool is_notable(const struct hs_holders *holders, uint64_t bytes)
{
    return bytes >= holders->total / 100 * DETAILED_FROM_PERCENT;
}

static void append_row(GString *text, const struct hs_holders *holders, const struct hs_owner *owner, const char *kind)
{
    hs_append_line(text, "%9s %5.1f%% %9s %10" PRIu64 "  %-14s  %s", BYTES(owner->bytes),
                   100.0 * (double)owner->bytes / (double)holders->total,
                   owner->kind == HS_HOLDER_UNREACHABLE ? "" : BYTES(owner->retained), owner->blocks, kind,
                   owner->root);
}

static void append_unreachable(GString *text, const struct hs_holders *holders, const struct hs_holder *lost)
{
    struct hs_owner row = {lost->root, lost->kind, .bytes = lost->retained, .blocks = lost->blocks};
    append_row(text, holders, &row, hs_holder_kind_name(row.kind));
}

static void append_rows(GString *text, const struct hs_holders *holders, unsigned most_rows)
{
    hs_append_line(text, "%9s %6s %9s %10s  %-14s  %s", "OWNED", "SHARE", "RETAINED", "BLOCKS", "KIND", "ROOT");
    const struct hs_holder *lost = row_of_kind(holders, HS_HOLDER_UNREACHABLE);
    struct hs_owner rest = {0};
    for (guint i = 0; i < holders->owners->len; i++) {
        const struct hs_owner *owner = holders->owners->pdata[i];
        if (lost && lost->retained > owner->bytes)
            append_unreachable(text, holders, g_steal_pointer(&lost));
        if (i < most_rows) {
            append_row(text, holders, owner, hs_holder_kind_name(owner->kind));
            continue;
        }
        rest.bytes += owner->bytes;
        rest.retained += owner->retained;
        rest.blocks += owner->blocks;
    }
    if (lost)
        append_unreachable(text, holders, lost);
    if (holders->owners->len <= most_rows)
        return;
    g_autofree char *name = g_strdup_printf("(%u more; --rows 0 shows all)", holders->owners->len - most_rows);
    rest.root = name;
    append_row(text, holders, &rest, "");
}

static char *join_path(const char **path)
{
    return g_strjoinv(" -> ", (char **)path);
}

static void append_count(GString *text, uint64_t count)
{
    gsize start = text->len;
    g_string_append_printf(text, "%" PRIu64, count);
    for (gsize at = text->len; at > start + 3; at -= 3)
        g_string_insert_c(text, (gssize)at - 3, ',');
}

static void append_types(GString *text, const struct hs_owner *owner)
{
    g_autoptr(GString) line = g_string_new(NULL);
    for (const struct hs_type_total *type = owner->types; type < owner->types + owner->type_count; type++) {
        if (line->len && type->bytes < owner->bytes / 100 && type->objects <= owner->blocks / 100)
            continue;
        append_count(g_string_append(line, line->len ? ", " : ""), type->objects);
        g_string_append_printf(line, " %s (%s)", type->name, BYTES(type->bytes));
    }
    hs_append_line(text, "%*s%s", INDENT, "", line->str);
}

static void append_sites(GString *text, const struct hs_holders *holders, const struct hs_owner *owner)
{
    for (guint i = 0, shown = 0; i < holders->owned_sites->len && shown < MOST_DETAILS; i++) {
        const struct hs_holder_site *site = &g_array_index(holders->owned_sites, struct hs_holder_site, i);
        if (site->owner != owner)
            continue;
        g_autofree char *name = hs_shorten_name(site->site);
        hs_append_line(text, "%*sabout %s allocated in %s", INDENT, "", BYTES(site->bytes), name);
        shown++;
    }
}

void hs_append_owners(GString *text, const struct hs_holders *holders, unsigned most_rows)
{
    append_rows(text, holders, most_rows);
    for (guint i = 0; i < MIN(holders->owners->len, MIN(most_rows, MOST_PILES)); i++) {
        const struct hs_owner *owner = holders->owners->pdata[i];
        if (!is_notable(holders, owner->bytes))
            break;
        g_autofree char *path = join_path(owner->path);
        g_string_append_c(text, '\n');
        hs_append_line(text, "%s in %s", BYTES(owner->bytes), path);
        append_types(text, owner);
        append_sites(text, holders, owner);
    }
    const struct hs_holder *lost = row_of_kind(holders, HS_HOLDER_UNREACHABLE);
    if (lost && is_notable(holders, lost->retained) && holders->owned_sites->len) {
        g_string_append_c(text, '\n');
        hs_append_line(text, "%s is unreachable", BYTES(lost->retained));
        append_sites(text, holders, NULL);
    }
    const struct hs_holder *shared = row_of_kind(holders, HS_HOLDER_SHARED);
    if (shared && is_notable(holders, shared->retained)) {
        g_string_append_c(text, '\n');
        hs_append_line(text, "%s is reached from several roots, so none of them retains it", BYTES(shared->retained));
        hs_append_sharing(text, INDENT, holders->sharing);
    }
}

void hs_append_site_owners(GString *text, const struct hs_holders *holders, unsigned most_rows)
{
    if (holders->owned_sites->len == 0)
        hs_append_line(text, "No live sample was allocated in a function that matches.");
    for (guint i = 0; i < MIN(holders->owned_sites->len, most_rows); i++) {
        const struct hs_holder_site *site = &g_array_index(holders->owned_sites, struct hs_holder_site, i);
        g_autofree char *name = hs_shorten_name(site->site);
        if (!site->owner) {
            hs_append_line(text, "about %s from %s is unreachable", BYTES(site->bytes), name);
            continue;
        }
        g_autofree char *path = join_path(site->path), *example = join_path(site->example);
        hs_append_line(text, "about %s from %s is held by %s", BYTES(site->bytes), name, site->owner->root);
        hs_append_line(text, "%*s%s", INDENT, "", path);
        if (!g_str_equal(path, example))
            hs_append_line(text, "%*sthe nearest: %s", INDENT, "", example);
    }
}
