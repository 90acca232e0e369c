/* heapsip diff: what grew and what shrank between two profiles. */
#include "exporter/analysis/diff.h"

#include <math.h>
#include <string.h>

#include "exporter/analysis/site/builds.h"
#include "exporter/analysis/site/describe.h"
#include "exporter/base/text.h"
#include "exporter/formats/save.h"
#include "exporter/render/flamegraph.h"
#include "profiler/ledger/settings.h"
#include "tools/reading.h"

static char *fail_over;

static const GOptionEntry options[] = {
    {"fail-over", 0, 0, G_OPTION_ARG_FILENAME, &fail_over,
     "End with status 1 if the total grew by more than SIZE, and not by chance", "SIZE"},
    HS_LIMIT_OPTION,
    {0},
};

struct side {
    struct hs_profile *profile;
    char *name;
};

static const struct hs_value_type *type_of(const struct side *side)
{
    return &side->profile->types[side->profile->default_type];
}

static bool adopt_type(const struct side *side, const struct hs_value_type *type)
{
    uint32_t found = hs_diff_find_type(side->profile, type);
    if (found == HS_NONE)
        return false;
    side->profile->default_type = found;
    return true;
}

static bool agree_on_type(const struct side *old, const struct side *new, GError **error)
{
    return adopt_type(old, type_of(new)) || adopt_type(new, type_of(old)) ||
           hs_fail(error, "%s counts %s/%s, but %s counts %s/%s", old->name, type_of(old)->name, type_of(old)->unit,
                   new->name, type_of(new)->name, type_of(new)->unit);
}

static json_t *change_as_json(const struct hs_diff *diff, const struct hs_change *values)
{
    struct hs_interval interval = hs_diff_interval(diff, values);
    json_t *object = json_pack("{sI sI sI sI sI sb}", "old", values->old, "new", values->new, "change", values->change,
                               "low", interval.low, "high", interval.high, "significant", values->significant);
    if (diff->by_identity)
        json_object_update_new(object, json_pack("{sI sI sI}", "added", values->added, "freed", values->freed,
                                                 "survived", values->survived));
    return object;
}

static json_t *as_json(const struct hs_diff *diff, const struct hs_value_type *type)
{
    json_t *rows = json_array();
    for (const struct hs_diff_row *row = diff->rows; row < diff->rows + diff->row_count; row++) {
        const struct hs_code *caller = hs_named_caller(row->stack);
        g_autofree char *label = hs_stacks_label(diff->stacks, row->stack->code);
        json_t *object = json_pack("{ss ss ss sI ss? so}", "site", row->stack->site, "label", label, "file",
                                   row->stack->file, "line", row->stack->line, "named_caller",
                                   caller ? caller->name : NULL, "stack", hs_json_texts(row->stack->names));
        json_object_update_new(object, change_as_json(diff, &row->values));
        json_array_append_new(rows, object);
    }
    json_t *answer = change_as_json(diff, &diff->total);
    json_object_update_new(answer,
                           json_pack("{ss ss so}", "sample_type", type->name, "unit", type->unit, "rows", rows));
    return answer;
}

static struct hs_short_text signed_value(int64_t value, const char *unit)
{
    struct hs_short_text text;
    g_snprintf(text.text, sizeof text.text, "%s%s", value > 0 ? "+" : "", hs_format_value(value, unit).text);
    return text;
}

static void append_heading(GString *text, const struct hs_diff *diff, const struct hs_value_type *type)
{
    const struct hs_change *total = &diff->total;
    g_autofree char *noise =
        g_strdup_printf(" ± %s", hs_format_value(hs_round(HS_DEVIATIONS_95 * sqrt(total->variance)), type->unit).text);
    hs_append_line(text, "%s: %s -> %s, a change of %s%s", type->name, hs_format_value(total->old, type->unit).text,
                   hs_format_value(total->new, type->unit).text, signed_value(total->change, type->unit).text,
                   total->variance > 0 ? noise : "");
    if (diff->by_identity)
        hs_append_line(text, "One process: %s added, %s freed, %s survived",
                       hs_format_value(total->added, type->unit).text, hs_format_value(total->freed, type->unit).text,
                       hs_format_value(total->survived, type->unit).text);
}

static void append_caveats(GString *text, const struct side *old, const struct side *new)
{
    g_auto(GStrv) caveats = hs_diff_caveats(old->profile, new->profile);
    for (char **caveat = caveats; *caveat; caveat++)
        hs_append_line(text, "%s", *caveat);
}

static void append_table(GString *text, const struct hs_diff *diff, const char *unit)
{
    uint32_t shown = hs_rows_to_show(diff->row_count);
    bool any_significant = false;
    g_string_append_printf(text, "\n%11s   %10s %10s  %s\n", "change", "old", "new", "site");
    for (const struct hs_diff_row *row = diff->rows; row < diff->rows + shown; row++) {
        g_autofree char *site = hs_describe_code(hs_stacks_codes(diff->stacks), row->stack->code, row->stack->line,
                                                 hs_named_caller(row->stack));
        hs_append_line(text, "%11s %c %10s %10s  %s", signed_value(row->values.change, unit).text,
                       row->values.significant ? '*' : ' ', hs_format_value(row->values.old, unit).text,
                       hs_format_value(row->values.new, unit).text, site);
        any_significant |= row->values.significant;
    }
    hs_append_rows_left(text, diff->row_count);
    hs_append_line(text, any_significant ? "* significant: more than sampling noise"
                                         : "None of these changes is more than sampling noise.");
}

static bool print_diff(const struct hs_diff *diff, const struct side *old, const struct side *new, GError **error)
{
    if (hs_output_is_json())
        return hs_output_json(as_json(diff, type_of(new)), error);
    g_autoptr(GString) text = g_string_new(NULL);
    append_heading(text, diff, type_of(new));
    append_caveats(text, old, new);
    if (diff->row_count)
        append_table(text, diff, type_of(new)->unit);
    return hs_output_text(text, error);
}

static bool save_diff(const struct side *old, const struct side *new, GError **error)
{
    struct hs_flamegraph_options drawing = {
        .filter = &hs_reading.filter, .old_source = old->name, .new_source = new->name};
    if (hs_reading.output && hs_flamegraph_format_of(hs_reading.output, &drawing.format)) {
        g_autoptr(GString) picture = hs_flamegraph_diff(old->profile, new->profile, &drawing);
        return hs_save_bytes(hs_reading.output, picture->str, picture->len, error);
    }
    if (!hs_output_is_profile())
        return true;
    g_autoptr(hs_profile) difference = hs_diff_profile(old->profile, new->profile, error);
    return difference && hs_output_profile(difference, error);
}

static bool check_gate(const struct hs_diff *diff, int64_t allowed, const char *unit, GError **error)
{
    if (hs_diff_exceeds(diff, allowed))
        return hs_fail(error, "the total grew by %s, which is more than --fail-over %s",
                       hs_format_value(diff->total.change, unit).text, fail_over);
    if (diff->total.change > allowed)
        hs_say("the total grew by %s, but that is within sampling noise; a smaller --sample-bytes would tell",
               hs_format_value(diff->total.change, unit).text);
    return true;
}

static bool compare(char **sources, struct side *old, struct side *new, GError **error)
{
    uint64_t allowed = 0;
    if (fail_over && (!hs_parse_size(fail_over, &allowed) || allowed > INT64_MAX))
        return hs_fail_usage(error, "--fail-over %s: expected a size such as 10M", fail_over);
    if (strcmp(sources[0], "-") == 0 && strcmp(sources[1], "-") == 0)
        return hs_fail_usage(error, "only one of OLD and NEW can be standard input");
    if (!hs_check_output(true, error))
        return false;
    old->profile = hs_read_source(sources[0], &old->name, error);
    new->profile = old->profile ? hs_read_source(sources[1], &new->name, error) : NULL;
    if (!new->profile || !agree_on_type(old, new, error))
        return false;
    if (hs_match_builds(old->profile, new->profile))
        hs_say("the builds differ and names are missing, so functions were paired by their code and their callers");
    if (!save_diff(old, new, error))
        return false;
    g_autoptr(hs_diff) diff = hs_diff_new(old->profile, new->profile);
    return print_diff(diff, old, new, error) &&
           (!fail_over || check_gate(diff, (int64_t)allowed, type_of(new)->unit, error));
}

static int run(int count G_GNUC_UNUSED, char **arguments, GError **error)
{
    struct side old = {0}, new = {0};
    bool passed = compare(arguments, &old, &new, error);
    hs_profile_free(old.profile);
    hs_profile_free(new.profile);
    g_free(old.name);
    g_free(new.name);
    return !passed;
}

static const struct hs_command command = {
    .name = "diff",
    .arguments = "OLD NEW",
    .summary = "Show which sites grew or shrank between two profiles",
    .details = "OLD and NEW are profiles, `-`, folders or URLs, from one process or from different runs and builds.\n"
               "-o FILE.svg or FILE.html draws a red and blue flame graph; FILE.pb.gz saves the difference.\n\n"
               "Example:\n  heapsip diff before.pb.gz after.pb.gz -o diff.html\n"
               "  heapsip diff --fail-over 10M main-out branch-out\n",
    .options = {hs_selection_options, options, hs_json_options, hs_output_options},
    .least_arguments = 2,
    .most_arguments = 2,
    .run = run,
};
HS_REGISTER_COMMAND(command);
