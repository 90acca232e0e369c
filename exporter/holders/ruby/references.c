/* The references of each object, as the collector would mark them, and the buffers that it owns. What an extension or
 * the interpreter keeps in C structures is guessed. */
#include "exporter/holders/ruby/ruby.h"

enum { IS_EMBEDDED = 1 << 13, STRING_IS_APART = 1 << 13, MOST_ANCESTORS = 1024 };

static void refer_area(struct hs_ruby *ruby, struct hs_area items)
{
    hs_reader_refer_all(ruby->reader, items.start, (items.end - items.start) / HS_WORD, HS_STEP_ITEM);
}

/* A copy or a slice may share the contents of a hidden original, which then stands where its capacity would. */
static bool refer_original(struct hs_ruby *ruby, uint64_t place)
{
    uint32_t original = hs_reader_object(ruby->reader, hs_ruby_word(ruby, place));
    if (original != HS_NONE)
        hs_reader_edge(ruby->reader, original, HS_STEP_NONE);
    return original != HS_NONE;
}

static void refer_array(struct hs_ruby *ruby, uint64_t array, uint64_t flags)
{
    enum { CAPACITY = 24 };
    if (!(flags & IS_EMBEDDED) && refer_original(ruby, array + CAPACITY))
        return;
    struct hs_area items = hs_ruby_items(ruby, array);
    hs_reader_own(ruby->reader, items.start);
    refer_area(ruby, items);
}

static void refer_hash(struct hs_ruby *ruby, uint64_t hash, uint64_t flags)
{
    enum { HAS_TABLE = 1 << 15, BOUND_SHIFT = 20, BOUND_MASK = 15, SECOND = 24, PAIRS = 32, PAIR_BYTES = 16 };
    struct hs_script_reader *reader = ruby->reader;
    bool is_embedded = ruby->layout->version >= 33;
    uint64_t first = hs_ruby_word(ruby, hash + HS_RUBY_BODY);
    hs_reader_refer(reader, is_embedded ? first : hs_ruby_word(ruby, hash + SECOND), ruby->default_step);
    if (flags & HAS_TABLE) {
        struct hs_ruby_entries at = hs_ruby_table(ruby, is_embedded ? hash + SECOND : first);
        hs_ruby_own_buffers(ruby, &at);
        while (hs_ruby_next(ruby, &at)) {
            hs_reader_refer(reader, at.key, ruby->key_step);
            hs_reader_refer(reader, at.value, HS_STEP_ITEM);
        }
        return;
    }
    uint64_t pairs = is_embedded ? hash + PAIRS : first;
    hs_reader_own(reader, pairs);
    for (uint64_t i = hs_reader_fit(reader, pairs, flags >> BOUND_SHIFT & BOUND_MASK, PAIR_BYTES); i-- > 0;) {
        hs_reader_refer(reader, hs_ruby_word(ruby, pairs + i * PAIR_BYTES), ruby->key_step);
        hs_reader_refer(reader, hs_ruby_word(ruby, pairs + i * PAIR_BYTES + HS_WORD), HS_STEP_ITEM);
    }
}

static uint64_t members_of(struct hs_ruby *ruby, uint64_t class)
{
    void *members = NULL;
    if (g_hash_table_lookup_extended(ruby->members, GSIZE_TO_POINTER(class), NULL, &members))
        return GPOINTER_TO_SIZE(members);
    uint64_t ancestor = class;
    for (int i = 0; ancestor && !members && i < MOST_ANCESTORS; i++, ancestor = hs_ruby_superclass(ruby, ancestor))
        members = GSIZE_TO_POINTER(hs_ruby_property(ruby, ancestor, "__members__"));
    g_hash_table_insert(ruby->members, GSIZE_TO_POINTER(class), members);
    return GPOINTER_TO_SIZE(members);
}

static void refer_struct(struct hs_ruby *ruby, uint64_t object, uint64_t flags)
{
    enum { LENGTH_SHIFT = 13, VALUES = 24, FIELDS = 32, SYMBOL_BITS = 8, SYMBOL_TAG = 0xc };
    uint64_t embedded = flags >> LENGTH_SHIFT & (ruby->layout->version <= 32 ? 3 : 127);
    uint64_t values = embedded ? object + HS_RUBY_BODY : hs_ruby_word(ruby, object + VALUES);
    uint64_t count =
        hs_reader_fit(ruby->reader, values, embedded ?: hs_ruby_word(ruby, object + HS_RUBY_BODY), HS_WORD);
    uint64_t members = members_of(ruby, hs_ruby_word(ruby, object + HS_RUBY_OBJECT_CLASS));
    hs_reader_own(ruby->reader, values);
    for (uint64_t i = 0; i < count; i++) {
        uint64_t symbol = hs_ruby_item(ruby, members, i); /* one that was made from data is an object instead */
        hs_reader_refer(ruby->reader, hs_ruby_word(ruby, values + i * HS_WORD),
                        (symbol & UINT8_MAX) == SYMBOL_TAG ? hs_ruby_step(ruby, symbol >> SYMBOL_BITS) : HS_STEP_ITEM);
    }
    uint64_t fields = hs_ruby_word(ruby, embedded ? values + count * HS_WORD : object + FIELDS);
    if (ruby->layout->version >= 40 && hs_ruby_internal_kind(ruby, fields) == HS_RUBY_FIELDS &&
        hs_ruby_word(ruby, fields + HS_RUBY_OBJECT_CLASS) == object)
        hs_reader_refer(ruby->reader, fields, HS_STEP_NONE);
}

static void refer_constants(struct hs_ruby *ruby, uint64_t table, bool with_values)
{
    enum { VALUE = 8, FILE_NAME = 16 };
    struct hs_ruby_entries at = hs_ruby_id_table(ruby, table);
    hs_ruby_own_buffers(ruby, &at);
    while (hs_ruby_next(ruby, &at)) {
        hs_reader_own(ruby->reader, at.value);
        hs_reader_refer(ruby->reader, hs_ruby_word(ruby, at.value + FILE_NAME), HS_STEP_NONE);
        g_autofree char *name = with_values ? hs_ruby_id_text(ruby, at.key) : NULL;
        if (with_values)
            hs_reader_refer(ruby->reader, hs_ruby_word(ruby, at.value + VALUE),
                            hs_reader_name(ruby->reader, "::%s", name ?: "?"));
    }
}

/* An included module shares its tables with the module itself. The lists of subclasses keep none of them alive. */
static void refer_class(struct hs_ruby *ruby, uint64_t class, bool is_included, bool is_namespace)
{
    enum { SUBCLASS_FIELDS = 3 * HS_WORD };
    struct hs_script_reader *reader = ruby->reader;
    const struct hs_ruby_layout *layout = ruby->layout;
    for (uint64_t offset = HS_RUBY_BODY; offset < layout->class.extension; offset += HS_WORD)
        hs_reader_guess(reader, hs_ruby_word(ruby, class + offset), HS_STEP_NONE);
    if (layout->version == 31)
        hs_reader_own(reader, hs_ruby_word(ruby, class + layout->class.extension));
    for (unsigned offset = 0; offset < layout->class.end; offset += HS_WORD) {
        uint64_t word = hs_ruby_class_field(ruby, class, offset);
        if (offset - layout->class.subclasses < SUBCLASS_FIELDS)
            hs_ruby_own_weak(ruby, word, layout->version >= 40);
        else if (offset == layout->class.constants && !is_included)
            refer_constants(ruby, word, !is_namespace);
        else if (offset == layout->class.variables)
            hs_reader_refer(reader, word, HS_STEP_NONE);
        else if (offset != layout->class.constants)
            hs_reader_guess(reader, word, HS_STEP_NONE);
    }
}

static void guess_slot(struct hs_ruby *ruby, uint32_t block, uint64_t from)
{
    struct hs_area slot = hs_block_range(hs_block_at(ruby->reader->heap, block));
    hs_reader_guess_all(ruby->reader, (struct hs_area){slot.start + from, slot.end});
}

/* A Proc and a Binding both start with their self and their environment. */
static void refer_data(struct hs_ruby *ruby, uint32_t block)
{
    enum { CLOSURE_BYTES = 40 };
    struct hs_script_reader *reader = ruby->reader;
    uint64_t data;
    enum hs_ruby_data_kind kind = hs_ruby_data(ruby, hs_reader_address(reader, block), &data);
    if (kind == HS_RUBY_CLOSURE) {
        hs_reader_own(reader, data);
        hs_reader_refer(reader, hs_ruby_word(ruby, data), ruby->self_step);
        hs_reader_refer(reader, hs_ruby_environment(ruby, hs_ruby_word(ruby, data + HS_WORD)), HS_STEP_NONE);
        hs_reader_refer_all(reader, data + HS_WORD, CLOSURE_BYTES / HS_WORD - 1, HS_STEP_NONE);
    } else if (kind == HS_RUBY_FIBER) {
        hs_ruby_refer_fiber(ruby, data);
    }
    if (kind != HS_RUBY_WEAK && kind != HS_RUBY_CLOSURE)
        guess_slot(ruby, block, HS_RUBY_BODY);
    else if (ruby->layout->version >= 40)
        hs_reader_refer_all(reader, hs_reader_address(reader, block) + HS_RUBY_BODY, 1, HS_STEP_NONE);
}

static void refer_variables(struct hs_ruby *ruby, uint64_t object, bool with_values)
{
    bool is_own = hs_ruby_type_of(ruby, object) == HS_RUBY_OBJECT || hs_ruby_type_of(ruby, object) == HS_RUBY_INTERNAL;
    if (ruby->layout->version >= 40 && !is_own) {
        hs_reader_refer(ruby->reader,
                        GPOINTER_TO_SIZE(g_hash_table_lookup(ruby->generic_variables, GSIZE_TO_POINTER(object))),
                        HS_STEP_NONE);
        return;
    }
    struct hs_ruby_entries at = hs_ruby_variables(ruby, object);
    hs_ruby_own_buffers(ruby, &at);
    while (with_values && hs_ruby_next(ruby, &at))
        if (hs_reader_object(ruby->reader, at.value) != HS_NONE)
            hs_reader_refer(ruby->reader, at.value, hs_ruby_step(ruby, at.key));
}

static void refer_internal(struct hs_ruby *ruby, uint32_t block, bool is_namespace)
{
    uint64_t object = hs_reader_address(ruby->reader, block);
    unsigned kind = hs_ruby_internal_kind(ruby, object);
    if (kind == HS_RUBY_ENVIRONMENT)
        hs_ruby_refer_environment(ruby, object, !is_namespace);
    else if (kind == HS_RUBY_FIELDS && ruby->layout->version >= 40)
        refer_variables(ruby, object, !is_namespace);
    else if (kind != ruby->layout->call_cache && kind != ruby->layout->call_cache + 1u)
        guess_slot(ruby, block, HS_WORD);
}

static void search(struct hs_ruby *ruby, uint32_t block)
{
    enum { STRING_LETTERS = 24, STRING_CAPACITY = 32 };
    struct hs_script_reader *reader = ruby->reader;
    uint64_t object = hs_reader_address(reader, block), flags = hs_ruby_word(ruby, object);
    enum hs_ruby_type type = flags & HS_RUBY_TYPE_MASK;
    bool is_namespace = hs_reader_block(reader, block)->state & HS_RUBY_NAMESPACE;
    hs_reader_from_block(reader, block);
    switch (type) {
    case HS_RUBY_ZOMBIE:
    case HS_RUBY_MOVED:
        return;
    case HS_RUBY_INTERNAL:
        refer_internal(ruby, block, is_namespace);
        return;
    case HS_RUBY_OBJECT:
    case HS_RUBY_FLOAT:
        break;
    case HS_RUBY_STRING:
        if (flags & STRING_IS_APART && !refer_original(ruby, object + STRING_CAPACITY))
            hs_reader_own(reader, hs_ruby_word(ruby, object + STRING_LETTERS));
        break;
    case HS_RUBY_ARRAY:
        refer_array(ruby, object, flags);
        break;
    case HS_RUBY_HASH:
        refer_hash(ruby, object, flags);
        break;
    case HS_RUBY_STRUCT:
        refer_struct(ruby, object, flags);
        break;
    case HS_RUBY_CLASS:
    case HS_RUBY_MODULE:
    case HS_RUBY_INCLUDED_MODULE:
        refer_class(ruby, object, type == HS_RUBY_INCLUDED_MODULE, is_namespace);
        break;
    case HS_RUBY_DATA:
        refer_data(ruby, block);
        break;
    default:
        guess_slot(ruby, block, HS_RUBY_BODY);
    }
    refer_variables(ruby, object, !is_namespace);
    uint32_t class = hs_reader_object(reader, hs_ruby_word(ruby, object + HS_RUBY_OBJECT_CLASS));
    if (class != HS_NONE && !(hs_reader_block(reader, class)->state & HS_RUBY_NAMESPACE))
        hs_reader_edge(reader, class, ruby->class_step);
}

void hs_ruby_add_references(struct hs_ruby *ruby)
{
    for (uint32_t block = 0; block < ruby->reader->heap->blocks->len; block++)
        if (hs_reader_block(ruby->reader, block)->is_object)
            search(ruby, block);
}

/* NOLINTNEXTLINE(misc-no-recursion): `depth` is small. */
void hs_ruby_own_weak(const struct hs_ruby *ruby, uint64_t address, int depth)
{
    struct hs_script_reader *reader = ruby->reader;
    uint32_t block = hs_heap_find(reader->heap, address);
    if (block == HS_NONE || hs_reader_block(reader, block)->type || hs_reader_address(reader, block) != address)
        return;
    hs_reader_own(reader, address);
    for (struct hs_cursor at = hs_cursor_over(hs_block_range(hs_block_at(reader->heap, block)));
         depth > 0 && hs_snapshot_next(reader->heap->snapshot, &at);)
        hs_ruby_own_weak(ruby, at.value, depth - 1);
}

void hs_ruby_add_weak_maps(struct hs_ruby *ruby)
{
    enum { DEPTH = 3 }; /* the map, its tables, their entries, and the pairs that those point to */
    struct hs_script_reader *reader = ruby->reader;
    for (uint32_t block = 0; block < reader->heap->blocks->len; block++) {
        uint64_t object = hs_reader_address(reader, block), data;
        if (!hs_reader_block(reader, block)->is_object ||
            (hs_ruby_word(ruby, object) & HS_RUBY_TYPE_MASK) != HS_RUBY_DATA ||
            hs_ruby_data(ruby, object, &data) != HS_RUBY_WEAK)
            continue;
        search(ruby, block);
        for (struct hs_cursor at = hs_cursor_over(hs_block_range(hs_block_at(reader->heap, block)));
             hs_snapshot_next(reader->heap->snapshot, &at);)
            hs_ruby_own_weak(ruby, at.value, DEPTH);
    }
}
