#include "exporter/ledger/rows.h"

#include <math.h>

#include "exporter/profile/allocators.h"

/* A refused size can be any number, and must not overflow the profile's total. */
#define MAX_FAILED_SIZE (UINT64_C(1) << 60)

struct built_stack {
    const uint32_t *locations; /* NULL until a row needs it */
    uint32_t depth;
    uint32_t label_count;
    const struct hs_label *labels;
    const char *heap;
    int64_t live_objects, live_bytes;
};

struct builder {
    const struct hs_ledger_copy *copy;
    struct hs_profile *profile;
    struct hs_locations *locations;
    struct built_stack *stacks;
};

static const struct hs_stack_copy *stack_at(const struct hs_ledger_copy *copy, uint32_t index)
{
    return &g_array_index(copy->stacks, struct hs_stack_copy, index);
}

static bool is_in_view(const struct hs_ledger_copy *copy, uint32_t stack, enum hs_view view)
{
    return (stack_at(copy, stack)->record.heap == HS_HEAP_MMAP) == (view == HS_VIEW_MAPPINGS);
}

struct hs_view_totals hs_view_totals(const struct hs_ledger_copy *copy, enum hs_view view)
{
    struct hs_view_totals totals = {0};
    for (guint i = 0; i < copy->samples->len; i++) {
        const struct hs_ledger_sample *sample = &g_array_index(copy->samples, struct hs_ledger_sample, i);
        totals.live_bytes += is_in_view(copy, sample->stack, view) ? sample->weight : 0;
    }
    totals.used = totals.live_bytes > 0;
    for (guint i = 0; i < copy->stacks->len && !totals.used; i++)
        totals.used = is_in_view(copy, i, view) && stack_at(copy, i)->record.allocated_bytes > 0;
    return totals;
}

static const char *outermost_mark(uint32_t index, const struct hs_ledger_stack *record)
{
    if (index < HS_FIRST_FREE_CELL)
        return "[other stacks]";
    if (record->flags & HS_STACK_TOO_DEEP)
        return "[stack too deep]";
    return record->flags & HS_STACK_BROKEN || record->depth == 0 ? "[stack broken]" : NULL;
}

static void build_stack(struct builder *builder, uint32_t index)
{
    const struct hs_stack_copy *stack = stack_at(builder->copy, index);
    struct built_stack *built = &builder->stacks[index];
    uint32_t locations[HS_MAX_DEPTH + 1] = {0};
    for (; built->depth < stack->record.depth; built->depth++) {
        const uint64_t *frame = &g_array_index(builder->copy->frames, uint64_t, stack->first_frame + built->depth);
        locations[built->depth] = hs_locations_find(builder->locations, frame);
    }
    const char *mark = outermost_mark(index, &stack->record);
    if (mark)
        locations[built->depth++] = hs_profile_named_location(builder->profile, mark, NULL, 0);
    uint32_t skipped = hs_count_new_operators(builder->profile, locations, built->depth);
    built->depth -= skipped;
    built->locations = hs_profile_add_stack(builder->profile, locations + skipped, built->depth);
    built->heap = hs_profile_string(builder->profile, hs_ledger_heap_name(builder->copy, stack->record.heap));

    struct hs_label label = {.key = "label", .text = hs_ledger_text(builder->copy, stack->record.label)};
    if (*label.text) {
        struct hs_sample labelled;
        hs_sample_set_labels(builder->profile, &labelled, &label, 1);
        built->labels = labelled.labels;
        built->label_count = 1;
    }
}

static struct hs_sample *add_row(struct builder *builder, uint32_t stack)
{
    const struct built_stack *built = &builder->stacks[stack];
    if (!built->locations)
        build_stack(builder, stack);
    struct hs_sample *row = hs_profile_add_sample(builder->profile, built->locations, built->depth);
    row->heap = built->heap;
    row->labels = built->labels;
    row->label_count = built->label_count;
    return row;
}

/* Rounds up with the probability of the remainder. The draw is fixed by `seed`, so it is the same in every profile. */
static int64_t divide_without_bias(uint64_t dividend, uint64_t divisor, uint64_t seed)
{
    uint64_t draw = seed * UINT64_C(0x9e3779b97f4a7c15);
    draw = (draw ^ draw >> 32) * UINT64_C(0xd6e8feb86659fd93);
    draw = (draw ^ draw >> 32) * UINT64_C(0xd6e8feb86659fd93);
    uint64_t threshold = (uint64_t)((unsigned __int128)draw * divisor >> 64);
    return (int64_t)(dividend / divisor + (threshold < dividend % divisor));
}

static void add_live_row(struct builder *builder, const struct hs_ledger_sample *sample)
{
    struct hs_sample *row = add_row(builder, sample->stack);
    uint64_t seed = builder->copy->header.id + sample->serial;
    row->values[HS_INUSE_OBJECTS] = sample->size ? divide_without_bias(sample->weight, sample->size, seed) : 1;
    row->values[HS_INUSE_SPACE] = (int64_t)sample->weight;
    row->size = sample->size;
    row->id = sample->serial;
    row->born = (int64_t)sample->born;
    if (sample->size && sample->weight > sample->size) {
        double weight = (double)sample->weight, size = (double)sample->size;
        hs_sample_set_variance(builder->profile, row, HS_INUSE_SPACE, weight * (weight - size));
        hs_sample_set_variance(builder->profile, row, HS_INUSE_OBJECTS, weight / size * (weight / size - 1));
    }
    builder->stacks[sample->stack].live_objects += row->values[HS_INUSE_OBJECTS];
    builder->stacks[sample->stack].live_bytes += row->values[HS_INUSE_SPACE];
}

static void add_allocated_row(struct builder *builder, struct hs_floors *floors, uint32_t index)
{
    const struct hs_ledger_stack *record = &stack_at(builder->copy, index)->record;
    const struct built_stack *built = &builder->stacks[index];
    if (record->allocated_bytes == 0 && record->allocated_objects == 0 && !built->locations)
        return;
    /* Rounding, or a death between two stores, must not leave more live than was allocated. */
    uint64_t seed = builder->copy->header.id + record->check;
    int64_t objects = divide_without_bias(record->allocated_objects, HS_OBJECT_SCALE, seed);
    struct hs_sample *row = add_row(builder, index);
    row->values[HS_ALLOC_OBJECTS] = hs_floors_raise(floors, record, objects, built->live_objects);
    row->values[HS_ALLOC_SPACE] = MAX((int64_t)record->allocated_bytes, built->live_bytes);
    hs_sample_set_variance(builder->profile, row, HS_ALLOC_OBJECTS, (double)record->objects_variance);
    hs_sample_set_variance(builder->profile, row, HS_ALLOC_SPACE,
                           ldexp((double)record->bytes_variance_high, 64) + (double)record->bytes_variance_low);
}

static void add_failed_row(struct builder *builder)
{
    int64_t size = (int64_t)MIN(builder->copy->header.failed_size, MAX_FAILED_SIZE);
    struct hs_sample *row = add_row(builder, builder->copy->failed_stack);
    struct hs_label label = {.key = "heapsip.failed", .number = MAX(size, 1), .unit = "bytes"};
    hs_sample_set_labels(builder->profile, row, &label, 1);
    row->values[HS_ALLOC_OBJECTS] = 1;
    row->values[HS_ALLOC_SPACE] = size;
}

struct hs_profile *hs_rows_build(const struct hs_ledger_copy *copy, struct hs_namer *namer, struct hs_floors *floors,
                                 enum hs_view view, bool with_failure, GArray *addresses)
{
    struct hs_profile *profile = hs_profile_new_heap((int64_t)MIN(copy->header.settings.sample_bytes, INT64_MAX));
    struct builder builder = {copy, profile, hs_locations_new(namer, copy, profile),
                              g_new0(struct built_stack, copy->stacks->len)};
    for (guint i = 0; i < copy->samples->len; i++) {
        const struct hs_ledger_sample *sample = &g_array_index(copy->samples, struct hs_ledger_sample, i);
        if (!is_in_view(copy, sample->stack, view))
            continue;
        add_live_row(&builder, sample);
        if (addresses)
            g_array_append_vals(addresses, &(uint64_t){~sample->hidden_address}, 1);
    }
    hs_floors_begin(floors, view);
    for (guint i = 0; i < copy->stacks->len; i++)
        if (is_in_view(copy, i, view))
            add_allocated_row(&builder, floors, i);
    hs_floors_end(floors);
    if (with_failure)
        add_failed_row(&builder);
    hs_locations_free(builder.locations);
    g_free(builder.stacks);
    return profile;
}
