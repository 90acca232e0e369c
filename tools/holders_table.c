#include <inttypes.h>

#include "exporter/base/text.h"
#include "tools/holders_output.h"

#define DETAIL "%44s"

enum { DETAIL_INDENT = 44, MOST_LISTED = 5 };

static void append_row(GString *text, const struct hs_holders *holders, const struct hs_holder *holder,
                       const char *kind)
{
    hs_append_line(text, "%9s %5.1f%% %10" PRIu64 "  %-12s  %s", BYTES(holder->retained),
                   100.0 * (double)holder->retained / (double)holders->total, holder->blocks, kind, holder->root);
}

void hs_append_sharing(GString *text, int indent, const GArray *all)
{
    for (guint i = 0; i < MIN(all->len, MOST_DETAILS); i++) {
        const struct hs_sharing *sharing = &g_array_index(all, struct hs_sharing, i);
        g_autoptr(GString) roots = g_string_new(NULL);
        for (uint32_t j = 0; j < sharing->root_count; j++)
            g_string_append_printf(roots, "%s%s", j ? ", " : "", sharing->roots[j]);
        hs_append_line(text, "%*s%s by %s%s", indent, "", BYTES(sharing->bytes), roots->str,
                       sharing->more ? " and others" : "");
    }
}

static void append_erlang(GString *text, const struct hs_erlang_holding *holding)
{
    for (int place = 0; place < HS_ERLANG_PLACES; place++)
        if (holding->through[place].count)
            hs_append_line(text, DETAIL "%s in %" PRIu64 " binaries, through its %s", "",
                           BYTES(holding->through[place].bytes), holding->through[place].count,
                           hs_erlang_place_name(place));
    if (holding->pinned_binaries)
        hs_append_line(text, DETAIL "sub-binaries of %s pin %s; binary:copy/1 would let that go", "",
                       BYTES(holding->used_bytes), BYTES(holding->pinned_bytes));
}

static void append_details(GString *text, const struct hs_holders *holders, const struct hs_holder *holder)
{
    if (holder->kind == HS_HOLDER_SHARED)
        hs_append_sharing(text, DETAIL_INDENT, holders->sharing);
    append_erlang(text, &holder->erlang);
}

static void append_rows(GString *text, const struct hs_holders *holders, unsigned most_rows)
{
    hs_append_line(text, "%9s %6s %10s  %-12s  %s", "RETAINED", "SHARE", "BLOCKS", "KIND", "ROOT");
    struct hs_holder rest = {0};
    unsigned rest_count = 0;
    for (guint i = 0; i < holders->rows->len; i++) {
        const struct hs_holder *holder = holders->rows->pdata[i];
        if (i >= most_rows && holder->kind != HS_HOLDER_UNREACHABLE) {
            rest.retained += holder->retained;
            rest.blocks += holder->blocks;
            rest_count++;
            continue;
        }
        append_row(text, holders, holder, hs_holder_kind_name(holder->kind));
        if (holder->retained >= holders->total / 100 * DETAILED_FROM_PERCENT)
            append_details(text, holders, holder);
    }
    g_autofree char *name = g_strdup_printf("(%u more; --rows 0 shows all)", rest_count);
    rest.root = name;
    if (rest_count)
        append_row(text, holders, &rest, "");
}

static void append_tables(GString *text, const struct hs_holders *holders)
{
    for (guint i = 0, shown = 0; i < holders->rows->len && shown < MOST_LISTED; i++) {
        const struct hs_holder *table = holders->rows->pdata[i];
        if (table->kind != HS_HOLDER_ETS)
            continue;
        g_string_append(text, shown++ ? "" : "\nLargest ETS tables, without the binaries in them:\n");
        hs_append_line(text, "%9s  %s, with %" PRIu64 " objects, of %s", BYTES(table->retained), table->root,
                       table->blocks, table->owner);
    }
}

static void append_account(GString *text, const char *what, struct hs_erlang_account account, const char *gap)
{
    hs_append_line(text, "=memory claims %s %s; %s is explained, which leaves a gap of %s (%s).",
                   BYTES(account.claimed), what, BYTES(account.explained),
                   BYTES((double)account.claimed - (double)account.explained), gap);
}

static int compare_unlisted(const void *left, const void *right)
{
    uint64_t one = (*(struct hs_holder *const *)left)->erlang.unlisted_bytes;
    uint64_t other = (*(struct hs_holder *const *)right)->erlang.unlisted_bytes;
    return (one < other) - (one > other);
}

static void append_gap(GString *text, const struct hs_holders *holders)
{
    g_string_append_c(text, '\n');
    if (!holders->memory.claimed) {
        hs_append_line(text, "The dump has no =memory section to compare this with.");
    } else {
        append_account(text, "in all", holders->memory, "code and the VM's own tables are part of that");
        append_account(text, "of binaries", holders->binary_memory, "a dump omits those in tables, funs and garbage");
    }
    g_autoptr(GPtrArray) suspects = g_ptr_array_new();
    g_ptr_array_extend(suspects, holders->rows, NULL, NULL);
    g_ptr_array_sort(suspects, compare_unlisted);
    for (guint i = 0; i < MIN(suspects->len, MOST_LISTED); i++) {
        const struct hs_holder *holder = suspects->pdata[i];
        if (holder->erlang.unlisted_bytes > MAX(holders->binary_memory.claimed, holders->total) / 100)
            hs_append_line(text, "%9s  more is pinned by %s, going by its BinVHeap",
                           BYTES(holder->erlang.unlisted_bytes), holder->root);
    }
}

GString *hs_holders_table(const struct hs_holders *holders, unsigned most_rows, bool by_site)
{
    GString *text = g_string_new(NULL);
    if (holders->from_crash_dump) {
        hs_append_line(text, "%s: %s in processes, tables, binaries and atoms", holders->subject,
                       BYTES(holders->total));
        if (holders->slogan)
            hs_append_line(text, "The VM stopped with: %s", holders->slogan);
    } else if (holders->pauses == 0) {
        hs_append_line(text, "%s: %s in %" PRIu64 " blocks", holders->subject, BYTES(holders->total), holders->blocks);
    } else {
        hs_append_line(text, "%s: %s in %" PRIu64 " blocks; paused for %s to copy %s", holders->subject,
                       BYTES(holders->total), holders->blocks, hs_format_seconds(holders->pause_seconds).text,
                       BYTES(holders->copied_bytes));
        if (holders->pauses > 1)
            hs_append_line(text, "That is the sum of %u pauses: the heap was caught in mid-change.", holders->pauses);
    }
    g_string_append_c(text, '\n');
    if (!holders->from_crash_dump) {
        (by_site ? hs_append_site_owners : hs_append_owners)(text, holders, most_rows);
    } else {
        append_rows(text, holders, most_rows);
        append_tables(text, holders);
        append_gap(text, holders);
    }
    for (guint i = 0; i < holders->notes->len; i++) {
        g_string_append(text, i ? "" : "\n");
        hs_append_line(text, "%s", (const char *)holders->notes->pdata[i]);
    }
    return text;
}
