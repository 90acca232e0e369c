/* The references of each object, as its type's tp_traverse would give them, and the buffers that it owns. */
#include "exporter/holders/python/python.h"

/* setattr makes attributes out of data, so a key is shown only if some code uses it as a name. */
static uint32_t attribute_step(struct hs_python *python, uint64_t key)
{
    uint32_t block = hs_reader_object(python->reader, key);
    bool is_name = block == HS_NONE || hs_reader_block(python->reader, block)->state & HS_PYTHON_IN_CODE;
    return is_name ? hs_python_step(python, key) : python->unnamed_step;
}

static void refer_attributes(struct hs_python *python, uint64_t dict)
{
    uint32_t block = hs_reader_object(python->reader, dict);
    if (block == HS_NONE)
        return;
    hs_reader_block(python->reader, block)->state |= HS_PYTHON_ATTRIBUTES;
    hs_reader_edge(python->reader, block, HS_STEP_NONE);
}

static void refer_values(struct hs_python *python, const struct hs_python_type *type, uint64_t values)
{
    uint64_t keys = hs_python_field(python, type->address, python->layout.class.shared_keys);
    hs_reader_own(python->reader, values);
    for (struct hs_python_entries at = hs_python_entries_in(python, keys, values); hs_python_next(python, &at);)
        if (at.value)
            hs_reader_refer(python->reader, at.value, attribute_step(python, at.key));
}

/* From 3.11, most instances have an array of values, and get a dict only if somebody asks for it. */
static void refer_managed_dict(struct hs_python *python, const struct hs_python_type *type, uint64_t object)
{
    enum { VALUES_ARE_VALID = 3 };
    struct hs_script_reader *reader = python->reader;
    uint64_t place = object - (python->layout.header ? 1 : 3) * HS_WORD, dict = hs_reader_word(reader, place);
    uint64_t values = 0;
    if (python->layout.minor == 11)
        values = hs_reader_word(reader, place - HS_WORD);
    else if (python->layout.minor == 12 && dict & 1)
        values = dict + 1;
    else if (type->flags & HS_PYTHON_HAS_INLINE_VALUES &&
             hs_reader_number(reader, object + type->size + VALUES_ARE_VALID, 1))
        values = object + type->size;
    if (values)
        refer_values(python, type, values);
    refer_attributes(python, dict);
}

static void refer_dict(struct hs_python *python, uint64_t dict, unsigned state)
{
    struct hs_script_reader *reader = python->reader;
    struct hs_python_entries at = hs_python_entries_of(python, dict);
    hs_reader_own(reader, at.keys);
    hs_reader_own(reader, at.values);
    uint32_t values = hs_heap_find(reader->heap, at.values);
    if (state & HS_PYTHON_NAMESPACE || (values != HS_NONE && hs_reader_block(reader, values)->is_object))
        return; /* the roots have the values, or else the instance that they lie in */
    while (hs_python_next(python, &at)) {
        if (!at.value)
            continue;
        if (!at.values)
            hs_reader_refer(reader, at.key, python->key_step);
        hs_reader_refer(reader, at.value, state & HS_PYTHON_ATTRIBUTES ? attribute_step(python, at.key) : HS_STEP_ITEM);
    }
}

static void refer_set(struct hs_python *python, uint64_t set)
{
    enum { MASK = 32, TABLE = 40, ENTRY_BYTES = 16 };
    uint64_t table = hs_python_field(python, set, TABLE);
    uint64_t count = hs_reader_fit(python->reader, table, hs_python_field(python, set, MASK) + 1, ENTRY_BYTES);
    hs_reader_own(python->reader, table);
    for (uint64_t i = 0; i < count; i++)
        hs_reader_refer(python->reader, hs_reader_word(python->reader, table + i * ENTRY_BYTES), HS_STEP_ITEM);
}

/* A chain of blocks, in which the places outside the deque's two ends are stale. */
static void refer_deque(struct hs_python *python, uint64_t deque)
{
    enum { LEFT_BLOCK = 24, LEFT_INDEX = 40, SPARE_COUNT = 72, SPARES = 80, MOST_SPARES = 16 };
    enum { ITEMS = 8, BLOCK_ITEMS = 64, NEXT = ITEMS + BLOCK_ITEMS * HS_WORD };
    struct hs_script_reader *reader = python->reader;
    uint64_t left = hs_python_field(python, deque, HS_PYTHON_LENGTH);
    uint64_t index = hs_python_field(python, deque, LEFT_INDEX) % BLOCK_ITEMS;
    for (uint64_t chunk = hs_python_field(python, deque, LEFT_BLOCK);; chunk = hs_reader_word(reader, chunk + NEXT)) {
        uint32_t block = hs_heap_find(reader->heap, chunk);
        if (block == HS_NONE || hs_reader_block(reader, block)->type)
            break;
        uint64_t count = MIN(left, BLOCK_ITEMS - index);
        hs_reader_own(reader, chunk);
        hs_reader_refer_all(reader, chunk + ITEMS + index * HS_WORD, count, HS_STEP_ITEM);
        index = 0;
        if (!(left -= count))
            break;
    }
    uint64_t spares = python->layout.minor >= 11 ? hs_python_field(python, deque, SPARE_COUNT) : 0;
    for (uint64_t i = 0; i < MIN(spares, MOST_SPARES); i++)
        hs_reader_own(reader, hs_python_field(python, deque, SPARES + i * HS_WORD));
}

/* Its letters, unless they follow it, and copies of them in other encodings. */
static void refer_string(struct hs_python *python, uint64_t string)
{
    enum { STATE = 32, WIDE_COPY = 40, IS_COMPACT = 1 << 3, IS_ASCII = 1 << 4 };
    const struct hs_python_layout *layout = &python->layout;
    uint64_t state = hs_python_field(python, string, STATE) >> layout->width_shift;
    if (layout->minor <= 11)
        hs_reader_own(python->reader, hs_python_field(python, string, WIDE_COPY));
    if (!(state & IS_ASCII))
        hs_reader_own(python->reader, hs_python_field(python, string, layout->ascii_letters + HS_WORD));
    if (!(state & IS_COMPACT))
        hs_reader_own(python->reader, hs_python_field(python, string, layout->other_letters));
}

static void refer_shared_keys(struct hs_python *python, uint64_t class)
{
    uint64_t keys = hs_python_field(python, class, python->layout.class.shared_keys);
    hs_reader_own(python->reader, keys);
    for (struct hs_python_entries at = hs_python_entries_in(python, keys, 0); keys && hs_python_next(python, &at);)
        hs_reader_refer(python->reader, at.key, HS_STEP_NONE);
}

/* One of its fields is a dict that has a dict of attributes for each thread. */
static void name_thread_locals(struct hs_python *python, const struct hs_python_type *type, uint64_t local)
{
    for (guint i = 0; i < type->fields->len; i++) {
        uint64_t field =
            hs_reader_word(python->reader, local + g_array_index(type->fields, struct hs_python_field, i).offset);
        for (struct hs_python_entries at = hs_python_entries_of(python, field); hs_python_next(python, &at);) {
            uint32_t block = hs_reader_object(python->reader, at.value);
            if (block != HS_NONE)
                hs_reader_block(python->reader, block)->state |= HS_PYTHON_ATTRIBUTES;
        }
    }
}

static void refer_by_shape(struct hs_python *python, const struct hs_python_type *type, uint32_t block)
{
    enum { LIST_ITEMS = 24, WEAK_CALLBACK = 24, FRAME_DATA = 24 };
    struct hs_script_reader *reader = python->reader;
    const struct hs_python_layout *layout = &python->layout;
    uint64_t object = hs_reader_address(reader, block), length = hs_python_field(python, object, HS_PYTHON_LENGTH);
    switch (type->shape) {
    case HS_PYTHON_STRING:
        refer_string(python, object);
        break;
    case HS_PYTHON_TUPLE:
        hs_reader_refer_all(reader, object + layout->header + layout->tuple_items, MAX(length, type->hidden_items),
                            HS_STEP_ITEM);
        break;
    case HS_PYTHON_LIST:
        hs_reader_own(reader, hs_python_field(python, object, LIST_ITEMS));
        hs_reader_refer_all(reader, hs_python_field(python, object, LIST_ITEMS), length, HS_STEP_ITEM);
        break;
    case HS_PYTHON_DICT:
        refer_dict(python, object, hs_reader_block(reader, block)->state);
        break;
    case HS_PYTHON_SET:
        refer_set(python, object);
        break;
    case HS_PYTHON_DEQUE:
        refer_deque(python, object);
        break;
    case HS_PYTHON_WEAK_REFERENCE:
        hs_reader_refer(reader, hs_python_field(python, object, WEAK_CALLBACK), HS_STEP_NONE);
        break;
    case HS_PYTHON_CLASS:
        refer_shared_keys(python, object);
        break;
    case HS_PYTHON_FRAME: {
        /* From 3.11 it has the frame's data only once the call has ended, as in a traceback. */
        uint64_t frame = layout->minor >= 11 ? hs_python_field(python, object, FRAME_DATA) : object;
        if (hs_heap_find(reader->heap, frame) == block)
            hs_python_refer_frame(python, frame);
        break;
    }
    case HS_PYTHON_GENERATOR:
        if (layout->minor >= 11 && hs_python_generator_frame(python, object))
            hs_python_refer_frame(python, hs_python_generator_frame(python, object));
        break;
    case HS_PYTHON_THREAD_LOCAL:
        name_thread_locals(python, type, object);
        break;
    case HS_PYTHON_OTHER:
        if (type->item_size)
            hs_reader_refer_all(reader, object + type->size, length * type->item_size / HS_WORD, HS_STEP_ITEM);
        break;
    default:
        break;
    }
}

/* A negative offset counts from the end of an object with items. */
static uint64_t dict_place(struct hs_python *python, const struct hs_python_type *type, uint64_t object)
{
    if (type->dict_offset > 0)
        return object + (uint64_t)type->dict_offset;
    uint64_t length = hs_python_field(python, object, HS_PYTHON_LENGTH);
    uint64_t size = type->size + MIN(length, -length) * type->item_size;
    return object + ((size + HS_WORD - 1) & -(uint64_t)HS_WORD) + (uint64_t)type->dict_offset;
}

static void refer_fields(struct hs_python *python, const struct hs_python_type *type, uint64_t object)
{
    struct hs_script_reader *reader = python->reader;
    for (guint i = 0; i < type->fields->len; i++) {
        struct hs_python_field field = g_array_index(type->fields, struct hs_python_field, i);
        uint64_t word = hs_reader_word(reader, object + field.offset);
        uint32_t target = type->shape == HS_PYTHON_TASK ? hs_reader_object(reader, word) : HS_NONE;
        if (target == HS_NONE || !(hs_reader_block(reader, target)->state & HS_PYTHON_RUN_BY_TASK))
            hs_reader_guess(reader, word, field.step);
    }
}

static void search(struct hs_python *python, const struct hs_python_type *type, uint32_t block)
{
    struct hs_script_reader *reader = python->reader;
    uint64_t object = hs_reader_address(reader, block);
    hs_reader_block(reader, block)->state |= HS_PYTHON_SEARCHED;
    hs_reader_from_block(reader, block);
    refer_by_shape(python, type, block);
    refer_fields(python, type, object);
    if (type->flags & HS_PYTHON_HAS_MANAGED_DICT)
        refer_managed_dict(python, type, object);
    else if (type->dict_offset)
        refer_attributes(python, hs_reader_word(reader, dict_place(python, type, object)));
    if (type->block != HS_NONE)
        hs_reader_edge(reader, type->block, python->class_step);
    if (type->shape == HS_PYTHON_FUNCTION)
        hs_python_refer_closure(python, hs_python_field(python, object, python->layout.function.closure),
                                hs_python_field(python, object, python->layout.function.code));
}

void hs_python_add_references(struct hs_python *python)
{
    struct hs_script_reader *reader = python->reader;
    /* Dicts and tuples come last, since their steps depend on who has them. */
    for (int last = 0; last <= 1; last++) {
        for (uint32_t block = 0; block < reader->heap->blocks->len; block++) {
            const struct hs_script_block *known = hs_reader_block(reader, block);
            if (!known->is_object || known->state & HS_PYTHON_SEARCHED)
                continue;
            const struct hs_python_type *type = hs_python_type_of(python, hs_reader_address(reader, block));
            bool is_bare = type->block == HS_NONE && !type->dict_offset;
            if (last || !is_bare || (type->shape != HS_PYTHON_DICT && type->shape != HS_PYTHON_TUPLE))
                search(python, type, block);
        }
    }
}
