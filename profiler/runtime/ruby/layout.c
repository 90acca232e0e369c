#include "profiler/runtime/ruby/layout.h"

static const struct hs_ruby_layout layouts[] = {
    {3, 1, 40, 64, 120, 16, {16 << 10, 344, 0}, HS_RUBY_IN_TABLE, true, true, true, 16},
    {3, 2, 48, 64, 112, 24, {64 << 10, 1104, 0}, HS_RUBY_BY_SHAPE, true, false, true, 10},
    {3, 3, 48, 56, 112, 24, {64 << 10, 1728, 0}, HS_RUBY_IN_SLOT, false, false, true, 10},
    {3, 4, 48, 56, 112, 24, {64 << 10, 1736, 280}, HS_RUBY_IN_SLOT, false, false, false, 14},
    {4, 0, 48, 56, 112, 24, {64 << 10, 1736, 280}, HS_RUBY_IN_SLOT, false, false, false, 14},
};

enum { STRING_LENGTH = 16, STRING_LETTERS = 24, STRING_IS_APART = 1 << 13 };
enum { ARRAY_ITEMS = 16, ARRAY_IS_EMBEDDED = 1 << 13 };

/* One entry for each run of instructions, and a bit for each word of code that starts a run, with running counts. */
struct line_table {
    const struct {
        int32_t line, node, events;
    } * entries;
    const void *unused;
    uint32_t count;
    const struct run_index {
        uint64_t first_counts[6]; /* nine of 7 bits in each */
        struct run_block {
            uint32_t count_before;
            uint64_t word_counts; /* seven of 9 bits */
            uint64_t starts[8];
        } blocks[];
    } * index;
};

const struct hs_ruby_layout *hs_ruby_layout(const int *version)
{
    for (const struct hs_ruby_layout *layout = layouts; layout < layouts + HS_COUNT(layouts); layout++)
        if (layout->major == version[0] && layout->minor == version[1])
            return layout;
    return NULL;
}

const char *hs_ruby_text(const struct hs_ruby_layout *layout, uintptr_t string)
{
    uintptr_t flags = hs_ruby_field(string, HS_RUBY_STRING, 0);
    if (!(flags & STRING_IS_APART))
        return flags ? (const char *)string + layout->embedded_letters : NULL;
    size_t length = hs_ruby_field(string, HS_RUBY_STRING, STRING_LENGTH);
    const char *letters = (const char *)hs_ruby_field(string, HS_RUBY_STRING, STRING_LETTERS);
    return letters && letters[length] == '\0' ? letters : NULL;
}

/* A path is a string, or a pair of the path as given and the absolute one, which may be nil. */
const char *hs_ruby_file(const struct hs_ruby_layout *layout, uintptr_t path)
{
    if (!(hs_ruby_field(path, HS_RUBY_ARRAY, 0) & ARRAY_IS_EMBEDDED))
        return hs_ruby_text(layout, path);
    const char *absolute = hs_ruby_text(layout, hs_ruby_field(path, HS_RUBY_ARRAY, ARRAY_ITEMS + sizeof path));
    return absolute ? absolute : hs_ruby_text(layout, hs_ruby_field(path, HS_RUBY_ARRAY, ARRAY_ITEMS));
}

static uint32_t runs_up_to(const struct run_index *index, size_t word)
{
    enum { FIRST_WORDS = 6 * 9, BLOCK_WORDS = 8 * 64 };
    if (word < FIRST_WORDS)
        return index->first_counts[word / 9] >> word % 9 * 7 & 0x7f;
    const struct run_block *block = &index->blocks[(word - FIRST_WORDS) / BLOCK_WORDS];
    size_t bit = (word - FIRST_WORDS) % BLOCK_WORDS, part = bit / 64;
    return block->count_before + (part ? block->word_counts >> (part - 1) * 9 & 0x1ff : 0) +
           (uint32_t)__builtin_popcountll(block->starts[part] << (63 - bit % 64));
}

/* The position is past the running instruction. Compiled code may not have stored it. */
uint32_t hs_ruby_line(const struct hs_ruby_layout *layout, uintptr_t body, uintptr_t position)
{
    const struct line_table *table = (const struct line_table *)(body + layout->line_table);
    size_t word = (position - HS_POINTER(body, HS_RUBY_BODY_INSTRUCTIONS)) / sizeof position - 1;
    uint32_t words = HS_FIELD(uint32_t, body, HS_RUBY_BODY_WORDS), run = 1;
    if (!hs_may_be_pointer((uintptr_t)table->entries) || table->count > words + 1)
        return 0;
    if (table->count > 1 && word < words && hs_may_be_pointer((uintptr_t)table->index))
        run = runs_up_to(table->index, word);
    return run >= 1 && run <= table->count ? (uint32_t)HS_MAX(table->entries[run - 1].line, 0) : 0;
}
