/* Strings travel as JSON. The tables travel as base-128 numbers, which are smaller and quicker to read. */
#include "exporter/render/payload.h"

#include <math.h>
#include <string.h>

#include "exporter/analysis/site/frames.h"
#include "exporter/render/markup.h"

static inline void put(GString *bytes, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        g_string_append_c(bytes, (char)(number | 0x80));
    g_string_append_c(bytes, (char)number);
}

static uint64_t magnitude(double number)
{
    return (uint64_t)(fmin(fabs(number), 0x1.fffffffffffffp63) + 0.5);
}

static void put_frames(GString *bytes, const struct hs_graph *graph)
{
    put(bytes, graph->frames->len);
    for (uint32_t i = 0; i < graph->frames->len; i++) {
        const struct hs_graph_frame *frame = hs_graph_frame(graph, i);
        put(bytes, frame->name);
        put(bytes, frame->file);
        put(bytes, frame->line);
        put(bytes, frame->kind << 1 | frame->is_hosted);
    }
}

static void put_stacks(GString *bytes, const struct hs_graph *graph)
{
    put(bytes, graph->stacks.stacks->len);
    put(bytes, graph->stacks.numbers->len);
    for (uint32_t i = 0; i < graph->stacks.stacks->len; i++) {
        const struct hs_stored_stack *stack = hs_stack_table_get(&graph->stacks, i);
        const uint32_t *frames = hs_stack_numbers(&graph->stacks, stack);
        put(bytes, graph->namesakes ? i - graph->namesakes[i] : 0);
        put(bytes, graph->inside_sites[i]);
        put(bytes, i - stack->base);
        put(bytes, stack->shared);
        put(bytes, stack->depth - stack->shared);
        for (uint32_t j = stack->shared; j < stack->depth; j++)
            put(bytes, frames[j]);
    }
}

/* Each value follows two flags, for a minus sign and for a standard deviation after it. */
static void put_value(GString *bytes, double value, double variance)
{
    uint64_t size = magnitude(value), deviation = magnitude(sqrt(fmax(variance, 0)) * 16); /* in sixteenths */
    g_string_append_c(bytes, (char)((value < 0) | (deviation > 0) << 1 | (size & 31) << 2 | (size >= 32) << 7));
    if (size >= 32)
        put(bytes, size >> 5);
    if (deviation > 0)
        put(bytes, deviation);
}

static void put_rows(GString *bytes, const struct hs_graph *graph)
{
    put(bytes, graph->rows->len);
    uint32_t stack = 0;
    for (uint32_t i = 0; i < graph->rows->len; i++) {
        const struct hs_graph_row *row = hs_graph_row(graph, i);
        put(bytes, row->stack - stack);
        stack = row->stack;
        put(bytes, row->heap);
        put(bytes, row->first);
        put(bytes, row->last - row->first);
        for (uint32_t type = 0; type < graph->type_count; type++)
            put_value(bytes, row->numbers[type], row->numbers[graph->type_count + type]);
    }
}

/* "" stands for a name that is short already. */
static json_t *list_short_names(const GPtrArray *names)
{
    json_t *list = json_array();
    json_auto_t *same = json_string("");
    for (uint32_t i = 0; i < names->len; i++) {
        g_autofree char *name = hs_shorten_name(names->pdata[i]);
        json_array_append_new(list, strcmp(name, names->pdata[i]) == 0 ? json_incref(same) : hs_markup_string(name));
    }
    return list;
}

static json_t *list_numbers(const GArray *numbers)
{
    json_t *list = json_array();
    for (uint32_t i = 0; i < numbers->len; i++)
        json_array_append_new(list, json_real(g_array_index(numbers, double, i)));
    return list;
}

void hs_payload_append(GString *page, const char *name, const struct hs_graph *graph)
{
    json_t *strings = json_object();
    json_object_set_new(strings, "types", hs_markup_strings(graph->type_names));
    json_object_set_new(strings, "units", hs_markup_strings(graph->type_units));
    json_object_set_new(strings, "defaultType", json_integer(graph->default_type));
    json_object_set_new(strings, "showsHolders", json_boolean(graph->shows_holders));
    json_t *accumulates = json_array();
    for (uint32_t type = 0; type < graph->type_count; type++)
        json_array_append_new(accumulates, json_boolean(hs_graph_accumulates(graph, type)));
    json_object_set_new(strings, "accumulates", accumulates);
    if (graph->is_selection)
        json_object_set_new(strings, "wholes", list_numbers(graph->wholes));
    json_object_set_new(strings, "heaps", hs_markup_strings(graph->heaps.strings));
    json_object_set_new(strings, "names", hs_markup_strings(graph->names.strings));
    json_object_set_new(strings, "shortNames", list_short_names(graph->names.strings));
    json_object_set_new(strings, "files", hs_markup_strings(graph->files.strings));
    g_autofree char *strings_name = g_strconcat(name, "-strings", NULL);
    hs_markup_json(page, strings_name, strings);

    g_autoptr(GString) bytes = g_string_new(NULL);
    put_frames(bytes, graph);
    put_stacks(bytes, graph);
    put_rows(bytes, graph);
    g_autofree char *tables_name = g_strconcat(name, "-tables", NULL);
    hs_markup_bytes(page, tables_name, bytes);
}
