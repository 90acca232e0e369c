/* Knows the versions of Ruby, runs the other steps, and tells garbage as Ruby's collector would. */
#include "exporter/holders/ruby/ruby.h"

/* clang-format off */
static const struct hs_ruby_layout layouts[] = {
    {31, 16 << 10, {24, 16, 8, 24, 56, 0, 112},    {0, 0, 0, 0, 0},     152, 240, 40, 56, 144, 64, 169, 12},
    {32, 64 << 10, {32, 16, 0, 8, 56, 0, 112},     {32, 16, 28, 24, 6}, 144, 232, 48, 56, 152, 64, 169, 12},
    {33, 64 << 10, {32, 16, 0, 8, 56, 120, 128},   {40, 16, 28, 24, 4}, 144, 232, 48, 56, 152, 56, 169, 12},
    {34, 64 << 10, {32, 16, 0, 8, 56, 120, 128},   {40, 16, 28, 24, 4}, 144, 232, 48, 56, 144, 56, 170, 12},
    {40, 64 << 10, {24, 32, 16, 32, 72, 128, 136}, {40, 28, 24, 32, 0}, 144, 240, 48, 72, 176, 56, 171, 11},
};
/* clang-format on */

static void mark_word(const struct hs_ruby *ruby, bool *live, uint64_t word)
{
    uint32_t block = hs_heap_find(ruby->reader->heap, word);
    if (block != HS_NONE &&
        (!hs_reader_block(ruby->reader, block)->is_object || hs_reader_address(ruby->reader, block) == word))
        live[block] = true;
}

static void mark_range(const struct hs_ruby *ruby, bool *live, struct hs_area range)
{
    for (struct hs_cursor at = hs_cursor_over(range); hs_snapshot_next(ruby->reader->heap->snapshot, &at);)
        mark_word(ruby, live, at.value);
}

/* The collector also marks from native stacks and from the C variables that it was told of. So all C variables count,
 * and all blocks that no object owns. */
static void add_garbage(const struct hs_ruby *ruby)
{
    const struct hs_heap *heap = ruby->reader->heap;
    g_autofree bool *live = hs_large_array(bool, heap->blocks->len + 1);
    for (guint i = 0; i < heap->images->all->len; i++)
        if (!hs_loaded_at(heap->images, i)->is_of_glibc)
            mark_range(ruby, live, hs_loaded_at(heap->images, i)->range);
    for (guint i = 0; i < heap->snapshot->threads->len; i++) {
        const struct hs_thread *thread = &g_array_index(heap->snapshot->threads, struct hs_thread, i);
        uint64_t registers[HS_DWARF_REGISTERS], pointer = hs_thread_stack_pointer(thread);
        hs_thread_dwarf_registers(thread, registers);
        for (size_t j = 0; j < HS_DWARF_REGISTERS; j++)
            mark_word(ruby, live, registers[j]);
        const struct hs_region *stack = hs_areas_find(heap->snapshot->regions, pointer);
        guint next = hs_areas_search(heap->spans, pointer); /* the kernel merges a stack with the mapping above it */
        uint64_t limit = next < heap->spans->len ? g_array_index(heap->spans, struct hs_area, next).start : UINT64_MAX;
        if (stack)
            mark_range(ruby, live, (struct hs_area){pointer, MIN(stack->range.end, limit)});
    }
    for (uint32_t block = 0; block < heap->blocks->len; block++)
        if (!hs_reader_block(ruby->reader, block)->type)
            mark_range(ruby, live, hs_block_range(hs_block_at(heap, block)));
    hs_reader_mark(ruby->reader, live);
    hs_reader_add_garbage(ruby->reader, live);
}

static bool read_objects(struct hs_ruby *ruby, GError **error)
{
    struct hs_script_reader *reader = ruby->reader;
    if (!hs_ruby_add_slots(ruby))
        return false;
    const char *missing = hs_ruby_find_tables(ruby);
    if (missing)
        return hs_fail(error, "this build keeps its %s in a way that is unknown to heapsip", missing);
    hs_ruby_find_ids_in_code(ruby);
    for (uint32_t block = 0; block < reader->heap->blocks->len; block++)
        if (hs_reader_block(reader, block)->is_object)
            hs_reader_block(reader, block)->type = hs_ruby_type_name(ruby, hs_reader_address(reader, block));
    if (!hs_ruby_add_variables(ruby))
        return hs_fail(error, "this build keeps its classes in a way that is unknown to heapsip");
    hs_ruby_add_vm(ruby);
    hs_ruby_add_threads(ruby);
    hs_ruby_add_references(ruby);
    hs_reader_follow_guesses(reader, NULL);
    hs_ruby_add_weak_maps(ruby);
    hs_ruby_add_collector(ruby);
    hs_reader_doubt_guesses(reader);
    add_garbage(ruby);
    return true;
}

static bool read_ruby(struct hs_script_reader *reader, struct hs_loaded *image, GError **error)
{
    uint64_t version = hs_loaded_symbol(image, "ruby_api_version").start;
    unsigned major = hs_reader_number(reader, version, 4), minor = hs_reader_number(reader, version + 4, 4);
    const struct hs_ruby_layout *layout = NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(layouts); i++)
        if (layouts[i].version / 10 == major && layouts[i].version % 10 == minor)
            layout = &layouts[i];
    if (!hs_reader_word(reader, hs_reader_variable(reader, image, "rb_cObject").start))
        return false;
    if (!layout)
        return hs_fail(error, "version %u.%u is unknown to heapsip", major, minor);
    struct hs_ruby ruby = {.reader = reader,
                           .image = image,
                           .layout = layout,
                           .class_keys = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref),
                           .key_step = hs_reader_name(reader, ".keys[…]"),
                           .class_step = hs_reader_name(reader, ".class"),
                           .self_step = hs_reader_name(reader, ".self"),
                           .default_step = hs_reader_name(reader, ".default")};
    GHashTable **tables[] = {&ruby.generic_variables, &ruby.ids_in_code, &ruby.steps,       &ruby.class_names,
                             &ruby.members,           &ruby.data_kinds,  &ruby.page_records};
    for (size_t i = 0; i < G_N_ELEMENTS(tables); i++)
        *tables[i] = g_hash_table_new(NULL, NULL);
    bool done = read_objects(&ruby, error);
    for (size_t i = 0; i < G_N_ELEMENTS(tables); i++)
        g_hash_table_unref(*tables[i]);
    g_hash_table_unref(ruby.class_keys);
    return done;
}

const struct hs_language hs_ruby_language = {"Ruby", "rb_define_class", read_ruby};
