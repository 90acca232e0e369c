#include <math.h>
#include <string.h>

#include "exporter/formats/gzip.h"
#include "exporter/formats/pprof.h"
#include "exporter/formats/pprof.pb-c.h"
#include "exporter/profile/fold.h"
#include "exporter/profile/merge.h"
#include "exporter/profile/unnamed.h"

/* Upper bounds on the wire, with tags and lengths. */
enum { NUMBER_BYTES = 10, LABEL_BYTES = 48, SAMPLE_FRAME_BYTES = 32 };
/* heap, bytes, id and born */
enum { FIELD_LABELS = 4 };

/* The reader has 1 GiB to unpack in, and takes under 200 bytes for each record beside the file's own. */
enum { MOST_RECORDS = 4000000 };

/* Packed messages join by concatenation. So each record leaves as a profile of its own as soon as it is made, and the
 * whole is never in memory but compressed. */
struct writer {
    ProtobufCBuffer sink;     /* first, since protobuf-c hands it back */
    struct hs_packer *packer; /* NULL if the bytes go to `plain` */
    GString *plain;
    size_t size, records;
    size_t most_bytes; /* SIZE_MAX for no limit, on records either */
    const struct hs_profile *profile;
    enum hs_pprof_form form;
    struct hs_profile *scratch; /* owns arrays, and strings that the profile lacks */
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

static bool fits(const struct writer *writer)
{
    return writer->most_bytes == SIZE_MAX || (writer->size <= writer->most_bytes && writer->records <= MOST_RECORDS);
}

static void append(ProtobufCBuffer *sink, size_t size, const uint8_t *bytes)
{
    struct writer *writer = (struct writer *)sink;
    writer->size += size;
    if (writer->packer)
        hs_packer_add(writer->packer, bytes, size);
    else
        g_string_append_len(writer->plain, (const char *)bytes, (gssize)size);
}

static void emit(struct writer *writer, Pprof__Profile *part)
{
    part->base = (ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(&pprof__profile__descriptor);
    writer->records++;
    if (fits(writer))
        pprof__profile__pack_to_buffer(part, &writer->sink);
}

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

/* Neighbours with one stack have it packed once. Outer frames past the reader's limit are left out. */
static size_t pack_stack(const struct writer *writer, const struct hs_sample *sample, uint8_t *packed)
{
    Pprof__Sample stack = PPROF__SAMPLE__INIT;
    stack.locations = writer->sample.locations;
    for (size_t frames = 0; stack.n_locations < sample->depth; stack.n_locations++) {
        uint32_t location = sample->stack[stack.n_locations];
        if ((frames += writer->profile->locations[location].line_count) > HS_STACK_DEPTH_LIMIT)
            break;
        stack.locations[stack.n_locations] = location + 1;
    }
    return pprof__sample__pack(&stack, packed);
}

static void write_samples(struct writer *writer)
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
    for (uint32_t i = 0; i < profile->sample_count && fits(writer); i++) {
        const struct hs_sample *sample = &profile->samples[i];
        if (i == 0 || sample->stack != sample[-1].stack || sample->depth != sample[-1].depth)
            stack_size = pack_stack(writer, sample, packed);
        writer->sample.values = sample->values;
        set_labels(writer, sample);
        size_t size = stack_size + pprof__sample__pack(&writer->sample, packed + stack_size);
        emit(writer, &(Pprof__Profile){.n_samples = 1, .samples = &(ProtobufCBinaryData){size, packed}});
    }
}

/* The flags tell pprof for which mappings to look for binaries. It would also look for one if there were no mapping. */
static void write_mappings(struct writer *writer)
{
    static const struct hs_mapping placeholder = {.path = "", .build_id = ""};
    const struct hs_profile *profile = writer->profile;
    g_autofree enum hs_detail *details = hs_mapping_details(profile);
    for (uint32_t i = 0; i < MAX(profile->mapping_count, 1); i++) {
        const struct hs_mapping *mapping = profile->mapping_count ? &profile->mappings[i] : &placeholder;
        enum hs_detail detail = profile->mapping_count ? details[i] : HS_DETAIL_LINE;
        Pprof__Mapping out = PPROF__MAPPING__INIT;
        out.id = i + 1;
        out.start = mapping->start;
        out.limit = mapping->limit;
        out.file_offset = mapping->file_offset;
        out.path = index_of(writer, mapping->path);
        out.build_id = index_of(writer, mapping->build_id);
        out.has_functions = detail >= HS_DETAIL_NAME;
        out.has_files = out.has_lines = out.has_inlined_frames = detail >= HS_DETAIL_LINE;
        emit(writer, &(Pprof__Profile){.n_mappings = 1, .mappings = (Pprof__Mapping *[]){&out}});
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

static void write_location(struct writer *writer, uint32_t index)
{
    const struct hs_location *location = &writer->profile->locations[index];
    g_autofree Pprof__Line *lines = g_new(Pprof__Line, location->line_count);
    g_autofree Pprof__Line **pointers = g_new(Pprof__Line *, location->line_count);
    for (uint32_t i = 0; i < location->line_count; i++) {
        pprof__line__init(pointers[i] = &lines[i]);
        lines[i].function = location->lines[i].function + 1;
        lines[i].line = location->lines[i].line;
    }
    Pprof__Location out = PPROF__LOCATION__INIT;
    out.id = index + 1;
    out.mapping = location->mapping == HS_NONE ? 0 : location->mapping + 1;
    out.address = address_of(writer, location);
    out.n_lines = location->line_count;
    out.lines = pointers;
    writer->records += location->line_count;
    emit(writer, &(Pprof__Profile){.n_locations = 1, .locations = (Pprof__Location *[]){&out}});
}

static void write_function(struct writer *writer, uint32_t index)
{
    const struct hs_function *function = &writer->profile->functions[index];
    Pprof__Function out = PPROF__FUNCTION__INIT;
    out.id = index + 1;
    out.name = index_of(writer, function->name);
    out.system_name = index_of(writer, function->system_name);
    out.file = index_of(writer, function->file);
    out.start_line = function->start_line;
    emit(writer, &(Pprof__Profile){.n_functions = 1, .functions = (Pprof__Function *[]){&out}});
}

static Pprof__ValueType *write_type(struct writer *writer, const struct hs_value_type *type)
{
    Pprof__ValueType *out = NEW_MESSAGE(writer, Pprof__ValueType, PPROF__VALUE_TYPE__INIT);
    out->name = index_of(writer, type->name);
    out->unit = index_of(writer, type->unit);
    return out;
}

static void write_header(struct writer *writer)
{
    const struct hs_profile *profile = writer->profile;
    Pprof__Profile *message = &(Pprof__Profile){0};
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
    emit(writer, message);
}

static void write_comments(struct writer *writer)
{
    const struct hs_profile *profile = writer->profile;
    Pprof__Profile *message = &(Pprof__Profile){0};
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
    emit(writer, message);
}

/* False if it does not fit. */
static bool write_profile(struct writer writer)
{
    g_autoptr(hs_profile) scratch = hs_profile_new();
    g_autoptr(GHashTable) indexes = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) strings = g_ptr_array_new();
    writer.scratch = scratch;
    writer.indexes = indexes;
    writer.strings = strings;
    g_ptr_array_add(strings, "");
    writer.sink.append = append;
    write_header(&writer);
    write_samples(&writer);
    write_mappings(&writer);
    for (uint32_t i = 0; i < writer.profile->location_count; i++)
        write_location(&writer, i);
    for (uint32_t i = 0; i < writer.profile->function_count; i++)
        write_function(&writer, i);
    write_comments(&writer);
    writer.records += strings->len;
    emit(&writer, &(Pprof__Profile){.n_strings = strings->len, .strings = (char **)strings->pdata});
    return fits(&writer);
}

GBytes *hs_pprof_encode(const struct hs_profile *profile, enum hs_pprof_form form)
{
    g_autoptr(hs_profile) merged = form == HS_PPROF_SCRAPE ? hs_profile_merge_rows(profile) : NULL;
    GString *plain = g_string_new(NULL);
    write_profile((struct writer){.profile = merged ?: profile, .form = form, .plain = plain, .most_bytes = SIZE_MAX});
    return g_string_free_to_bytes(plain);
}

/* NULL if it does not fit. */
static GBytes *compress(const struct hs_profile *profile, enum hs_pprof_form form, size_t most_bytes)
{
    struct hs_packer *packer = hs_packer_new();
    bool whole =
        write_profile((struct writer){.profile = profile, .form = form, .packer = packer, .most_bytes = most_bytes});
    g_autoptr(GBytes) bytes = hs_packer_finish(packer);
    return whole ? g_steal_pointer(&bytes) : NULL;
}

GBytes *hs_pprof_write_within(const struct hs_profile *profile, enum hs_pprof_form form, size_t most_bytes)
{
    g_autoptr(hs_profile) rows = form == HS_PPROF_SCRAPE ? hs_profile_merge_rows(profile) : NULL;
    GBytes *bytes = compress(rows ?: profile, form, most_bytes);
    if (bytes)
        return bytes;
    rows = rows ?: hs_profile_merge_rows(profile);
    hs_profile_add_fact(rows, "note",
                        "This profile was too large to be read back. Its rows were merged by stack, and lost the size "
                        "and age of each block; the smallest stacks may be in [other stacks]. Totals are unchanged.");
    for (uint32_t kept = rows->sample_count; !(bytes = compress(rows, form, kept ? most_bytes : SIZE_MAX));) {
        g_autoptr(hs_profile) larger = rows;
        hs_profile_sort_rows(larger);
        hs_profile_fold_rows(larger, kept /= 2);
        rows = hs_profile_merge_rows(larger);
    }
    return bytes;
}

GBytes *hs_pprof_write(const struct hs_profile *profile, enum hs_pprof_form form)
{
    return hs_pprof_write_within(profile, form, HS_INFLATED_LIMIT);
}
