/* Ruby exports none of the variables that hold its tables. Each is told by its contents among the words of its data. */
#include "exporter/holders/ruby/ruby.h"

enum { VM_BYTES = 2048 };

static bool is_symbol_table(struct hs_ruby *ruby, uint64_t array)
{
    uint64_t row = hs_ruby_item(ruby, array, 0);
    g_autofree char *plus = hs_ruby_text(ruby, hs_ruby_item(ruby, row, 2 * '+'));
    g_autofree char *star = hs_ruby_text(ruby, hs_ruby_item(ruby, row, 2 * '*'));
    return g_strcmp0(plus, "+") == 0 && g_strcmp0(star, "*") == 0;
}

/* The array of shapes, and its first, which has no parent. */
static bool is_shape_tree(struct hs_ruby *ruby, uint64_t address)
{
    uint64_t shapes = hs_ruby_word(ruby, address);
    return shapes && shapes == hs_ruby_word(ruby, address + HS_WORD) &&
           hs_reader_number(ruby->reader, shapes + ruby->layout->shape.parent, 4) == UINT32_MAX &&
           hs_reader_number(ruby->reader, shapes + ruby->layout->shape.type, 1) == 0 &&
           !hs_ruby_word(ruby, shapes + HS_WORD) &&
           !hs_reader_number(ruby->reader, shapes + ruby->layout->shape.count, 2);
}

static bool is_global_table(struct hs_ruby *ruby, uint64_t table)
{
    bool has_any = false;
    for (struct hs_ruby_entries at = hs_ruby_id_table(ruby, table); hs_ruby_next(ruby, &at); has_any = true)
        if (!hs_heap_block(ruby->reader->heap, at.value) || hs_ruby_word(ruby, at.value + HS_WORD) >> 4 != at.key >> 4)
            return false;
    return has_any;
}

/* A thread may be stopped between adding an entry and marking its object, so most entries are enough. */
static bool is_generic_table(struct hs_ruby *ruby, uint64_t table)
{
    enum { HAS_GENERIC_VARIABLES = 1 << 10, LOOKED_AT = 64 };
    int votes = 0, count = 0;
    for (struct hs_ruby_entries at = hs_ruby_table(ruby, table); count < LOOKED_AT && hs_ruby_next(ruby, &at); count++)
        votes += hs_ruby_type_of(ruby, at.key) &&
                 (ruby->layout->version >= 40
                      ? hs_ruby_internal_kind(ruby, at.value) == HS_RUBY_FIELDS
                      : hs_ruby_word(ruby, at.key) & HAS_GENERIC_VARIABLES && !hs_ruby_type_of(ruby, at.value) &&
                            hs_heap_block(ruby->reader->heap, at.value));
    return 2 * votes > count;
}

static bool is_frozen_string_table(struct hs_ruby *ruby, uint64_t table)
{
    struct hs_ruby_entries first = hs_ruby_table(ruby, table);
    return hs_ruby_next(ruby, &first) && first.key == first.value && hs_ruby_type_of(ruby, first.key) == HS_RUBY_STRING;
}

/* The array may start with its size and capacity. It also has the records of empty pages, which are not known, and
 * in the middle of a sweep some that are freed. */
static bool is_array_of_records(struct hs_ruby *ruby, uint64_t address)
{
    enum { FIRST = 2, LOOKED_AT = 8, ENOUGH = 6 };
    const struct hs_heap *heap = ruby->reader->heap;
    const struct hs_block *array = hs_heap_block(heap, address);
    int records = 0;
    for (uint64_t i = FIRST; array && i < FIRST + LOOKED_AT; i++) {
        uint64_t word = hs_ruby_word(ruby, address + i * HS_WORD);
        records += hs_heap_block(heap, word) && !hs_ruby_type_of(ruby, word);
    }
    if (records < ENOUGH)
        return false;
    records = 0;
    for (struct hs_cursor at = hs_cursor_over(hs_block_range(array));
         records < ENOUGH && hs_snapshot_next(heap->snapshot, &at);)
        records += g_hash_table_contains(ruby->page_records, GSIZE_TO_POINTER(at.value));
    return records == ENOUGH;
}

static bool is_collector(struct hs_ruby *ruby, const struct hs_block *block)
{
    for (struct hs_cursor at = hs_cursor_over(hs_block_range(block));
         hs_snapshot_next(ruby->reader->heap->snapshot, &at);)
        if (is_array_of_records(ruby, at.value))
            return true;
    return false;
}

static void search_vm(struct hs_ruby *ruby)
{
    enum { LARGEST_COLLECTOR = 1 << 16 };
    for (uint64_t address = ruby->vm; address < ruby->vm + VM_BYTES; address += HS_WORD) {
        uint64_t word = hs_ruby_word(ruby, address);
        const struct hs_block *block = hs_heap_block(ruby->reader->heap, word);
        if (ruby->layout->shape.bytes && is_shape_tree(ruby, address))
            ruby->shapes = word;
        if (block && is_frozen_string_table(ruby, word))
            ruby->frozen_strings = word;
        if (block && !ruby->collector && block->size < LARGEST_COLLECTOR && is_collector(ruby, block))
            ruby->collector = word;
    }
}

static uint64_t find_vm(struct hs_ruby *ruby)
{
    enum { THREAD_VM = 32 };
    struct hs_script_reader *reader = ruby->reader;
    for (uint32_t block = 0; block < reader->heap->blocks->len; block++) {
        uint64_t object = hs_reader_address(reader, block), thread, data;
        if (hs_ruby_type_of(ruby, object) != HS_RUBY_DATA || hs_ruby_data(ruby, object, &thread) != HS_RUBY_THREAD)
            continue;
        uint64_t vm = hs_ruby_word(ruby, thread + THREAD_VM), wrapper = hs_ruby_word(ruby, vm);
        if (hs_ruby_type_of(ruby, wrapper) == HS_RUBY_DATA && hs_ruby_data(ruby, wrapper, &data) && data == vm)
            return vm;
    }
    return 0;
}

static void search_image(struct hs_ruby *ruby)
{
    for (struct hs_cursor at = hs_cursor_over(ruby->image->range);
         hs_snapshot_next(ruby->reader->heap->snapshot, &at);) {
        bool is_block = hs_heap_block(ruby->reader->heap, at.value);
        if (ruby->layout->shape.bytes && !ruby->shapes && is_shape_tree(ruby, at.address))
            ruby->shapes = at.value;
        if (!is_block)
            continue;
        if (ruby->layout->shape.bytes && !ruby->shapes && is_shape_tree(ruby, at.value))
            ruby->shapes = hs_ruby_word(ruby, at.value);
        if (!ruby->symbols && is_symbol_table(ruby, at.value))
            ruby->symbols = at.value;
        if (!ruby->globals && is_global_table(ruby, at.value))
            ruby->globals = at.value;
        if (!ruby->generic_table && is_generic_table(ruby, at.value))
            ruby->generic_table = at.value;
    }
}

const char *hs_ruby_find_tables(struct hs_ruby *ruby)
{
    ruby->vm = find_vm(ruby);
    if (!ruby->vm)
        return "threads";
    search_vm(ruby);
    search_image(ruby);
    for (struct hs_ruby_entries at = hs_ruby_table(ruby, ruby->generic_table); hs_ruby_next(ruby, &at);)
        g_hash_table_insert(ruby->generic_variables, GSIZE_TO_POINTER(at.key), GSIZE_TO_POINTER(at.value));
    return !ruby->symbols                               ? "symbols"
           : !ruby->collector                           ? "pages"
           : !ruby->globals                             ? "global variables"
           : ruby->layout->shape.bytes && !ruby->shapes ? "instance variables"
                                                        : NULL;
}
