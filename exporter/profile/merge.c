#include "exporter/profile/merge.h"
#include "exporter/profile/totals.h"

#include <string.h>

struct merger {
    struct hs_profile *sum;
    bool keep_sizes;
    GHashTable *mappings, *locations, *rows; /* a copy of the struct -> its index + 1 */
    GArray *stack, *lines, *labels;          /* scratch */
    /* For the term being added: its indexes -> the sum's, plus 1 */
    const struct hs_profile *term;
    uint32_t *mapping_indexes, *location_indexes;
};

static guint hash_mapping(gconstpointer key)
{
    const struct hs_mapping *mapping = key;
    return g_direct_hash(mapping->path) + (guint)(mapping->start >> 12);
}

static gboolean same_mapping(gconstpointer left, gconstpointer right)
{
    return memcmp(left, right, sizeof(struct hs_mapping)) == 0;
}

static guint hash_location(gconstpointer key)
{
    const struct hs_location *location = key;
    guint hash = (guint)location->address + location->mapping;
    for (uint32_t i = 0; i < location->line_count; i++)
        hash = (hash * 8191 + location->lines[i].function) * 8191 + (guint)location->lines[i].line;
    return hash;
}

static gboolean same_location(gconstpointer left, gconstpointer right)
{
    const struct hs_location *first = left, *second = right;
    bool same = first->address == second->address && first->mapping == second->mapping &&
                first->line_count == second->line_count;
    for (uint32_t i = 0; same && i < first->line_count; i++)
        same = first->lines[i].function == second->lines[i].function && first->lines[i].line == second->lines[i].line;
    return same;
}

static guint hash_row(gconstpointer key)
{
    const struct hs_sample *row = key;
    guint hash = g_direct_hash(row->heap) + (guint)row->size;
    for (uint32_t i = 0; i < row->depth; i++)
        hash = hash * 1000003 + row->stack[i];
    for (uint32_t i = 0; i < row->label_count; i++)
        hash = hash * 1000003 + g_direct_hash(row->labels[i].text) + (guint)row->labels[i].number;
    return hash;
}

static gboolean same_row(gconstpointer left, gconstpointer right)
{
    const struct hs_sample *first = left, *second = right;
    return first->heap == second->heap && first->size == second->size && first->depth == second->depth &&
           first->label_count == second->label_count &&
           memcmp(first->stack, second->stack, first->depth * sizeof *first->stack) == 0 &&
           (!first->label_count ||
            memcmp(first->labels, second->labels, first->label_count * sizeof *first->labels) == 0);
}

static uint32_t find(GHashTable *table, const void *key)
{
    return GPOINTER_TO_UINT(g_hash_table_lookup(table, key)) - 1;
}

static void remember(GHashTable *table, const void *key, size_t size, uint32_t index)
{
    g_hash_table_insert(table, g_memdup2(key, size), GUINT_TO_POINTER(index + 1));
}

static uint32_t import_mapping(struct merger *merger, struct hs_mapping mapping)
{
    mapping.path = hs_profile_string(merger->sum, mapping.path);
    mapping.build_id = hs_profile_string(merger->sum, mapping.build_id);
    uint32_t index = find(merger->mappings, &mapping);
    if (index == HS_NONE) {
        index = hs_profile_add_mapping(merger->sum, mapping);
        remember(merger->mappings, &mapping, sizeof mapping, index);
    }
    return index;
}

static uint32_t import_location(struct merger *merger, struct hs_location location)
{
    struct hs_line *lines = (struct hs_line *)g_array_set_size(merger->lines, location.line_count)->data;
    for (uint32_t i = 0; i < location.line_count; i++) {
        lines[i].function = hs_profile_add_function(merger->sum, merger->term->functions[location.lines[i].function]);
        lines[i].line = location.lines[i].line;
    }
    location.lines = lines;
    if (location.mapping != HS_NONE)
        location.mapping = merger->mapping_indexes[location.mapping];
    uint32_t index = find(merger->locations, &location);
    if (index == HS_NONE) {
        index = hs_profile_add_location(merger->sum, location);
        remember(merger->locations, &merger->sum->locations[index], sizeof location, index);
    }
    return index;
}

/* The key of the sum's row for `sample`, in scratch memory. */
static struct hs_sample import_key(struct merger *merger, const struct hs_sample *sample)
{
    struct hs_profile *sum = merger->sum;
    uint32_t *stack = (uint32_t *)g_array_set_size(merger->stack, sample->depth + 1)->data;
    for (uint32_t i = 0; i < sample->depth; i++) {
        uint32_t *known = &merger->location_indexes[sample->stack[i]];
        if (!*known)
            *known = import_location(merger, merger->term->locations[sample->stack[i]]) + 1;
        stack[i] = *known - 1;
    }
    g_array_set_size(merger->labels, 0);
    for (uint32_t i = 0; i < sample->label_count; i++) {
        const struct hs_label *label = &sample->labels[i];
        struct hs_label copy = {hs_profile_string(sum, label->key), hs_profile_string(sum, label->text), label->number,
                                hs_profile_string(sum, label->unit)};
        if (!g_str_has_prefix(label->key, "heapsip."))
            g_array_append_val(merger->labels, copy);
    }
    return (struct hs_sample){.stack = stack,
                              .depth = sample->depth,
                              .labels = (struct hs_label *)merger->labels->data,
                              .label_count = merger->labels->len,
                              .heap = hs_profile_string(sum, sample->heap),
                              .size = merger->keep_sizes ? sample->size : 0};
}

static struct hs_sample *row_for(struct merger *merger, const struct hs_sample *sample)
{
    struct hs_profile *sum = merger->sum;
    struct hs_sample key = import_key(merger, sample);
    uint32_t index = find(merger->rows, &key);
    if (index != HS_NONE)
        return &sum->samples[index];
    struct hs_sample *row = hs_profile_add_sample(sum, hs_profile_add_stack(sum, key.stack, key.depth), key.depth);
    hs_sample_set_labels(sum, row, key.labels, key.label_count);
    row->heap = key.heap;
    row->size = key.size;
    remember(merger->rows, row, sizeof *row, sum->sample_count - 1);
    return row;
}

static uint32_t matching_type(const struct hs_profile *profile, const struct hs_value_type *type)
{
    for (uint32_t i = 0; i < profile->type_count; i++)
        if (g_ascii_strcasecmp(profile->types[i].name, type->name) == 0 &&
            g_ascii_strcasecmp(profile->types[i].unit, type->unit) == 0)
            return i;
    return HS_NONE;
}

static void add_term(struct merger *merger, const struct hs_term *term)
{
    struct hs_profile *sum = merger->sum;
    const struct hs_profile *profile = merger->term = term->profile;
    g_autofree uint32_t *mappings = merger->mapping_indexes = g_new(uint32_t, profile->mapping_count + 1);
    g_autofree uint32_t *locations G_GNUC_UNUSED = merger->location_indexes =
        g_new0(uint32_t, profile->location_count + 1);
    g_autofree uint32_t *types = g_new0(uint32_t, sum->type_count + 1);
    for (uint32_t i = 0; i < profile->mapping_count; i++)
        mappings[i] = import_mapping(merger, profile->mappings[i]);
    for (uint32_t i = 0; i < sum->type_count; i++)
        types[i] = matching_type(profile, &sum->types[i]);

    for (uint32_t i = 0; i < profile->sample_count; i++) {
        const struct hs_sample *sample = &profile->samples[i];
        struct hs_sample *row = row_for(merger, sample);
        for (uint32_t type = 0; type < sum->type_count; type++) {
            row->values[type] = (term->subtract ? hs_subtract : hs_add)(row->values[type], sample->values[types[type]]);
            hs_sample_set_variance(sum, row, type,
                                   hs_sample_variance(row, type) + hs_sample_variance(sample, types[type]));
        }
    }
    sum->time = MAX(sum->time, profile->time);
    sum->period = MAX(sum->period, profile->period);
    sum->duration = hs_add(sum->duration, profile->duration);
}

static void drop_empty_rows(struct hs_profile *profile)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < profile->sample_count; i++) {
        bool empty = true;
        for (uint32_t type = 0; type < profile->type_count; type++)
            empty &= profile->samples[i].values[type] == 0;
        if (!empty)
            profile->samples[kept++] = profile->samples[i];
    }
    profile->sample_count = kept;
}

static void copy_description(struct hs_profile *sum, const struct hs_profile *first, bool with_facts)
{
    uint32_t chosen = first->type_count ? matching_type(sum, &first->types[first->default_type]) : HS_NONE;
    if (chosen != HS_NONE)
        sum->default_type = chosen;
    sum->period_type.name = hs_profile_string(sum, first->period_type.name);
    sum->period_type.unit = hs_profile_string(sum, first->period_type.unit);
    for (uint32_t i = 0; i < first->comment_count; i++)
        hs_profile_add_comment(sum, first->comments[i]);
    for (uint32_t i = 0; with_facts && i < first->fact_count; i++)
        hs_profile_add_fact(sum, first->facts[i].key, "%s", first->facts[i].value);
}

static struct hs_profile *merge(const struct hs_term *terms, size_t count, bool keep_sizes)
{
    const struct hs_profile *first = terms[0].profile;
    struct hs_profile *sum = hs_profile_new();
    for (uint32_t type = 0; type < first->type_count; type++) {
        bool shared = true;
        for (size_t i = 1; i < count; i++)
            shared &= matching_type(terms[i].profile, &first->types[type]) != HS_NONE;
        if (shared)
            hs_profile_add_type(sum, first->types[type].name, first->types[type].unit);
    }
    copy_description(sum, first, count == 1);

    g_autoptr(GHashTable) mappings = g_hash_table_new_full(hash_mapping, same_mapping, g_free, NULL);
    g_autoptr(GHashTable) locations = g_hash_table_new_full(hash_location, same_location, g_free, NULL);
    g_autoptr(GHashTable) rows = g_hash_table_new_full(hash_row, same_row, g_free, NULL);
    g_autoptr(GArray) stack = g_array_new(false, false, sizeof(uint32_t));
    g_autoptr(GArray) lines = g_array_new(false, false, sizeof(struct hs_line));
    g_autoptr(GArray) labels = g_array_new(false, false, sizeof(struct hs_label));
    struct merger merger = {sum, keep_sizes, mappings, locations, rows, stack, lines, labels, NULL, NULL, NULL};
    for (size_t i = 0; i < count; i++)
        add_term(&merger, &terms[i]);
    drop_empty_rows(sum);
    return sum;
}

static bool is_countable(const struct hs_term *terms, size_t count, const char *type_name)
{
    uint64_t total = 0;
    for (const struct hs_term *term = terms; term < terms + count; term++) {
        uint32_t type = hs_profile_find_type(term->profile, type_name);
        if (type != HS_NONE)
            total = hs_profile_add_magnitudes(total, term->profile, type);
    }
    return total <= INT64_MAX;
}

static bool check_totals(const struct hs_term *terms, size_t count, GError **error)
{
    const struct hs_profile *first = terms[0].profile;
    for (const struct hs_value_type *type = first->types; type < first->types + first->type_count; type++)
        if (!is_countable(terms, count, type->name))
            return hs_fail(error,
                           "the profiles together: the values of `%s` add up to more than 2^63 - 1, the largest total "
                           "that can be counted",
                           type->name);
    return true;
}

struct hs_profile *hs_profile_sum(const struct hs_term *terms, size_t count, GError **error)
{
    if (!check_totals(terms, count, error))
        return NULL;
    g_autoptr(hs_profile) sum = merge(terms, count, true);
    if (sum->type_count)
        return g_steal_pointer(&sum);
    g_autoptr(GString) list = g_string_new(NULL);
    for (size_t i = 0; i < count; i++) {
        g_string_append_printf(list, "%s%s has", i ? "; " : "", terms[i].name);
        for (uint32_t type = 0; type < terms[i].profile->type_count; type++)
            g_string_append_printf(list, "%s %s/%s", type ? "," : "", terms[i].profile->types[type].name,
                                   terms[i].profile->types[type].unit);
    }
    (void)hs_fail(error, "the profiles share no sample type: %s", list->str);
    return NULL;
}

struct hs_profile *hs_profile_merge_rows(const struct hs_profile *profile)
{
    return merge(&(struct hs_term){.profile = profile}, 1, false);
}
