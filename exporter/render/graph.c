#include "exporter/render/graph.h"

#include <string.h>

#include "exporter/analysis/diff.h"
#include "exporter/analysis/site/frames.h"
#include "exporter/profile/filter.h"

struct hs_graph_builder {
    struct hs_codes *codes;
    GPtrArray *named;          /* the code of each name */
    GHashTable *name_indexes;  /* code -> index + 1 */
    GHashTable *frame_indexes; /* struct hs_graph_frame -> index + 1 */
    GHashTable *samples;       /* sample id -> row + 1, in the moment added last */
    char *process;             /* of the moment added last, or NULL */
};

/* One profile on its way in. */
struct moment {
    struct hs_graph *graph;
    const struct hs_profile *profile;
    struct hs_frames *frames;
    uint32_t *types;           /* the profile's index for each type of the graph, or HS_NONE */
    uint32_t *location_starts; /* one more than a location's offset in `location_frames`; 0 until it is met */
    GArray *location_frames;
    GArray *stack;
    GArray *summed_rows; /* for each stack, one more than the row to which its samples without identity were added */
    GHashTable *samples;
};

static void init_strings(struct hs_string_table *table)
{
    table->storage = g_string_chunk_new(64 * 1024);
    table->strings = g_ptr_array_new();
    table->indexes = g_hash_table_new(g_str_hash, g_str_equal);
}

static void clear_strings(struct hs_string_table *table)
{
    g_hash_table_unref(table->indexes);
    g_ptr_array_unref(table->strings);
    g_string_chunk_free(table->storage);
}

static uint32_t add_string(struct hs_string_table *table, const char *text)
{
    uint32_t known = GPOINTER_TO_UINT(g_hash_table_lookup(table->indexes, text));
    if (known)
        return known - 1;
    char *copy = g_string_chunk_insert(table->storage, text);
    g_ptr_array_add(table->strings, copy);
    g_hash_table_insert(table->indexes, copy, GUINT_TO_POINTER(table->strings->len));
    return table->strings->len - 1;
}

static guint hash_frame(gconstpointer key)
{
    const struct hs_graph_frame *frame = key;
    return frame->name * 0x9e3779b1U + frame->file * 8191 + frame->line;
}

static gboolean same_frame(gconstpointer left, gconstpointer right)
{
    return memcmp(left, right, sizeof(struct hs_graph_frame)) == 0;
}

static uint32_t add_frame(struct hs_graph *graph, struct hs_graph_frame frame)
{
    uint32_t known = GPOINTER_TO_UINT(g_hash_table_lookup(graph->builder->frame_indexes, &frame));
    if (known)
        return known - 1;
    g_array_append_val(graph->frames, frame);
    g_hash_table_insert(graph->builder->frame_indexes, g_memdup2(&frame, sizeof frame),
                        GUINT_TO_POINTER(graph->frames->len));
    return graph->frames->len - 1;
}

struct hs_graph *hs_graph_new(const struct hs_profile *model)
{
    struct hs_graph *graph = g_new0(struct hs_graph, 1);
    graph->type_count = MAX(model->type_count, 1);
    graph->default_type = MIN(model->default_type, graph->type_count - 1);
    graph->type_names = g_ptr_array_new_with_free_func(g_free);
    graph->type_units = g_ptr_array_new_with_free_func(g_free);
    for (uint32_t i = 0; i < graph->type_count; i++) {
        g_ptr_array_add(graph->type_names, g_strdup(model->type_count ? model->types[i].name : "samples"));
        g_ptr_array_add(graph->type_units, g_strdup(model->type_count ? model->types[i].unit : "count"));
    }
    init_strings(&graph->names);
    init_strings(&graph->files);
    init_strings(&graph->heaps);
    graph->frames = g_array_new(false, false, sizeof(struct hs_graph_frame));
    hs_stack_table_init(&graph->stacks);
    graph->rows = g_array_new(false, true, sizeof(struct hs_graph_row) + 2 * sizeof(double) * graph->type_count);
    graph->wholes = g_array_new(false, true, sizeof(double));
    graph->builder = g_new0(struct hs_graph_builder, 1);
    graph->builder->frame_indexes = g_hash_table_new_full(hash_frame, same_frame, g_free, NULL);
    graph->builder->samples = g_hash_table_new(NULL, NULL);
    graph->builder->codes = hs_codes_new();
    graph->builder->named = g_ptr_array_new();
    graph->builder->name_indexes = g_hash_table_new(NULL, NULL);
    graph->one_process = true;
    return graph;
}

struct hs_graph *hs_graph_new_shared(const struct hs_profile *old, const struct hs_profile *new)
{
    g_autofree struct hs_value_type *types = g_new(struct hs_value_type, new->type_count + 1);
    struct hs_profile model = {.types = types};
    for (uint32_t i = 0; i < new->type_count; i++) {
        if (i == new->default_type)
            model.default_type = model.type_count;
        if (i == new->default_type || hs_diff_find_type(old, &new->types[i]) != HS_NONE)
            types[model.type_count++] = new->types[i];
    }
    return hs_graph_new(&model);
}

void hs_graph_free(struct hs_graph *graph)
{
    if (!graph)
        return;
    g_hash_table_unref(graph->builder->frame_indexes);
    g_hash_table_unref(graph->builder->samples);
    hs_codes_free(graph->builder->codes);
    g_ptr_array_unref(graph->builder->named);
    g_hash_table_unref(graph->builder->name_indexes);
    g_free(graph->builder->process);
    g_free(graph->builder);
    g_ptr_array_unref(graph->type_names);
    g_ptr_array_unref(graph->type_units);
    clear_strings(&graph->names);
    clear_strings(&graph->files);
    clear_strings(&graph->heaps);
    g_array_unref(graph->frames);
    hs_stack_table_clear(&graph->stacks);
    g_free(graph->namesakes);
    g_free(graph->inside_sites);
    g_array_unref(graph->rows);
    g_array_unref(graph->wholes);
    g_free(graph);
}

static uint32_t add_name(struct hs_graph_builder *builder, const struct hs_code *code)
{
    uint32_t known = GPOINTER_TO_UINT(g_hash_table_lookup(builder->name_indexes, code));
    if (known)
        return known - 1;
    g_ptr_array_add(builder->named, (gpointer)code);
    g_hash_table_insert(builder->name_indexes, (gpointer)code, GUINT_TO_POINTER(builder->named->len));
    return builder->named->len - 1;
}

/* Notes the frames of a location, outermost first, after their count. */
static void add_location(struct moment *moment, uint32_t index)
{
    const struct hs_location *location = &moment->profile->locations[index];
    moment->location_starts[index] = moment->location_frames->len + 1;
    g_array_append_val(moment->location_frames, location->line_count);
    for (uint32_t i = location->line_count; i-- > 0;) {
        const struct hs_function *function = &moment->profile->functions[location->lines[i].function];
        struct hs_graph_frame frame = {
            .name = add_name(moment->graph->builder, hs_frames_code(moment->frames, index, i)),
            .file = add_string(&moment->graph->files, function->file),
            .line = (uint32_t)CLAMP(location->lines[i].line, 0, INT32_MAX),
        };
        uint32_t number = add_frame(moment->graph, frame);
        g_array_append_val(moment->location_frames, number);
    }
}

static uint32_t add_stack(struct moment *moment, const struct hs_sample *sample)
{
    uint32_t depth = 0;
    for (uint32_t i = sample->depth; i-- > 0;) {
        uint32_t location = sample->stack[i];
        if (!moment->location_starts[location])
            add_location(moment, location);
        const uint32_t *frames = &g_array_index(moment->location_frames, uint32_t, moment->location_starts[location]);
        uint32_t count = frames[-1];
        if (depth + count > moment->stack->len)
            g_array_set_size(moment->stack, 2 * (depth + count));
        for (uint32_t j = 0; j < count; j++)
            g_array_index(moment->stack, uint32_t, depth++) = frames[j];
    }
    return hs_stack_table_add(&moment->graph->stacks, (const uint32_t *)(void *)moment->stack->data, depth);
}

/* Gives one more than its index. */
static uint32_t add_row(struct hs_graph *graph, uint32_t stack, uint32_t heap)
{
    g_array_set_size(graph->rows, graph->rows->len + 1);
    struct hs_graph_row *row = hs_graph_row(graph, graph->rows->len - 1);
    row->stack = stack;
    row->heap = heap;
    row->first = row->last = graph->moment_count;
    return graph->rows->len;
}

static void add_numbers(const struct moment *moment, const struct hs_sample *sample, struct hs_graph_row *row)
{
    uint32_t count = moment->graph->type_count;
    for (uint32_t i = 0; i < count; i++) {
        if (moment->types[i] != HS_NONE) {
            row->numbers[i] += (double)sample->values[moment->types[i]];
            row->numbers[count + i] += hs_sample_variance(sample, moment->types[i]);
        }
    }
}

static bool is_same_sample(const struct moment *moment, const struct hs_sample *sample, const struct hs_graph_row *row)
{
    for (uint32_t i = 0; i < moment->graph->type_count; i++)
        if (row->numbers[i] != (moment->types[i] == HS_NONE ? 0 : (double)sample->values[moment->types[i]]))
            return false;
    return row->last + 1 == moment->graph->moment_count;
}

static void follow_sample(struct moment *moment, const struct hs_sample *sample, uint32_t stack, uint32_t heap)
{
    struct hs_graph *graph = moment->graph;
    uint32_t number = GPOINTER_TO_UINT(g_hash_table_lookup(graph->builder->samples, GSIZE_TO_POINTER(sample->id)));
    struct hs_graph_row *row = number && graph->one_process ? hs_graph_row(graph, number - 1) : NULL;
    if (row && row->stack == stack && row->heap == heap && is_same_sample(moment, sample, row)) {
        row->last++;
    } else {
        number = add_row(graph, stack, heap);
        add_numbers(moment, sample, hs_graph_row(graph, number - 1));
    }
    g_hash_table_insert(moment->samples, GSIZE_TO_POINTER(sample->id), GUINT_TO_POINTER(number));
}

static void sum_sample(struct moment *moment, const struct hs_sample *sample, uint32_t stack, uint32_t heap)
{
    if (stack >= moment->summed_rows->len)
        g_array_set_size(moment->summed_rows, 2 * (stack + 1));
    uint32_t *number = &g_array_index(moment->summed_rows, uint32_t, stack);
    if (!*number || hs_graph_row(moment->graph, *number - 1)->heap != heap)
        *number = add_row(moment->graph, stack, heap);
    add_numbers(moment, sample, hs_graph_row(moment->graph, *number - 1));
}

static void add_samples(struct moment *moment)
{
    const struct hs_sample *previous = NULL;
    uint32_t stack = 0, heap = 0;
    for (uint32_t i = 0; i < moment->profile->sample_count; i++) {
        const struct hs_sample *sample = &moment->profile->samples[i];
        if (!previous || sample->stack != previous->stack || sample->depth != previous->depth)
            stack = add_stack(moment, sample);
        if (!previous || sample->heap != previous->heap)
            heap = add_string(&moment->graph->heaps, hs_sample_heap(sample));
        /* Identity serves only to take a survivor's variance out of a diff. */
        if (sample->id && sample->variances)
            follow_sample(moment, sample, stack, heap);
        else
            sum_sample(moment, sample, stack, heap);
        previous = sample;
    }
}

static void add_wholes(const struct moment *moment)
{
    struct hs_graph *graph = moment->graph;
    guint first = graph->wholes->len;
    g_array_set_size(graph->wholes, first + graph->type_count);
    double *wholes = &g_array_index(graph->wholes, double, first);
    const struct hs_sample *sample;
    for (size_t i = 0; (sample = hs_any_row(moment->profile, i)); i++)
        for (uint32_t type = 0; type < graph->type_count; type++)
            wholes[type] += moment->types[type] == HS_NONE ? 0 : (double)sample->values[moment->types[type]];
    graph->is_selection |= moment->profile->filtered_count > 0;
}

static uint32_t *match_types(const struct hs_graph *graph, const struct hs_profile *profile)
{
    uint32_t *types = g_new0(uint32_t, graph->type_count);
    for (uint32_t i = 0; i < graph->type_count; i++) {
        const char *name = graph->type_names->pdata[i];
        bool in_place = i < profile->type_count && strcmp(profile->types[i].name, name) == 0; /* names may repeat */
        types[i] = in_place ? i : hs_profile_find_type(profile, name);
    }
    return types;
}

void hs_graph_add_moment(struct hs_graph *graph, const struct hs_profile *profile)
{
    struct hs_graph_builder *builder = graph->builder;
    const char *process = hs_profile_fact(profile, "process");
    if (!process || (builder->process && strcmp(process, builder->process) != 0))
        graph->one_process = false;
    g_free(builder->process);
    builder->process = g_strdup(process);

    g_autoptr(hs_frames) frames = hs_frames_new_in(builder->codes, profile);
    uint32_t *types = match_types(graph, profile);
    uint32_t *location_starts = g_new0(uint32_t, profile->location_count);
    g_autoptr(GArray) location_frames = g_array_new(false, false, sizeof(uint32_t));
    g_autoptr(GArray) stack = g_array_new(false, false, sizeof(uint32_t));
    g_autoptr(GArray) summed_rows = g_array_new(false, true, sizeof(uint32_t));
    struct moment moment = {
        graph, profile,         frames,
        types, location_starts, location_frames,
        stack, summed_rows,     g_hash_table_new(NULL, NULL),
    };
    add_samples(&moment);
    add_wholes(&moment);
    g_free(types);
    g_free(location_starts);
    g_hash_table_unref(builder->samples);
    builder->samples = moment.samples;
    graph->moment_count++;
}

void hs_graph_next_process(struct hs_graph *graph)
{
    g_hash_table_remove_all(graph->builder->samples);
    g_clear_pointer(&graph->builder->process, g_free);
}

static int compare_rows(gconstpointer left, gconstpointer right)
{
    const struct hs_graph_row *a = left, *b = right;
    if (a->stack != b->stack)
        return a->stack < b->stack ? -1 : 1;
    if (a->heap != b->heap)
        return a->heap < b->heap ? -1 : 1;
    if (a->first != b->first)
        return a->first < b->first ? -1 : 1;
    return (a->last > b->last) - (a->last < b->last);
}

/* Sums a row into the one before it if they differ in their numbers alone. */
static bool absorb_twin(const struct hs_graph *graph, struct hs_graph_row *kept, const struct hs_graph_row *row)
{
    if (compare_rows(kept, row) != 0)
        return false;
    for (uint32_t i = 0; i < 2 * graph->type_count; i++)
        kept->numbers[i] += row->numbers[i];
    return true;
}

/* Lengthens the row before if this one only repeats it. Blocks that were replaced by others of the same weight are not
 * survivors, and their variance belongs in a diff, so that leaves out rows with live samples. */
static bool absorb_repeat(const struct hs_graph *graph, struct hs_graph_row *kept, const struct hs_graph_row *row)
{
    bool sampled_and_live = false;
    for (uint32_t i = 0; i < graph->type_count; i++) {
        if (kept->numbers[i] != row->numbers[i])
            return false;
        sampled_and_live |= row->numbers[graph->type_count + i] > 0 && !hs_graph_accumulates(graph, i);
    }
    if (sampled_and_live || kept->stack != row->stack || kept->heap != row->heap || kept->last + 1 != row->first)
        return false;
    kept->last = row->last;
    return true;
}

static void fold_rows(struct hs_graph *graph,
                      bool (*absorb)(const struct hs_graph *, struct hs_graph_row *, const struct hs_graph_row *))
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < graph->rows->len; i++)
        if (kept == 0 || !absorb(graph, hs_graph_row(graph, kept - 1), hs_graph_row(graph, i)))
            memmove(hs_graph_row(graph, kept++), hs_graph_row(graph, i), g_array_get_element_size(graph->rows));
    g_array_set_size(graph->rows, kept);
}

static uint32_t *find_namesakes(const struct hs_graph *graph)
{
    uint32_t count = graph->stacks.stacks->len;
    uint32_t *namesakes = g_new0(uint32_t, count);
    uint32_t *first_by_names = g_new0(uint32_t, count);
    g_autoptr(GArray) names = g_array_new(false, false, sizeof(uint32_t));
    struct hs_stack_table by_names;
    hs_stack_table_init(&by_names);
    for (uint32_t i = 1; i < count; i++) {
        const struct hs_stored_stack *stack = hs_stack_table_get(&graph->stacks, i);
        const uint32_t *frames = hs_stack_numbers(&graph->stacks, stack);
        g_array_set_size(names, stack->depth);
        for (uint32_t j = 0; j < stack->depth; j++)
            g_array_index(names, uint32_t, j) = hs_graph_frame(graph, frames[j])->name;
        uint32_t *first = &first_by_names[hs_stack_table_add(&by_names, (uint32_t *)(void *)names->data, names->len)];
        namesakes[i] = *first = *first ? *first : i;
    }
    hs_stack_table_clear(&by_names);
    g_free(first_by_names);
    return namesakes;
}

/* Any moment may show a function to be a wrapper, or to have overloads, so this waits for the last. */
static void describe_functions(struct hs_graph *graph)
{
    const GPtrArray *named = graph->builder->named;
    for (guint i = 0; i < named->len; i++) {
        g_autofree char *title = hs_code_title(named->pdata[i]);
        g_ptr_array_add(graph->names.strings, g_string_chunk_insert(graph->names.storage, title));
    }
    for (guint i = 0; i < graph->frames->len; i++) {
        struct hs_graph_frame *frame = &g_array_index(graph->frames, struct hs_graph_frame, i);
        const struct hs_code *code = named->pdata[frame->name];
        frame->kind = graph->shows_holders ? HS_CODE_USER : code->kind;
        frame->is_hosted = code->rank == HS_RANK_HOSTED;
    }
}

/* The site is the innermost frame of the lowest rank, as in hs_frames_site. */
static uint32_t count_inside_site(const struct hs_graph *graph, const struct hs_stored_stack *stack)
{
    const uint32_t *frames = hs_stack_numbers(&graph->stacks, stack);
    const struct hs_code *site = NULL;
    uint32_t inside = 0;
    for (uint32_t i = 0; i < stack->depth && !(site && site->rank == HS_RANK_OWN); i++) {
        const struct hs_code *code =
            graph->builder->named->pdata[hs_graph_frame(graph, frames[stack->depth - 1 - i])->name];
        if (!site || code->rank < site->rank) {
            site = code;
            inside = i;
        }
    }
    return inside;
}

void hs_graph_finish(struct hs_graph *graph)
{
    describe_functions(graph);
    graph->inside_sites = g_new0(uint32_t, graph->stacks.stacks->len);
    for (uint32_t i = 0; i < graph->stacks.stacks->len && !graph->shows_holders; i++)
        graph->inside_sites[i] = count_inside_site(graph, hs_stack_table_get(&graph->stacks, i));
    g_array_sort(graph->rows, compare_rows);
    fold_rows(graph, absorb_twin);
    if (graph->moment_count < 2)
        return;
    if (graph->one_process)
        fold_rows(graph, absorb_repeat);
    graph->namesakes = find_namesakes(graph);
}
