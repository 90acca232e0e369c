#include <math.h>
#include <string.h>

#include "exporter/formats/gzip.h"
#include "exporter/formats/pprof.h"
#include "exporter/formats/pprof.pb-c.h"
#include "exporter/profile/merge.h"

/* Upper bounds on the wire, with tags and lengths. */
enum { NUMBER_BYTES = 10, LABEL_BYTES = 48, SAMPLE_FRAME_BYTES = 32 };
/* heap, bytes, id and born */
enum { FIELD_LABELS = 4 };

struct writer {
    const struct hs_profile *profile;
    enum hs_pprof_form form;
    struct hs_profile *scratch; /* owns the messages, and strings that the profile lacks */
    GHashTable *indexes;        /* interned string -> its index in `strings` */
    GPtrArray *strings;
    int64_t heap_key, bytes_key, id_key, born_key, nanoseconds;
    int64_t *deviation_keys; /* for each type; 0 until needed */
    Pprof__Label *labels;    /* room for the sample with the most */
    Pprof__Sample sample;
};

#define NEW_ARRAY(writer, type, count) ((type *)hs_profile_allocate((writer)->scratch, (count) * sizeof(type)))
// NOLINTNEXTLINE(bugprone-macro-parentheses): these are a type and an initialiser
#define NEW_MESSAGE(writer, type, initial) memcpy(NEW_ARRAY(writer, type, 1), &(const type)initial, sizeof(type))

static int64_t index_of(struct writer *writer, const char *interned)
{
    if (!*interned)
        return 0;
    guint index = GPOINTER_TO_UINT(g_hash_table_lookup(writer->indexes, interned));
    if (!index) {
        index = writer->strings->len;
        g_ptr_array_add(writer->strings, (gpointer)interned);
        g_hash_table_insert(writer->indexes, (gpointer)interned, GUINT_TO_POINTER(index));
    }
    return index;
}

static int64_t index_of_copy(struct writer *writer, const char *text)
{
    return index_of(writer, hs_profile_string(writer->scratch, text));
}

static void add_label(struct writer *writer, int64_t key, int64_t text, int64_t number, int64_t unit)
{
    Pprof__Label *label = &writer->labels[writer->sample.n_labels++];
    label->key = key;
    label->text = text;
    label->number = number;
    label->unit = unit;
}

static void add_deviation_labels(struct writer *writer, const struct hs_sample *sample)
{
    for (uint32_t type = 0; type < writer->profile->type_count; type++) {
        int64_t deviation = llround(fmin(sqrt(sample->variances[type]), 0x1p62));
        if (deviation <= 0)
            continue;
        if (!writer->deviation_keys[type]) {
            g_autofree char *key = g_strconcat(HS_PPROF_DEVIATION_LABEL, writer->profile->types[type].name, NULL);
            writer->deviation_keys[type] = index_of_copy(writer, key);
        }
        add_label(writer, writer->deviation_keys[type], 0, deviation, 0);
    }
}

static void set_labels(struct writer *writer, const struct hs_sample *sample)
{
    writer->sample.n_labels = 0;
    if (*sample->heap)
        add_label(writer, writer->heap_key, index_of(writer, sample->heap), 0, 0);
    for (uint32_t i = 0; i < sample->label_count; i++) {
        const struct hs_label *label = &sample->labels[i];
        if (*label->key)
            add_label(writer, index_of(writer, label->key), index_of(writer, label->text),
                      *label->text ? 0 : label->number, *label->text ? 0 : index_of(writer, label->unit));
    }
    if (writer->form == HS_PPROF_SCRAPE)
        return;
    if (sample->size)
        add_label(writer, writer->bytes_key, 0, (int64_t)sample->size, 0);
    if (sample->id) {
        add_label(writer, writer->id_key, 0, (int64_t)sample->id, 0);
        add_label(writer, writer->born_key, 0, sample->born, writer->nanoseconds);
    }
    if (sample->variances && !(sample->id && sample->size))
        add_deviation_labels(writer, sample);
}

/* Makes room for the largest sample, and returns a bound on its packed size. */
static size_t prepare_sample(struct writer *writer)
{
    const struct hs_profile *profile = writer->profile;
    size_t depth = 0, labels = 0;
    for (uint32_t i = 0; i < profile->sample_count; i++) {
        depth = MAX(depth, profile->samples[i].depth);
        labels = MAX(labels, profile->samples[i].label_count);
    }
    labels += FIELD_LABELS + profile->type_count;
    writer->sample = (Pprof__Sample)PPROF__SAMPLE__INIT;
    writer->sample.n_values = profile->type_count;
    writer->sample.locations = NEW_ARRAY(writer, uint64_t, depth);
    writer->sample.labels = NEW_ARRAY(writer, Pprof__Label *, labels);
    writer->labels = NEW_ARRAY(writer, Pprof__Label, labels);
    for (size_t i = 0; i < labels; i++)
        pprof__label__init(writer->sample.labels[i] = &writer->labels[i]);
    writer->deviation_keys = NEW_ARRAY(writer, int64_t, profile->type_count);
    return SAMPLE_FRAME_BYTES + (depth + profile->type_count) * NUMBER_BYTES + labels * LABEL_BYTES;
}

/* Packed messages join by concatenation, so neighbours with one stack have it packed once. */
static size_t pack_stack(const struct writer *writer, const struct hs_sample *sample, uint8_t *packed)
{
    Pprof__Sample stack = PPROF__SAMPLE__INIT;
    stack.locations = writer->sample.locations;
    stack.n_locations = sample->depth;
    for (uint32_t frame = 0; frame < sample->depth; frame++)
        stack.locations[frame] = sample->stack[frame] + 1;
    return pprof__sample__pack(&stack, packed);
}

static void write_samples(struct writer *writer, Pprof__Profile *message)
{
    const struct hs_profile *profile = writer->profile;
    writer->heap_key = index_of_copy(writer, "heap");
    if (writer->form == HS_PPROF_WHOLE) {
        writer->bytes_key = index_of_copy(writer, "bytes");
        writer->id_key = index_of_copy(writer, HS_PPROF_ID_LABEL);
        writer->born_key = index_of_copy(writer, HS_PPROF_BORN_LABEL);
        writer->nanoseconds = index_of_copy(writer, "nanoseconds");
    }
    g_autofree uint8_t *packed = g_malloc(prepare_sample(writer));
    size_t stack_size = 0;
    message->n_samples = profile->sample_count;
    message->samples = NEW_ARRAY(writer, ProtobufCBinaryData, profile->sample_count);
    for (uint32_t i = 0; i < profile->sample_count; i++) {
        const struct hs_sample *sample = &profile->samples[i];
        if (i == 0 || sample->stack != sample[-1].stack || sample->depth != sample[-1].depth)
            stack_size = pack_stack(writer, sample, packed);
        writer->sample.values = sample->values;
        set_labels(writer, sample);
        size_t size = stack_size + pprof__sample__pack(&writer->sample, packed + stack_size);
        message->samples[i] = (ProtobufCBinaryData){size, memcpy(NEW_ARRAY(writer, uint8_t, size), packed, size)};
    }
}

/* The flags keep pprof from looking for binaries. It would also look for one if there were no mapping at all. */
static void write_mappings(struct writer *writer, Pprof__Profile *message)
{
    static const struct hs_mapping placeholder = {.path = "", .build_id = ""};
    message->n_mappings = MAX(writer->profile->mapping_count, 1);
    message->mappings = NEW_ARRAY(writer, Pprof__Mapping *, message->n_mappings);
    for (size_t i = 0; i < message->n_mappings; i++) {
        const struct hs_mapping *mapping =
            writer->profile->mapping_count ? &writer->profile->mappings[i] : &placeholder;
        Pprof__Mapping *out = message->mappings[i] = NEW_MESSAGE(writer, Pprof__Mapping, PPROF__MAPPING__INIT);
        out->id = i + 1;
        out->start = mapping->start;
        out->limit = mapping->limit;
        out->file_offset = mapping->file_offset;
        out->path = index_of(writer, mapping->path);
        out->build_id = index_of(writer, mapping->build_id);
        out->has_functions = out->has_files = out->has_lines = out->has_inlined_frames = true;
    }
}

/* Scrapers tell stacks apart by their addresses, so a frame of a script gets a steady one that no code can have. */
static uint64_t address_of(const struct writer *writer, const struct hs_location *location)
{
    if (location->address || writer->form != HS_PPROF_SCRAPE)
        return location->address;
    const struct hs_function *function = &writer->profile->functions[location->lines[0].function];
    uint32_t place = g_str_hash(function->file) + (uint32_t)location->lines[0].line;
    return UINT64_C(1) << 62 | ((uint64_t)g_str_hash(function->name) << 30 ^ place);
}

static void write_locations(struct writer *writer, Pprof__Profile *message)
{
    message->n_locations = writer->profile->location_count;
    message->locations = NEW_ARRAY(writer, Pprof__Location *, message->n_locations);
    for (size_t i = 0; i < message->n_locations; i++) {
        const struct hs_location *location = &writer->profile->locations[i];
        Pprof__Location *out = message->locations[i] = NEW_MESSAGE(writer, Pprof__Location, PPROF__LOCATION__INIT);
        out->id = i + 1;
        out->mapping = location->mapping == HS_NONE ? 0 : location->mapping + 1;
        out->address = address_of(writer, location);
        out->n_lines = location->line_count;
        out->lines = NEW_ARRAY(writer, Pprof__Line *, out->n_lines);
        for (size_t line = 0; line < out->n_lines; line++) {
            out->lines[line] = NEW_MESSAGE(writer, Pprof__Line, PPROF__LINE__INIT);
            out->lines[line]->function = location->lines[line].function + 1;
            out->lines[line]->line = location->lines[line].line;
        }
    }
}

static void write_functions(struct writer *writer, Pprof__Profile *message)
{
    message->n_functions = writer->profile->function_count;
    message->functions = NEW_ARRAY(writer, Pprof__Function *, message->n_functions);
    for (size_t i = 0; i < message->n_functions; i++) {
        const struct hs_function *function = &writer->profile->functions[i];
        Pprof__Function *out = message->functions[i] = NEW_MESSAGE(writer, Pprof__Function, PPROF__FUNCTION__INIT);
        out->id = i + 1;
        out->name = index_of(writer, function->name);
        out->system_name = index_of(writer, function->system_name);
        out->file = index_of(writer, function->file);
        out->start_line = function->start_line;
    }
}

static Pprof__ValueType *write_type(struct writer *writer, const struct hs_value_type *type)
{
    Pprof__ValueType *out = NEW_MESSAGE(writer, Pprof__ValueType, PPROF__VALUE_TYPE__INIT);
    out->name = index_of(writer, type->name);
    out->unit = index_of(writer, type->unit);
    return out;
}

static void write_header(struct writer *writer, Pprof__Profile *message)
{
    const struct hs_profile *profile = writer->profile;
    message->n_types = profile->type_count;
    message->types = NEW_ARRAY(writer, Pprof__ValueType *, message->n_types);
    for (size_t i = 0; i < message->n_types; i++)
        message->types[i] = write_type(writer, &profile->types[i]);
    if (profile->default_type < profile->type_count)
        message->default_type = message->types[profile->default_type]->name;
    message->period_type = write_type(writer, &profile->period_type);
    message->period = profile->period;
    message->n_times = profile->time != 0;
    message->times = (int64_t *)&profile->time;
    message->duration = profile->duration;
}

static void write_comments(struct writer *writer, Pprof__Profile *message)
{
    const struct hs_profile *profile = writer->profile;
    message->comments = NEW_ARRAY(writer, int64_t, 1 + (size_t)profile->fact_count + profile->comment_count);
    if (!hs_profile_fact(profile, "format"))
        message->comments[message->n_comments++] =
            index_of_copy(writer, HS_PPROF_FACT_PREFIX "format=" G_STRINGIFY(HS_PPROF_FORMAT));
    for (uint32_t i = 0; i < profile->fact_count; i++) {
        g_autofree char *text =
            g_strconcat(HS_PPROF_FACT_PREFIX, profile->facts[i].key, "=", profile->facts[i].value, NULL);
        message->comments[message->n_comments++] = index_of_copy(writer, text);
    }
    for (uint32_t i = 0; i < profile->comment_count; i++)
        message->comments[message->n_comments++] = index_of(writer, profile->comments[i]);
}

GBytes *hs_pprof_encode(const struct hs_profile *profile, enum hs_pprof_form form)
{
    g_autoptr(hs_profile) merged = form == HS_PPROF_SCRAPE ? hs_profile_merge_rows(profile) : NULL;
    g_autoptr(hs_profile) scratch = hs_profile_new();
    g_autoptr(GHashTable) indexes = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) strings = g_ptr_array_new();
    g_ptr_array_add(strings, "");
    struct writer writer = {
        .profile = merged ? merged : profile, .form = form, .scratch = scratch, .indexes = indexes, .strings = strings};

    Pprof__Profile message = PPROF__PROFILE__INIT;
    write_header(&writer, &message);
    write_samples(&writer, &message);
    write_mappings(&writer, &message);
    write_locations(&writer, &message);
    write_functions(&writer, &message);
    write_comments(&writer, &message);
    message.n_strings = strings->len;
    message.strings = (char **)strings->pdata;

    uint8_t *packed = g_malloc(pprof__profile__get_packed_size(&message));
    return g_bytes_new_take(packed, pprof__profile__pack(&message, packed));
}

GBytes *hs_pprof_write(const struct hs_profile *profile, enum hs_pprof_form form)
{
    g_autoptr(GBytes) plain = hs_pprof_encode(profile, form);
    return hs_gzip(g_bytes_get_data(plain, NULL), g_bytes_get_size(plain));
}
