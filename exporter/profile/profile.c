#include "exporter/profile/profile.h"

#include <string.h>

#include "exporter/base/hash.h"
#include "exporter/profile/unnamed.h"

enum { BLOCK_BYTES = 64 * 1024, ALIGNMENT = 8, RECENT_STRINGS = 64 };

struct hs_profile_storage {
    GPtrArray *blocks;
    char *unused;
    size_t unused_size;
    const char *empty;
    GHashTable *strings;
    const char *recent[RECENT_STRINGS]; /* some of those by their address, since they are often passed back in */
    GHashTable *functions;              /* struct hs_function -> index + 1 */
    GHashTable *named_locations;        /* struct hs_line -> index + 1 */
};

/* A table's capacity is its count rounded up to a power of two. Gives the new element's index. */
#define APPEND(table, count, element) \
    ({ \
        if (((count) & ((count)-1)) == 0) \
            (table) = g_realloc_n((table), MAX(1, 2 * (size_t)(count)), sizeof *(table)); \
        (table)[count] = (element); \
        (count)++; \
    })

/* Names are long, and g_str_hash takes them a byte at a time. */
static guint hash_text(gconstpointer key)
{
    const char *text = key;
    size_t length = strlen(text);
    uint64_t hash = length, word = 0;
    if (length < sizeof word)
        return g_str_hash(text);
    for (size_t at = 0; at < length; at += sizeof word) {
        memcpy(&word, text + MIN(at, length - sizeof word), sizeof word);
        hash = hs_mix(hash, word);
    }
    return (guint)(hash >> 32);
}

static guint hash_function(gconstpointer key)
{
    const struct hs_function *function = key;
    return g_direct_hash(function->name) * 31 + g_direct_hash(function->file) * 17 +
           g_direct_hash(function->system_name) + (guint)function->start_line;
}

static gboolean same_function(gconstpointer left, gconstpointer right)
{
    return memcmp(left, right, sizeof(struct hs_function)) == 0;
}

static guint hash_line(gconstpointer key)
{
    const struct hs_line *line = key;
    return line->function * 8191 + (guint)line->line;
}

static gboolean same_line(gconstpointer left, gconstpointer right)
{
    const struct hs_line *first = left, *second = right;
    return first->function == second->function && first->line == second->line;
}

struct hs_profile *hs_profile_new(void)
{
    struct hs_profile *profile = g_new(struct hs_profile, 1);
    /* No table is NULL, so that `table + count` is defined for an empty one too. */
    *profile = (struct hs_profile){.types = g_new(struct hs_value_type, 1),
                                   .mappings = g_new(struct hs_mapping, 1),
                                   .functions = g_new(struct hs_function, 1),
                                   .locations = g_new(struct hs_location, 1),
                                   .samples = g_new(struct hs_sample, 1),
                                   .facts = g_new(struct hs_fact, 1),
                                   .comments = g_new(const char *, 1)};
    struct hs_profile_storage *storage = profile->storage = g_new0(struct hs_profile_storage, 1);
    storage->blocks = g_ptr_array_new_with_free_func(g_free);
    storage->strings = g_hash_table_new(hash_text, g_str_equal);
    storage->functions = g_hash_table_new(hash_function, same_function);
    storage->named_locations = g_hash_table_new(hash_line, same_line);
    storage->empty = hs_profile_allocate(profile, 1);
    profile->period_type = (struct hs_value_type){storage->empty, storage->empty};
    return profile;
}

struct hs_profile *hs_profile_new_heap(int64_t period)
{
    struct hs_profile *profile = hs_profile_new();
    hs_profile_add_type(profile, "alloc_objects", "count");
    hs_profile_add_type(profile, "alloc_space", "bytes");
    hs_profile_add_type(profile, "inuse_objects", "count");
    hs_profile_add_type(profile, "inuse_space", "bytes");
    profile->period_type.name = hs_profile_string(profile, "space");
    profile->period_type.unit = hs_profile_string(profile, "bytes");
    profile->period = period;
    return profile;
}

void hs_profile_free(struct hs_profile *profile)
{
    if (!profile)
        return;
    g_ptr_array_unref(profile->storage->blocks);
    g_hash_table_unref(profile->storage->strings);
    g_hash_table_unref(profile->storage->functions);
    g_hash_table_unref(profile->storage->named_locations);
    g_free(profile->storage);
    g_free(profile->types);
    g_free(profile->mappings);
    g_free(profile->functions);
    g_free(profile->locations);
    g_free(profile->samples);
    g_free(profile->facts);
    g_free(profile->comments);
    g_free(profile);
}

void *hs_profile_allocate(struct hs_profile *profile, size_t size)
{
    struct hs_profile_storage *storage = profile->storage;
    size = (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    if (size > storage->unused_size || !storage->unused) {
        storage->unused_size = MAX(size, BLOCK_BYTES);
        storage->unused = g_malloc0(storage->unused_size);
        g_ptr_array_add(storage->blocks, storage->unused);
    }
    storage->unused += size;
    storage->unused_size -= size;
    return storage->unused - size;
}

static void *keep(struct hs_profile *profile, const void *data, size_t size)
{
    void *copy = hs_profile_allocate(profile, size);
    return size ? memcpy(copy, data, size) : copy;
}

static const char **recent_place(struct hs_profile *profile, const char *text)
{
    return &profile->storage->recent[(uintptr_t)text / ALIGNMENT % RECENT_STRINGS];
}

const char *hs_profile_string(struct hs_profile *profile, const char *text)
{
    if (!text || !*text)
        return profile->storage->empty;
    if (*recent_place(profile, text) == text)
        return text;
    char *known = g_hash_table_lookup(profile->storage->strings, text);
    if (!known && !g_utf8_validate(text, -1, NULL)) {
        g_autofree char *valid = g_utf8_make_valid(text, -1);
        return hs_profile_string(profile, valid);
    }
    if (!known) {
        known = keep(profile, text, strlen(text) + 1);
        g_hash_table_add(profile->storage->strings, known);
    }
    return *recent_place(profile, known) = known;
}

uint32_t hs_profile_add_type(struct hs_profile *profile, const char *name, const char *unit)
{
    struct hs_value_type type = {hs_profile_string(profile, name), hs_profile_string(profile, unit)};
    return profile->default_type = APPEND(profile->types, profile->type_count, type);
}

uint32_t hs_profile_add_mapping(struct hs_profile *profile, struct hs_mapping mapping)
{
    mapping.path = hs_profile_string(profile, mapping.path);
    mapping.build_id = hs_profile_string(profile, mapping.build_id);
    return APPEND(profile->mappings, profile->mapping_count, mapping);
}

uint32_t hs_profile_add_function(struct hs_profile *profile, struct hs_function function)
{
    function.name = hs_profile_string(profile, function.name);
    function.system_name = hs_profile_string(profile, function.system_name);
    function.file = hs_profile_string(profile, function.file);
    uint32_t known = GPOINTER_TO_UINT(g_hash_table_lookup(profile->storage->functions, &function));
    if (known)
        return known - 1;
    uint32_t index = APPEND(profile->functions, profile->function_count, function);
    g_hash_table_insert(profile->storage->functions, keep(profile, &function, sizeof function),
                        GUINT_TO_POINTER(index + 1));
    return index;
}

static uint32_t name_address(struct hs_profile *profile, const struct hs_location *location)
{
    const struct hs_mapping *mapping = location->mapping == HS_NONE ? NULL : &profile->mappings[location->mapping];
    g_autofree char *name =
        mapping && *mapping->path && location->address >= mapping->start
            ? hs_unnamed_name(mapping->path, location->address - mapping->start + mapping->file_offset)
            : hs_unnamed_name("", location->address);
    return hs_profile_add_function(profile, (struct hs_function){.name = name});
}

uint32_t hs_profile_add_location(struct hs_profile *profile, struct hs_location location)
{
    struct hs_line unnamed = {0};
    if (location.line_count == 0) {
        unnamed.function = name_address(profile, &location);
        location.lines = &unnamed;
        location.line_count = 1;
    }
    location.lines = keep(profile, location.lines, location.line_count * sizeof *location.lines);
    return APPEND(profile->locations, profile->location_count, location);
}

uint32_t hs_profile_named_location(struct hs_profile *profile, const char *name, const char *file, int64_t line)
{
    struct hs_line key = {hs_profile_add_function(profile, (struct hs_function){.name = name, .file = file}), line};
    uint32_t known = GPOINTER_TO_UINT(g_hash_table_lookup(profile->storage->named_locations, &key));
    if (known)
        return known - 1;
    uint32_t index =
        hs_profile_add_location(profile, (struct hs_location){.mapping = HS_NONE, .line_count = 1, .lines = &key});
    g_hash_table_insert(profile->storage->named_locations, (gpointer)profile->locations[index].lines,
                        GUINT_TO_POINTER(index + 1));
    return index;
}

const uint32_t *hs_profile_add_stack(struct hs_profile *profile, const uint32_t *locations, uint32_t depth)
{
    return keep(profile, locations, depth * sizeof *locations);
}

struct hs_sample *hs_profile_add_sample(struct hs_profile *profile, const uint32_t *stack, uint32_t depth)
{
    static const struct hs_label no_labels[1];
    struct hs_sample sample = {
        .labels = no_labels,
        .stack = stack,
        .depth = depth,
        .values = hs_profile_allocate(profile, profile->type_count * sizeof *sample.values),
        .heap = profile->storage->empty,
    };
    uint32_t index = APPEND(profile->samples, profile->sample_count, sample);
    return &profile->samples[index];
}

void hs_sample_set_variance(struct hs_profile *profile, struct hs_sample *sample, uint32_t type, double variance)
{
    if (!sample->variances && variance == 0)
        return;
    if (!sample->variances)
        sample->variances = hs_profile_allocate(profile, profile->type_count * sizeof *sample->variances);
    sample->variances[type] = variance;
}

void hs_sample_set_labels(struct hs_profile *profile, struct hs_sample *sample, const struct hs_label *labels,
                          uint32_t count)
{
    struct hs_label *copies = keep(profile, labels, count * sizeof *labels);
    for (uint32_t i = 0; i < count; i++) {
        copies[i].key = hs_profile_string(profile, labels[i].key);
        copies[i].text = hs_profile_string(profile, labels[i].text);
        copies[i].unit = hs_profile_string(profile, labels[i].unit);
    }
    sample->labels = copies;
    sample->label_count = count;
}

void hs_profile_add_comment(struct hs_profile *profile, const char *comment)
{
    const char *text = hs_profile_string(profile, comment);
    APPEND(profile->comments, profile->comment_count, text);
}

void hs_profile_add_fact(struct hs_profile *profile, const char *key, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *value = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    struct hs_fact fact = {hs_profile_string(profile, key), hs_profile_string(profile, value)};
    APPEND(profile->facts, profile->fact_count, fact);
}

const char *hs_profile_fact(const struct hs_profile *profile, const char *key)
{
    for (uint32_t i = profile->fact_count; i-- > 0;)
        if (strcmp(profile->facts[i].key, key) == 0)
            return profile->facts[i].value;
    return NULL;
}

int64_t hs_profile_fact_number(const struct hs_profile *profile, const char *key, int64_t absent)
{
    const char *text = hs_profile_fact(profile, key);
    gint64 number;
    return text && g_ascii_string_to_signed(text, 10, G_MININT64, G_MAXINT64, &number, NULL) ? number : absent;
}

uint32_t hs_profile_find_type(const struct hs_profile *profile, const char *name)
{
    for (uint32_t i = 0; i < profile->type_count; i++)
        if (g_ascii_strcasecmp(profile->types[i].name, name) == 0)
            return i;
    return HS_NONE;
}
