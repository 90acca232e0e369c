#include <inttypes.h>
#include <string.h>

#include "exporter/formats/gzip.h"
#include "exporter/formats/pprof.h"
#include "exporter/formats/pprof.pb-c.h"
#include "exporter/formats/prune.h"

enum { ARENA_BLOCK_BYTES = 256 * 1024, ARENA_LIMIT = 1 << 30, ALIGNMENT = 8 };

/* Memory for protobuf-c, which asks for many small blocks, and for far more than it was given to unpack. */
struct arena {
    GPtrArray *blocks;
    size_t used, capacity; /* of the last block */
    size_t total;
};

/* From a file's ids to indexes. Most files count from 1, and need no table. */
struct ids {
    uint64_t count;
    GHashTable *sparse; /* id -> position + 1 */
};

struct reader {
    const Pprof__Profile *message;
    struct hs_profile *profile;
    struct arena tables, row;
    const char **strings; /* interned on first use */
    bool bad_string;      /* sticky: an index was out of range */
    struct ids mappings, functions, locations;
    uint32_t *function_indexes; /* by position; the model merges equal functions */
    GArray *labels;
    const char *heap_key, *bytes_key, *id_key, *born_key;
    uint32_t live_space, live_objects;
};

static void *arena_allocate(void *context, size_t size)
{
    struct arena *arena = context;
    size = (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    if (size >= arena->capacity - arena->used) {
        arena->total += MAX(size, ARENA_BLOCK_BYTES);
        if (arena->total > ARENA_LIMIT)
            return NULL;
        arena->capacity = MAX(size, ARENA_BLOCK_BYTES);
        arena->used = 0;
        g_ptr_array_add(arena->blocks, g_malloc(arena->capacity));
    }
    arena->used += size;
    return (char *)arena->blocks->pdata[arena->blocks->len - 1] + arena->used - size;
}

static void arena_ignore_free(void *context G_GNUC_UNUSED, void *block G_GNUC_UNUSED)
{
}

static ProtobufCAllocator allocator_of(struct arena *arena)
{
    return (ProtobufCAllocator){arena_allocate, arena_ignore_free, arena};
}

static const char *string_at(struct reader *reader, int64_t index)
{
    if ((uint64_t)index >= reader->message->n_strings) {
        reader->bad_string = true;
        index = 0;
    }
    if (!reader->strings[index])
        reader->strings[index] = hs_profile_string(reader->profile, reader->message->strings[index]);
    return reader->strings[index];
}

static inline uint32_t position_of(const struct ids *ids, uint64_t id)
{
    if (ids->sparse)
        return GPOINTER_TO_UINT(g_hash_table_lookup(ids->sparse, GSIZE_TO_POINTER(id))) - 1;
    return id - 1 < ids->count ? (uint32_t)(id - 1) : HS_NONE;
}

static bool add_id(struct ids *ids, uint64_t id, const char *table, GError **error)
{
    if (id == 0 || position_of(ids, id) != HS_NONE)
        return hs_fail(error, "a %s has the id %" PRIu64 ", which is %s", table, id, id ? "taken" : "reserved");
    if (!ids->sparse && id != ids->count + 1) {
        ids->sparse = g_hash_table_new(NULL, NULL);
        for (uint64_t earlier = 1; earlier <= ids->count; earlier++)
            g_hash_table_insert(ids->sparse, GSIZE_TO_POINTER(earlier), GSIZE_TO_POINTER(earlier));
    }
    ids->count++;
    if (ids->sparse)
        g_hash_table_insert(ids->sparse, GSIZE_TO_POINTER(id), GSIZE_TO_POINTER(ids->count));
    return true;
}

static void read_comment(struct hs_profile *profile, const char *comment)
{
    const char *equals = g_str_has_prefix(comment, HS_PPROF_FACT_PREFIX) ? strchr(comment, '=') : NULL;
    if (!equals) {
        hs_profile_add_comment(profile, comment);
        return;
    }
    const char *start = comment + strlen(HS_PPROF_FACT_PREFIX);
    g_autofree char *key = g_strndup(start, (size_t)(equals - start));
    hs_profile_add_fact(profile, key, "%s", equals + 1);
}

static bool read_comments(struct reader *reader, GError **error)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < reader->message->n_comments; i++) {
        const char *comment = string_at(reader, reader->message->comments[i]);
        if (g_hash_table_add(seen, (gpointer)comment))
            read_comment(reader->profile, comment);
    }
    int64_t format = hs_profile_fact_number(reader->profile, "format", HS_PPROF_FORMAT);
    if (format > HS_PPROF_FORMAT)
        return hs_fail(error, "has heapsip's format %" PRId64 ", but this version reads up to %d; use a newer heapsip",
                       format, HS_PPROF_FORMAT);
    return true;
}

static bool read_header(struct reader *reader, GError **error)
{
    const Pprof__Profile *message = reader->message;
    struct hs_profile *profile = reader->profile;
    if (message->n_times > 1)
        return hs_fail(error, "holds several profiles, one after another; `heapsip convert` sums separate files");
    if (message->n_types == 0)
        return hs_fail(error, "has no sample types");
    for (size_t i = 0; i < message->n_types; i++)
        hs_profile_add_type(profile, string_at(reader, message->types[i]->name),
                            string_at(reader, message->types[i]->unit));
    uint32_t chosen = hs_profile_find_type(profile, string_at(reader, message->default_type));
    if (message->default_type && chosen != HS_NONE)
        profile->default_type = chosen;
    if (message->period_type)
        profile->period_type = (struct hs_value_type){string_at(reader, message->period_type->name),
                                                      string_at(reader, message->period_type->unit)};
    profile->period = message->period;
    profile->time = message->n_times ? message->times[0] : 0;
    profile->duration = message->duration;
    return true;
}

static bool read_mappings(struct reader *reader, GError **error)
{
    for (size_t i = 0; i < reader->message->n_mappings; i++) {
        const Pprof__Mapping *in = reader->message->mappings[i];
        if (!add_id(&reader->mappings, in->id, "mapping", error))
            return false;
        hs_profile_add_mapping(reader->profile,
                               (struct hs_mapping){in->start, in->limit, in->file_offset, string_at(reader, in->path),
                                                   string_at(reader, in->build_id)});
    }
    return true;
}

static bool read_functions(struct reader *reader, GError **error)
{
    reader->function_indexes = g_new(uint32_t, reader->message->n_functions);
    for (size_t i = 0; i < reader->message->n_functions; i++) {
        const Pprof__Function *in = reader->message->functions[i];
        if (!add_id(&reader->functions, in->id, "function", error))
            return false;
        struct hs_function function = {string_at(reader, in->name), string_at(reader, in->system_name),
                                       string_at(reader, in->file), in->start_line};
        if (!*function.name)
            function.name = *function.system_name ? function.system_name : "[unknown]";
        reader->function_indexes[i] = hs_profile_add_function(reader->profile, function);
    }
    return true;
}

static bool read_locations(struct reader *reader, GError **error)
{
    g_autoptr(GArray) lines = g_array_new(false, false, sizeof(struct hs_line));
    for (size_t i = 0; i < reader->message->n_locations; i++) {
        const Pprof__Location *in = reader->message->locations[i];
        if (!add_id(&reader->locations, in->id, "location", error))
            return false;
        g_array_set_size(lines, (guint)in->n_lines);
        for (size_t line = 0; line < in->n_lines; line++) {
            uint32_t position = position_of(&reader->functions, in->lines[line]->function);
            if (position == HS_NONE)
                return hs_fail(error, "location %" PRIu64 " names function %" PRIu64 ", which is missing", in->id,
                               in->lines[line]->function);
            g_array_index(lines, struct hs_line, line) =
                (struct hs_line){reader->function_indexes[position], in->lines[line]->line};
        }
        hs_profile_add_location(reader->profile,
                                (struct hs_location){in->address, position_of(&reader->mappings, in->mapping),
                                                     lines->len, (const struct hs_line *)lines->data});
    }
    return true;
}

/* Gives false if the label has no field in the model. */
static bool read_known_label(struct reader *reader, struct hs_sample *sample, const struct hs_label *label)
{
    if (*label->text) {
        if (label->key == reader->heap_key)
            sample->heap = label->text;
        return label->key == reader->heap_key;
    }
    if (label->key == reader->bytes_key && label->number >= 0) {
        sample->size = (uint64_t)label->number;
    } else if (label->key == reader->id_key) {
        sample->id = (uint64_t)label->number;
    } else if (label->key == reader->born_key) {
        sample->born = label->number;
    } else if (g_str_has_prefix(label->key, HS_PPROF_DEVIATION_LABEL)) {
        uint32_t type = hs_profile_find_type(reader->profile, label->key + strlen(HS_PPROF_DEVIATION_LABEL));
        if (type != HS_NONE)
            hs_sample_set_variance(reader->profile, sample, type, (double)label->number * (double)label->number);
    } else {
        return false;
    }
    return true;
}

static void derive_variances(struct reader *reader, struct hs_sample *sample)
{
    double size = (double)sample->size, weight = (double)sample->values[reader->live_space];
    if (weight <= size)
        return;
    hs_sample_set_variance(reader->profile, sample, reader->live_space, weight * (weight - size));
    if (reader->live_objects != HS_NONE)
        hs_sample_set_variance(reader->profile, sample, reader->live_objects, weight * (weight - size) / (size * size));
}

static void read_labels(struct reader *reader, const Pprof__Sample *in, struct hs_sample *sample)
{
    if (reader->labels->len)
        g_array_set_size(reader->labels, 0);
    for (size_t i = 0; i < in->n_labels; i++) {
        struct hs_label label = {string_at(reader, in->labels[i]->key), string_at(reader, in->labels[i]->text),
                                 in->labels[i]->number, string_at(reader, in->labels[i]->unit)};
        if (!read_known_label(reader, sample, &label))
            g_array_append_val(reader->labels, label);
    }
    if (reader->labels->len)
        hs_sample_set_labels(reader->profile, sample, (struct hs_label *)reader->labels->data, reader->labels->len);
    if (sample->id && sample->size && reader->live_space != HS_NONE)
        derive_variances(reader, sample);
}

static bool read_stack(struct reader *reader, const Pprof__Sample *in, size_t index, uint32_t *stack, GError **error)
{
    size_t frames = 0;
    for (size_t i = 0; i < in->n_locations; i++) {
        uint32_t position = position_of(&reader->locations, in->locations[i]);
        if (position == HS_NONE)
            return hs_fail(error, "sample %zu names location %" PRIu64 ", which is missing", index, in->locations[i]);
        frames += reader->profile->locations[position].line_count;
        if (frames > HS_STACK_DEPTH_LIMIT)
            return hs_fail(error, "sample %zu is deeper than the limit of %d frames", index, HS_STACK_DEPTH_LIMIT);
        stack[i] = position;
    }
    return true;
}

/* Neighbours with one stack share its array, which spares memory and lets analyses do its work once. */
static struct hs_sample *add_row(struct hs_profile *profile, const uint32_t *stack, uint32_t depth)
{
    const struct hs_sample *last = profile->sample_count ? &profile->samples[profile->sample_count - 1] : NULL;
    bool shared = last && last->depth == depth && memcmp(last->stack, stack, depth * sizeof *stack) == 0;
    return hs_profile_add_sample(profile, shared ? last->stack : hs_profile_add_stack(profile, stack, depth), depth);
}

static bool read_samples(struct reader *reader, GError **error)
{
    struct hs_profile *profile = reader->profile;
    reader->heap_key = hs_profile_string(profile, "heap");
    reader->bytes_key = hs_profile_string(profile, "bytes");
    reader->id_key = hs_profile_string(profile, HS_PPROF_ID_LABEL);
    reader->born_key = hs_profile_string(profile, HS_PPROF_BORN_LABEL);
    reader->live_space = hs_profile_find_type(profile, "inuse_space");
    reader->live_objects = hs_profile_find_type(profile, "inuse_objects");
    g_autofree uint32_t *stack = g_new(uint32_t, HS_STACK_DEPTH_LIMIT);
    ProtobufCAllocator allocator = allocator_of(&reader->row);
    for (size_t i = 0; i < reader->message->n_samples; i++) {
        reader->row.used = 0;
        const ProtobufCBinaryData *packed = &reader->message->samples[i];
        const Pprof__Sample *in = pprof__sample__unpack(&allocator, packed->len, packed->data);
        if (!in)
            return hs_fail(error, "sample %zu is damaged", i);
        if (in->n_values != profile->type_count)
            return hs_fail(error, "sample %zu has %zu values, but the profile has %u types", i, in->n_values,
                           profile->type_count);
        if (!read_stack(reader, in, i, stack, error))
            return false;
        struct hs_sample *sample = add_row(profile, stack, (uint32_t)in->n_locations);
        memcpy(sample->values, in->values, in->n_values * sizeof *in->values);
        read_labels(reader, in, sample);
    }
    return true;
}

static bool read_message(struct reader *reader, const void *data, size_t size, GError **error)
{
    if (size == 0)
        return hs_fail(error, "is empty");
    ProtobufCAllocator allocator = allocator_of(&reader->tables);
    const Pprof__Profile *message = reader->message = pprof__profile__unpack(&allocator, size, data);
    if (reader->tables.total > ARENA_LIMIT)
        return hs_fail(error, "needs more than the limit of %d MiB to unpack", ARENA_LIMIT >> 20);
    if (!message || message->n_strings == 0 || *message->strings[0])
        return hs_fail(error, "is not a pprof profile, or is cut short");
    reader->strings = g_new0(const char *, message->n_strings);
    if (!read_comments(reader, error) || !read_header(reader, error) || !read_mappings(reader, error) ||
        !read_functions(reader, error) || !read_locations(reader, error) || !read_samples(reader, error))
        return false;
    const char *drop = string_at(reader, message->drop_frames), *keep = string_at(reader, message->keep_frames);
    if (reader->bad_string)
        return hs_fail(error, "names a string beyond the %zu that it has; it may be cut short", message->n_strings);
    return !*drop || hs_profile_prune(reader->profile, drop, keep, error);
}

static struct hs_profile *read_plain(const void *data, size_t size, GError **error)
{
    g_autoptr(hs_profile) profile = hs_profile_new();
    g_autoptr(GPtrArray) table_blocks = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) row_blocks = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GArray) labels = g_array_new(false, false, sizeof(struct hs_label));
    struct reader reader = {
        .profile = profile, .tables.blocks = table_blocks, .row.blocks = row_blocks, .labels = labels};
    bool valid = read_message(&reader, data, size, error);
    g_free(reader.strings);
    g_free(reader.function_indexes);
    g_clear_pointer(&reader.mappings.sparse, g_hash_table_unref);
    g_clear_pointer(&reader.functions.sparse, g_hash_table_unref);
    g_clear_pointer(&reader.locations.sparse, g_hash_table_unref);
    return valid ? g_steal_pointer(&profile) : NULL;
}

struct hs_profile *hs_pprof_read(const void *data, size_t size, const char *name, GError **error)
{
    g_autoptr(GBytes) plain =
        hs_is_gzip(data, size) ? hs_gunzip(data, size, HS_INFLATED_LIMIT, error) : g_bytes_new_static(data, size);
    struct hs_profile *profile =
        plain ? read_plain(g_bytes_get_data(plain, NULL), g_bytes_get_size(plain), error) : NULL;
    if (!profile)
        g_prefix_error(error, "%s: ", name);
    return profile;
}
