/* The names of variables and classes. */
#include "exporter/holders/ruby/ruby.h"

enum { SCOPE_BITS = 4, MOST_ANCESTORS = 1024, SYMBOL_BITS = 8, SYMBOL_TAG = 0xc };

char *hs_ruby_id_text(const struct hs_ruby *ruby, uint64_t id)
{
    enum { NAMES_IN_ROW = 512 };
    uint64_t serial = id > ruby->layout->last_operator ? id >> SCOPE_BITS : id;
    uint64_t row = hs_ruby_item(ruby, ruby->symbols, serial / NAMES_IN_ROW);
    return hs_ruby_text(ruby, hs_ruby_item(ruby, row, serial % NAMES_IN_ROW * 2)); /* each is followed by its symbol */
}

static void add_id(struct hs_ruby *ruby, uint64_t word)
{
    enum { SCOPE_MASK = 0xe, INSTANCE = 0x2, CLASS = 0xc };
    if ((word & UINT8_MAX) == SYMBOL_TAG && word >> SYMBOL_BITS <= UINT32_MAX)
        word >>= SYMBOL_BITS;
    else if (word > UINT32_MAX || ((word & SCOPE_MASK) != INSTANCE && (word & SCOPE_MASK) != CLASS))
        return;
    g_hash_table_add(ruby->ids_in_code, GSIZE_TO_POINTER(word >> SCOPE_BITS));
}

/* The operands of all instructions, and the variables of attr_reader and its like. */
void hs_ruby_find_ids_in_code(struct hs_ruby *ruby)
{
    enum { BODY_WORDS = 4, BODY_INSTRUCTIONS = 8, ATTRIBUTE = 8 };
    struct hs_script_reader *reader = ruby->reader;
    for (uint32_t block = 0; block < reader->heap->blocks->len; block++) {
        uint64_t object = hs_reader_address(reader, block);
        if (!hs_reader_block(reader, block)->is_object ||
            (hs_ruby_word(ruby, object) & HS_RUBY_TYPE_MASK) != HS_RUBY_INTERNAL)
            continue;
        uint64_t body = hs_ruby_word(ruby, object + HS_RUBY_BODY);
        unsigned kind = hs_ruby_internal_kind(ruby, object);
        if (kind == HS_RUBY_METHOD)
            add_id(ruby, hs_ruby_word(ruby, body + ATTRIBUTE));
        if (kind != HS_RUBY_CODE)
            continue;
        uint64_t words = hs_ruby_word(ruby, body + BODY_INSTRUCTIONS);
        for (uint64_t i = hs_reader_fit(reader, words, hs_reader_number(reader, body + BODY_WORDS, 4), HS_WORD);
             i-- > 0;)
            add_id(ruby, hs_ruby_word(ruby, words + i * HS_WORD));
    }
}

bool hs_ruby_is_in_code(const struct hs_ruby *ruby, uint64_t id)
{
    return g_hash_table_contains(ruby->ids_in_code, GSIZE_TO_POINTER(id >> SCOPE_BITS));
}

/* instance_variable_set makes variables out of data, so one is named only if some code uses it. */
uint32_t hs_ruby_step(struct hs_ruby *ruby, uint64_t id)
{
    void *step;
    if (!g_hash_table_lookup_extended(ruby->steps, GSIZE_TO_POINTER(id), NULL, &step)) {
        g_autofree char *name = hs_ruby_id_text(ruby, id);
        step =
            GUINT_TO_POINTER(!name          ? HS_STEP_NONE
                             : *name != '@' ? hs_reader_name(ruby->reader, ".%s", hs_is_identifier(name) ? name : "…")
                             : hs_ruby_is_in_code(ruby, id) ? hs_reader_name(ruby->reader, ".%s", name)
                                                            : hs_reader_name(ruby->reader, ".@…"));
        g_hash_table_insert(ruby->steps, GSIZE_TO_POINTER(id), step);
    }
    return GPOINTER_TO_UINT(step);
}

uint64_t hs_ruby_property(struct hs_ruby *ruby, uint64_t object, const char *name)
{
    for (struct hs_ruby_entries at = hs_ruby_variables(ruby, object); hs_ruby_next(ruby, &at);) {
        g_autofree char *key = hs_ruby_id_text(ruby, at.key);
        if (g_strcmp0(key, name) == 0)
            return at.value;
    }
    return 0;
}

uint32_t hs_ruby_class_name(struct hs_ruby *ruby, uint64_t class)
{
    void *name;
    if (g_hash_table_lookup_extended(ruby->class_names, GSIZE_TO_POINTER(class), NULL, &name))
        return GPOINTER_TO_UINT(name);
    enum hs_ruby_type type = hs_ruby_type_of(ruby, class);
    g_autofree char *text = NULL;
    if (type == HS_RUBY_CLASS || type == HS_RUBY_MODULE)
        text = hs_ruby_text(ruby, ruby->layout->class.name ? hs_ruby_class_field(ruby, class, ruby->layout->class.name)
                                                           : hs_ruby_property(ruby, class, "__classpath__"));
    /* A class inside an anonymous one has an address in its name. */
    name = GUINT_TO_POINTER(text && *text != '#' ? hs_reader_name(ruby->reader, "%s", text) : 0);
    g_hash_table_insert(ruby->class_names, GSIZE_TO_POINTER(class), name);
    return GPOINTER_TO_UINT(name);
}

/* The nearest ancestor that has a name. */
uint32_t hs_ruby_type_name(struct hs_ruby *ruby, uint64_t object)
{
    if ((hs_ruby_word(ruby, object) & HS_RUBY_TYPE_MASK) >= HS_RUBY_INTERNAL)
        return HS_TYPE_INTERNAL;
    uint64_t class = hs_ruby_word(ruby, object + HS_RUBY_OBJECT_CLASS);
    for (int i = 0; class && i < MOST_ANCESTORS; i++, class = hs_ruby_superclass(ruby, class))
        if (hs_ruby_class_name(ruby, class))
            return hs_ruby_class_name(ruby, class);
    return HS_TYPE_INTERNAL;
}
