/* Reads strings, tuples and dicts. */
#include "exporter/holders/python/python.h"

char *hs_python_text(struct hs_python *python, uint64_t string)
{
    enum { STATE = 32, WIDTH = 7, IS_COMPACT = 1 << 3, IS_ASCII = 1 << 4 };
    if (hs_python_shape_of(python, string) != HS_PYTHON_STRING)
        return NULL;
    const struct hs_python_layout *layout = &python->layout;
    uint32_t state = (uint32_t)hs_python_field(python, string, STATE) >> layout->width_shift, width = state & WIDTH;
    uint64_t length = MIN(hs_python_field(python, string, HS_PYTHON_LENGTH), HS_LONGEST_SCRIPT_NAME);
    uint64_t letters = !(state & IS_COMPACT) ? hs_python_field(python, string, layout->other_letters)
                       : state & IS_ASCII    ? string + layout->header + layout->ascii_letters
                                             : string + layout->header + layout->other_letters;
    if (state & IS_ASCII || (width != 1 && width != 2 && width != 4))
        return hs_reader_text(python->reader, letters, length);
    GString *text = g_string_new(NULL);
    for (uint64_t i = 0; i < length; i++) {
        gunichar letter = hs_reader_number(python->reader, letters + i * width, width);
        g_string_append_unichar(text, g_unichar_validate(letter) ? letter : 0xfffd);
    }
    return g_string_free(text, false);
}

uint32_t hs_python_step(struct hs_python *python, uint64_t string)
{
    uint32_t step = GPOINTER_TO_UINT(g_hash_table_lookup(python->steps, GSIZE_TO_POINTER(string)));
    if (!step) {
        g_autofree char *text = hs_python_text(python, string);
        step = text && hs_is_identifier(text) ? hs_reader_name(python->reader, ".%s", text) : python->unnamed_step;
        g_hash_table_insert(python->steps, GSIZE_TO_POINTER(string), GUINT_TO_POINTER(step));
    }
    return step;
}

uint64_t hs_python_tuple_length(struct hs_python *python, uint64_t tuple)
{
    if (hs_python_shape_of(python, tuple) != HS_PYTHON_TUPLE)
        return 0;
    return hs_reader_fit(python->reader, tuple + python->layout.header + python->layout.tuple_items,
                         hs_python_field(python, tuple, HS_PYTHON_LENGTH), HS_WORD);
}

uint64_t hs_python_tuple_item(struct hs_python *python, uint64_t tuple, uint64_t index)
{
    return hs_python_field(python, tuple, python->layout.tuple_items + index * HS_WORD);
}

struct hs_python_entries hs_python_entries_in(struct hs_python *python, uint64_t keys, uint64_t values)
{
    enum { OLD_SLOTS = 8, OLD_COUNT = 32, OLD_INDEX = 40, INDEX_SHIFT = 9, KIND = 10, COUNT = 24, INDEX = 32 };
    struct hs_script_reader *reader = python->reader;
    struct hs_python_entries entries = {.keys = keys, .values = values};
    uint64_t first, count;
    bool has_hashes = true;
    if (python->layout.minor >= 11) {
        first = keys + INDEX + (UINT64_C(1) << hs_reader_number(reader, keys + INDEX_SHIFT, 1) % 64);
        count = hs_reader_word(reader, keys + COUNT);
        has_hashes = hs_reader_number(reader, keys + KIND, 1) == 0;
    } else {
        uint64_t slots = hs_reader_word(reader, keys + OLD_SLOTS);
        first = keys + OLD_INDEX + slots * (slots <= UINT8_MAX ? 1 : slots <= UINT16_MAX ? 2 : 4);
        count = hs_reader_word(reader, keys + OLD_COUNT);
    }
    entries.key_stride = (2 + has_hashes) * HS_WORD;
    entries.next_key = first + has_hashes * HS_WORD;
    entries.left = count ? hs_reader_fit(reader, first, count, entries.key_stride) : 0;
    entries.next_value = values ? values : entries.next_key + HS_WORD;
    entries.value_stride = values ? HS_WORD : entries.key_stride;
    if (values && python->layout.minor >= 13) { /* they start with their capacity */
        entries.left = MIN(entries.left, hs_reader_number(reader, values, 1));
        entries.next_value += HS_WORD;
    }
    if (values)
        entries.left = hs_reader_fit(reader, entries.next_value, entries.left, HS_WORD);
    return entries;
}

struct hs_python_entries hs_python_entries_of(struct hs_python *python, uint64_t dict)
{
    enum { KEYS = 32, VALUES = 40 };
    if (hs_python_shape_of(python, dict) != HS_PYTHON_DICT)
        return (struct hs_python_entries){0};
    return hs_python_entries_in(python, hs_python_field(python, dict, KEYS), hs_python_field(python, dict, VALUES));
}

bool hs_python_next(struct hs_python *python, struct hs_python_entries *entries)
{
    if (!entries->left)
        return false;
    entries->left--;
    entries->key = hs_reader_word(python->reader, entries->next_key);
    entries->value = hs_reader_word(python->reader, entries->next_value);
    entries->next_key += entries->key_stride;
    entries->next_value += entries->value_stride;
    return true;
}

uint64_t hs_python_look_up(struct hs_python *python, uint64_t dict, const char *key)
{
    for (struct hs_python_entries at = hs_python_entries_of(python, dict); hs_python_next(python, &at);) {
        if (hs_python_field(python, at.key, HS_PYTHON_LENGTH) != strlen(key))
            continue;
        g_autofree char *text = hs_python_text(python, at.key);
        if (g_strcmp0(text, key) == 0)
            return at.value;
    }
    return 0;
}
