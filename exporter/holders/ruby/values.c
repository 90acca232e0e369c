/* Reads strings, arrays, tables and instance variables. */
#include "exporter/holders/ruby/ruby.h"

enum { IS_EMBEDDED = 1 << 13, STRING_IS_APART = 1 << 13, FIELDS_ARE_APART = 1 << 16 };
enum { SHAPE_SHIFT = 32, SHAPE_ID_MASK = (1 << 19) - 1, SHAPE_NAME = 8, SHAPE_OF_VARIABLE = 1, LONGEST_SHAPE_GAP = 64 };
enum { ENTRY_BYTES = 24, ID_ENTRY_BYTES = 16, MOST_CLASS_KEYS = 1 << 20, MOST_ANCESTORS = 1024 };

char *hs_ruby_text(const struct hs_ruby *ruby, uint64_t string)
{
    enum { LENGTH = 16, LETTERS = 24, OLD_LENGTH_SHIFT = 14, OLD_LENGTH_MASK = 31 };
    if (hs_ruby_type_of(ruby, string) != HS_RUBY_STRING)
        return NULL;
    uint64_t flags = hs_ruby_word(ruby, string), length = hs_ruby_word(ruby, string + LENGTH);
    if (flags & STRING_IS_APART)
        return hs_reader_text(ruby->reader, hs_ruby_word(ruby, string + LETTERS), length);
    if (ruby->layout->version == 31)
        return hs_reader_text(ruby->reader, string + HS_RUBY_BODY, flags >> OLD_LENGTH_SHIFT & OLD_LENGTH_MASK);
    return hs_reader_text(ruby->reader, string + LETTERS, length);
}

struct hs_area hs_ruby_items(const struct hs_ruby *ruby, uint64_t array)
{
    enum { LENGTH = 16, ITEMS = 32, LENGTH_SHIFT = 15 };
    if (hs_ruby_type_of(ruby, array) != HS_RUBY_ARRAY)
        return (struct hs_area){0};
    uint64_t flags = hs_ruby_word(ruby, array);
    uint64_t start = flags & IS_EMBEDDED ? array + HS_RUBY_BODY : hs_ruby_word(ruby, array + ITEMS);
    uint64_t length = flags & IS_EMBEDDED ? flags >> LENGTH_SHIFT & (ruby->layout->version == 31 ? 3 : 127)
                                          : hs_ruby_word(ruby, array + LENGTH);
    return (struct hs_area){start, start + hs_reader_fit(ruby->reader, start, length, HS_WORD) * HS_WORD};
}

uint64_t hs_ruby_item(const struct hs_ruby *ruby, uint64_t array, uint64_t index)
{
    struct hs_area items = hs_ruby_items(ruby, array);
    return index < (items.end - items.start) / HS_WORD ? hs_ruby_word(ruby, items.start + index * HS_WORD) : 0;
}

struct hs_ruby_entries hs_ruby_table(const struct hs_ruby *ruby, uint64_t table)
{
    enum { FUNCTIONS = 8, COUNT = 16, BINS = 24, START = 32, BOUND = 40, ENTRIES = 48, LARGEST_POWER = 40 };
    uint32_t power = hs_reader_number(ruby->reader, table, 1);
    uint64_t start = hs_ruby_word(ruby, table + START), bound = hs_ruby_word(ruby, table + BOUND);
    uint64_t entries = hs_ruby_word(ruby, table + ENTRIES);
    if (power > LARGEST_POWER || start > bound || bound > UINT64_C(1) << power ||
        hs_ruby_word(ruby, table + COUNT) > bound - start || !entries ||
        !hs_areas_find(ruby->reader->heap->images->all, hs_ruby_word(ruby, table + FUNCTIONS)) ||
        hs_reader_fit(ruby->reader, entries, bound, ENTRY_BYTES) != bound)
        return (struct hs_ruby_entries){0};
    return (struct hs_ruby_entries){.kind = HS_RUBY_TABLE,
                                    .buffers = {table, entries, hs_ruby_word(ruby, table + BINS)},
                                    .values = entries + start * ENTRY_BYTES,
                                    .left = bound - start};
}

struct hs_ruby_entries hs_ruby_id_table(const struct hs_ruby *ruby, uint64_t table)
{
    enum { COUNT = 4, ENTRIES = 16 };
    uint64_t capacity = hs_reader_number(ruby->reader, table, 4), entries = hs_ruby_word(ruby, table + ENTRIES);
    if (capacity & (capacity - 1) || hs_reader_number(ruby->reader, table + COUNT, 4) > capacity ||
        hs_reader_fit(ruby->reader, entries, capacity, ID_ENTRY_BYTES) != capacity)
        return (struct hs_ruby_entries){0};
    return (struct hs_ruby_entries){
        .kind = HS_RUBY_ID_TABLE, .buffers = {table, entries}, .values = entries, .left = capacity};
}

/* A chain of shapes names an object's variables from the last to the first. */
static bool next_by_shape(const struct hs_ruby *ruby, struct hs_ruby_entries *entries)
{
    const struct hs_ruby_layout *layout = ruby->layout;
    for (int gap = 0; gap < LONGEST_SHAPE_GAP; gap++) {
        uint64_t shape = entries->shape;
        uint64_t parent = hs_reader_number(ruby->reader, shape + layout->shape.parent, 4) & SHAPE_ID_MASK;
        uint64_t count = hs_reader_number(ruby->reader, shape + layout->shape.count, layout->version >= 40 ? 2 : 4);
        entries->shape = ruby->shapes + parent * layout->shape.bytes;
        if (!count || count > entries->left)
            return false;
        if (hs_reader_number(ruby->reader, shape + layout->shape.type, 1) == SHAPE_OF_VARIABLE) {
            entries->left = count - 1;
            entries->key = hs_ruby_word(ruby, shape + SHAPE_NAME);
            entries->value = hs_ruby_word(ruby, entries->values + entries->left * HS_WORD);
            return true;
        }
    }
    return false;
}

bool hs_ruby_next(const struct hs_ruby *ruby, struct hs_ruby_entries *entries)
{
    while (entries->left) {
        uint64_t entry = entries->values, first = hs_ruby_word(ruby, entry);
        switch (entries->kind) {
        case HS_RUBY_BY_SHAPE:
            return next_by_shape(ruby, entries);
        case HS_RUBY_BY_INDEX:
            entries->left--;
            entries->key =
                entries->left < entries->keys->len ? g_array_index(entries->keys, uint64_t, entries->left) : 0;
            entries->value = hs_ruby_word(ruby, entry + entries->left * HS_WORD);
            return true;
        case HS_RUBY_TABLE:
            entries->left--;
            entries->values += ENTRY_BYTES;
            entries->key = hs_ruby_word(ruby, entry + HS_WORD);
            entries->value = hs_ruby_word(ruby, entry + 2 * HS_WORD);
            if (first != UINT64_MAX) /* the hash of a deleted entry */
                return true;
            break;
        case HS_RUBY_ID_TABLE:
            entries->left--;
            entries->values += ID_ENTRY_BYTES;
            entries->key = (first & UINT32_MAX) << 4;
            entries->value = hs_ruby_word(ruby, entry + HS_WORD);
            if (entries->key)
                return true;
            break;
        }
    }
    return false;
}

void hs_ruby_own_buffers(const struct hs_ruby *ruby, const struct hs_ruby_entries *entries)
{
    for (size_t i = 0; i < G_N_ELEMENTS(entries->buffers); i++)
        hs_reader_own(ruby->reader, entries->buffers[i]);
}

uint64_t hs_ruby_class_field(const struct hs_ruby *ruby, uint64_t class, unsigned offset)
{
    uint64_t extension = class + ruby->layout->class.extension;
    return hs_ruby_word(ruby, (ruby->layout->version == 31 ? hs_ruby_word(ruby, extension) : extension) + offset);
}

uint64_t hs_ruby_superclass(const struct hs_ruby *ruby, uint64_t class)
{
    enum hs_ruby_type type = hs_ruby_type_of(ruby, class);
    bool has_one = type == HS_RUBY_CLASS || type == HS_RUBY_MODULE || type == HS_RUBY_INCLUDED_MODULE;
    return has_one ? hs_ruby_word(ruby, class + ruby->layout->class.super) : 0;
}

/* In 3.1, a class has a table from IDs to indexes. A singleton class has none, and uses its superclass's. */
static const GArray *keys_of(struct hs_ruby *ruby, uint64_t class)
{
    GArray *keys = g_hash_table_lookup(ruby->class_keys, GSIZE_TO_POINTER(class));
    if (keys)
        return keys;
    keys = g_array_new(false, true, sizeof(uint64_t));
    g_hash_table_insert(ruby->class_keys, GSIZE_TO_POINTER(class), keys);
    for (int i = 0; class && !hs_ruby_class_field(ruby, class, 0) && i < MOST_ANCESTORS; i++)
        class = hs_ruby_superclass(ruby, class);
    for (struct hs_ruby_entries at = hs_ruby_table(ruby, hs_ruby_class_field(ruby, class, 0));
         hs_ruby_next(ruby, &at);) {
        uint32_t index = hs_reader_number(ruby->reader, at.value, 4);
        if (index >= MOST_CLASS_KEYS)
            continue;
        g_array_set_size(keys, MAX(keys->len, index + 1));
        g_array_index(keys, uint64_t, index) = at.key;
    }
    return keys;
}

static struct hs_ruby_entries by_index(struct hs_ruby *ruby, uint64_t object, uint64_t values, uint64_t count)
{
    return (struct hs_ruby_entries){.kind = HS_RUBY_BY_INDEX,
                                    .buffers = {values},
                                    .values = values,
                                    .left = hs_reader_fit(ruby->reader, values, count, HS_WORD),
                                    .keys = keys_of(ruby, hs_ruby_word(ruby, object + HS_RUBY_OBJECT_CLASS))};
}

/* An object whose variables came in too many orders has a table instead of an array. */
static struct hs_ruby_entries by_shape(const struct hs_ruby *ruby, uint64_t flags, uint64_t values, uint64_t table)
{
    enum { LAST_ROOT_SHAPE = 1 };
    const struct hs_ruby_layout *layout = ruby->layout;
    uint64_t id = flags >> SHAPE_SHIFT & SHAPE_ID_MASK, shape = ruby->shapes + id * layout->shape.bytes;
    if (layout->version >= 40
            ? id <= LAST_ROOT_SHAPE && flags & FIELDS_ARE_APART
            : hs_reader_number(ruby->reader, shape + layout->shape.type, 1) == layout->shape.too_complex) {
        struct hs_ruby_entries entries = hs_ruby_table(ruby, table);
        if (entries.buffers[0])
            return entries;
        if (layout->version == 32)
            return hs_ruby_id_table(ruby, table);
    }
    return (struct hs_ruby_entries){.kind = HS_RUBY_BY_SHAPE,
                                    .buffers = {values},
                                    .values = values,
                                    .left = hs_reader_fit(ruby->reader, values, UINT32_MAX, HS_WORD),
                                    .shape = shape};
}

static struct hs_ruby_entries own_variables(struct hs_ruby *ruby, uint64_t object)
{
    enum { OLD_VALUES = 24, OLD_EMBEDDED = 3 };
    uint64_t flags = hs_ruby_word(ruby, object), body = object + HS_RUBY_BODY, first = hs_ruby_word(ruby, body);
    bool is_embedded = ruby->layout->version >= 40 ? !(flags & FIELDS_ARE_APART) : flags & IS_EMBEDDED;
    if (ruby->layout->version > 31)
        return by_shape(ruby, flags, is_embedded ? body : first, first);
    return is_embedded ? by_index(ruby, object, body, OLD_EMBEDDED)
                       : by_index(ruby, object, hs_ruby_word(ruby, object + OLD_VALUES), first & UINT32_MAX);
}

struct hs_ruby_entries hs_ruby_variables(struct hs_ruby *ruby, uint64_t object)
{
    unsigned version = ruby->layout->version;
    uint64_t flags = hs_ruby_word(ruby, object), type = flags & HS_RUBY_TYPE_MASK;
    if (type == HS_RUBY_OBJECT || (version >= 40 && hs_ruby_internal_kind(ruby, object) == HS_RUBY_FIELDS))
        return own_variables(ruby, object);
    bool is_class = type == HS_RUBY_CLASS || type == HS_RUBY_MODULE;
    uint64_t place = is_class
                         ? hs_ruby_class_field(ruby, object, ruby->layout->class.variables)
                         : GPOINTER_TO_SIZE(g_hash_table_lookup(ruby->generic_variables, GSIZE_TO_POINTER(object)));
    if (!place || (version >= 40 && hs_ruby_internal_kind(ruby, place) != HS_RUBY_FIELDS))
        return (struct hs_ruby_entries){0};
    if (version >= 40) /* they are an object of their own */
        return own_variables(ruby, place);
    if (is_class)
        return version == 31 ? hs_ruby_table(ruby, place) : by_shape(ruby, flags, place, place);
    uint64_t first = hs_ruby_word(ruby, place);
    struct hs_ruby_entries entries = version == 31 ? by_index(ruby, object, place + HS_WORD, first & UINT32_MAX)
                                                   : by_shape(ruby, flags, place + HS_WORD, first);
    entries.buffers[G_N_ELEMENTS(entries.buffers) - 1] = place;
    return entries;
}

static enum hs_ruby_data_kind data_kind(const struct hs_ruby *ruby, uint64_t type)
{
    static const struct {
        const char *name;
        enum hs_ruby_data_kind kind;
    } kinds[] = {
        {"proc", HS_RUBY_CLOSURE}, {"binding", HS_RUBY_CLOSURE}, {"VM/thread", HS_RUBY_THREAD},
        {"fiber", HS_RUBY_FIBER},  {"weakmap", HS_RUBY_WEAK},    {"VM/concurrent_set", HS_RUBY_WEAK},
    };
    g_autofree char *name = hs_reader_text(ruby->reader, hs_ruby_word(ruby, type), HS_LONGEST_SCRIPT_NAME);
    for (size_t i = 0; hs_area_has(ruby->image->range, type) && i < G_N_ELEMENTS(kinds); i++)
        if (g_str_equal(name, kinds[i].name))
            return kinds[i].kind;
    return HS_RUBY_OTHER_DATA;
}

enum hs_ruby_data_kind hs_ruby_data(struct hs_ruby *ruby, uint64_t object, uint64_t *data)
{
    enum { SECOND = 24, DATA = 32, TYPED_AND_EMBEDDED = 3 };
    uint64_t second = hs_ruby_word(ruby, object + SECOND);
    bool is_new = ruby->layout->version >= 40, is_embedded = is_new ? second & 1 : second == TYPED_AND_EMBEDDED;
    uint64_t type = is_new ? second & ~UINT64_C(1) : hs_ruby_word(ruby, object + HS_RUBY_BODY);
    *data = is_embedded ? object + DATA : hs_ruby_word(ruby, object + DATA);
    enum hs_ruby_data_kind kind = GPOINTER_TO_UINT(g_hash_table_lookup(ruby->data_kinds, GSIZE_TO_POINTER(type)));
    if (!kind) {
        kind = data_kind(ruby, type);
        g_hash_table_insert(ruby->data_kinds, GSIZE_TO_POINTER(type), GUINT_TO_POINTER(kind));
    }
    return kind;
}
