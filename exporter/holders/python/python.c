/* Finds Python's objects among the blocks, runs the other steps, and tells garbage as Python's collector would. */
#include "exporter/holders/python/python.h"

enum { LONGEST_PREFIX = 32, PREFIX_STEP = 16, DEBUG_PREFIX = 16 };
#define IMMORTAL (INT64_C(1) << 30)

/* 0 for what is no count. It is IMMORTAL for an object that is never freed, or whose count is kept elsewhere. */
static int64_t reference_count(struct hs_python *python, uint64_t object)
{
    enum { LOCAL_COUNT = 12, SHARED_COUNT = 16, SHARED_FLAG_BITS = 2 };
    struct hs_script_reader *reader = python->reader;
    uint64_t word = hs_reader_word(reader, object);
    if (python->layout.header)
        word = hs_reader_number(reader, object + LOCAL_COUNT, 4) +
               (uint64_t)((int64_t)hs_reader_word(reader, object + SHARED_COUNT) >> SHARED_FLAG_BITS);
    else if (python->layout.minor >= 14 && (word >> 32 & UINT16_MAX) == 0) /* flags lie above */
        word = (uint32_t)word;
    else if (word > UINT32_MAX)
        return 0;
    return (int64_t)word < 0 ? 0 : MIN((int64_t)word, IMMORTAL);
}

/* PYTHONMALLOC=debug puts the size and a guard before each block. */
static unsigned debug_prefix(struct hs_python *python, uint64_t start)
{
    return hs_reader_word(python->reader, start + HS_WORD) >> 8 == UINT64_C(0xfdfdfdfdfdfdfd) ? DEBUG_PREFIX : 0;
}

/* An array of references can start with an object and a type. Where the program lies low, the first passes for a
 * count. */
static bool is_reference(struct hs_python *python, uint64_t word)
{
    return word % HS_WORD == 0 && hs_python_type_of(python, word);
}

static void identify(struct hs_python *python, uint32_t block)
{
    struct hs_script_reader *reader = python->reader;
    struct hs_area range = hs_block_range(hs_block_at(reader->heap, block));
    uint64_t start = range.start + debug_prefix(python, range.start);
    start += debug_prefix(python, start); /* a large block passes through two such allocators */
    for (unsigned prefix = 0; prefix <= LONGEST_PREFIX; prefix += PREFIX_STEP) {
        uint64_t object = start + prefix;
        if (object + python->layout.header + HS_PYTHON_FIELDS > range.end)
            return;
        int64_t count = reference_count(python, object);
        struct hs_python_type *type = count ? hs_python_type_of(python, object) : NULL;
        if (!type || type->prefix != prefix || is_reference(python, hs_reader_word(reader, object)))
            continue;
        /* Strings, and times without a zone, are shorter than their types say. */
        if (type->flags & HS_PYTHON_IS_COLLECTED && type->shape != HS_PYTHON_FRAME && object + type->size > range.end)
            continue;
        *hs_reader_block(reader, block) = (struct hs_script_block){
            .type = hs_python_type_name(python, type), .is_object = true, .offset = (uint8_t)(object - range.start)};
        python->unexplained[block] = count;
        return;
    }
}

static void mark_names_in_code(struct hs_python *python)
{
    struct hs_script_reader *reader = python->reader;
    for (uint32_t block = 0; block < reader->heap->blocks->len; block++) {
        uint64_t code = hs_reader_address(reader, block);
        if (!hs_reader_block(reader, block)->is_object || hs_python_shape_of(python, code) != HS_PYTHON_CODE)
            continue;
        uint64_t names = hs_python_field(python, code, python->layout.code.names);
        for (uint64_t i = hs_python_tuple_length(python, names); i-- > 0;) {
            uint32_t name = hs_reader_object(reader, hs_python_tuple_item(python, names, i));
            if (name != HS_NONE)
                hs_reader_block(reader, name)->state |= HS_PYTHON_IN_CODE;
        }
    }
}

static void explain(struct hs_python *python, const GArray *edges)
{
    for (guint i = 0; i < edges->len; i++)
        python->unexplained[g_array_index(edges, struct hs_reference, i).block & ~HS_EDGE_DOUBTFUL]--;
}

/* An object with more references than were found is held by C code, or else its count has leaked. Such objects and
 * the roots keep alive all that the collector would. */
static void add_leaks_and_garbage(struct hs_python *python)
{
    struct hs_script_reader *reader = python->reader;
    uint32_t count = reader->heap->blocks->len;
    g_autofree bool *live = hs_large_array(bool, count + 1);
    hs_reader_mark(reader, live);
    hs_reader_from_root(reader, HS_RANK_LAST, HS_HOLDER_LEAKED, "(references that C code never released)");
    for (uint32_t block = 0; block < count; block++)
        if (!live[block] && python->unexplained[block] > 0)
            hs_reader_edge(reader, block, HS_STEP_NONE);
    hs_reader_mark(reader, live);
    hs_reader_add_garbage(reader, live);
}

static bool read_objects(struct hs_python *python, GError **error)
{
    struct hs_script_reader *reader = python->reader;
    for (uint32_t block = 0; block < reader->heap->blocks->len; block++)
        identify(python, block);
    mark_names_in_code(python);
    if (!hs_python_add_variables(python))
        return hs_fail(error, "no sys.modules was found; it is starting or ending, or has an unknown allocator");
    hs_python_add_tasks(python);
    if (!hs_python_add_threads(python))
        return hs_fail(error, "this build keeps its threads in a way that is unknown to heapsip");
    hs_python_add_references(python);
    explain(python, reader->edges);
    for (guint i = 0; i < reader->roots->len; i++)
        explain(python, ((struct hs_script_root *)reader->roots->pdata[i])->edges);
    hs_python_add_operands(python);
    hs_reader_follow_guesses(reader, python->unexplained);
    add_leaks_and_garbage(python);
    return true;
}

static bool read_python(struct hs_script_reader *reader, struct hs_loaded *image, GError **error)
{
    struct hs_python python = {.reader = reader, .image = image};
    if (!hs_python_find_layout(reader, image, &python.layout, error))
        return false;
    python.type_type = hs_reader_variable(reader, image, "PyType_Type").start;
    if (!(hs_python_field(&python, python.type_type, HS_PYTHON_TYPE_FLAGS) & HS_PYTHON_IS_READY))
        return false;
    hs_python_add_pools(reader->heap);
    if (!hs_reader_begin(reader))
        return false;
    g_autoptr(GHashTable) types = g_hash_table_new_full(NULL, NULL, NULL, hs_python_type_free);
    g_autoptr(GHashTable) steps = g_hash_table_new(NULL, NULL);
    g_autofree int64_t *unexplained = hs_large_array(int64_t, reader->heap->blocks->len + 1);
    g_autoptr(GArray) running = g_array_new(false, false, sizeof(struct hs_python_running));
    python.running = running;
    python.types = types;
    python.steps = steps;
    python.unexplained = unexplained;
    python.key_step = hs_reader_name(reader, ".keys()[…]");
    python.class_step = hs_reader_name(reader, ".__class__");
    python.unnamed_step = hs_reader_name(reader, ".__dict__[…]");
    return read_objects(&python, error);
}

const struct hs_language hs_python_language = {"Python", "PyEval_EvalCode", read_python};
