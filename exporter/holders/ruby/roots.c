/* Constants, the variables of classes, global variables, and what the VM itself holds. */
#include "exporter/holders/ruby/ruby.h"

enum { CONSTANT_VALUE = 8 };

/* A class or module whose constants are yet to be listed. */
struct scope {
    uint64_t class;
    uint32_t name, outermost;
};

static bool is_namespace(const struct hs_ruby *ruby, uint64_t object)
{
    uint32_t block = hs_reader_object(ruby->reader, object);
    return block == HS_NONE || hs_reader_block(ruby->reader, block)->state & HS_RUBY_NAMESPACE;
}

static void make_namespace(const struct hs_ruby *ruby, uint64_t object)
{
    if (!is_namespace(ruby, object))
        hs_reader_block(ruby->reader, hs_reader_object(ruby->reader, object))->state |= HS_RUBY_NAMESPACE;
}

static void from_code(struct hs_ruby *ruby, uint32_t outermost)
{
    hs_reader_from_root(ruby->reader, HS_RANK_SCRIPT_VARIABLE, HS_HOLDER_MODULE, "(code of %s)",
                        hs_reader_name_at(ruby->reader, outermost));
}

static void add_variables_of(struct hs_ruby *ruby, uint64_t object, const struct scope *scope, enum hs_holder_kind kind)
{
    struct hs_script_reader *reader = ruby->reader;
    for (struct hs_ruby_entries at = hs_ruby_variables(ruby, object); hs_ruby_next(ruby, &at);) {
        if (!hs_ruby_type_of(ruby, at.value))
            continue;
        const char *step = hs_reader_name_at(reader, hs_ruby_step(ruby, at.key));
        if (g_str_has_prefix(step, ".@"))
            hs_reader_from_root(reader, HS_RANK_SCRIPT_VARIABLE, kind, "%s%s", hs_reader_name_at(reader, scope->name),
                                step);
        else /* one of Ruby's own, such as the class's name */
            from_code(ruby, scope->outermost);
        hs_reader_refer(reader, at.value, HS_STEP_NONE);
    }
}

static void add_constants(struct hs_ruby *ruby, struct scope scope, bool is_top, GArray *scopes)
{
    struct hs_script_reader *reader = ruby->reader;
    uint64_t table = hs_ruby_class_field(ruby, scope.class, ruby->layout->class.constants);
    for (struct hs_ruby_entries at = hs_ruby_id_table(ruby, table); hs_ruby_next(ruby, &at);) {
        uint64_t value = hs_ruby_word(ruby, at.value + CONSTANT_VALUE);
        enum hs_ruby_type type = hs_ruby_type_of(ruby, value);
        if (!type)
            continue;
        g_autofree char *own = hs_ruby_id_text(ruby, at.key);
        uint32_t name = hs_reader_name(reader, "%s%s%s", is_top ? "" : hs_reader_name_at(reader, scope.name),
                                       is_top ? "" : "::", own ?: "?");
        if (type != HS_RUBY_CLASS && type != HS_RUBY_MODULE) {
            hs_reader_from_root(reader, HS_RANK_SCRIPT_VARIABLE, HS_HOLDER_CONSTANT, "%s",
                                hs_reader_name_at(reader, name));
            hs_reader_refer(reader, value, HS_STEP_NONE);
        } else if (!is_namespace(ruby, value)) {
            struct scope inner = {value, hs_ruby_class_name(ruby, value) ?: name, is_top ? name : scope.outermost};
            make_namespace(ruby, value);
            g_array_append_val(scopes, inner);
        }
        if (is_top && g_strcmp0(own, "TOPLEVEL_BINDING") == 0 && type == HS_RUBY_DATA)
            hs_ruby_data(ruby, value, &ruby->top_level);
    }
}

/* The instance variables of `main`, and the locals of the script that Ruby was started with. */
static void add_top_level(struct hs_ruby *ruby)
{
    enum { ENVIRONMENT_CODE = 8, OUTER = -8, POINTER_TAGS = 3 };
    struct hs_script_reader *reader = ruby->reader;
    uint64_t self = hs_ruby_word(ruby, ruby->top_level);
    uint32_t name = hs_reader_name(reader, "main");
    if (hs_ruby_type_of(ruby, self) == HS_RUBY_OBJECT) {
        make_namespace(ruby, self);
        add_variables_of(ruby, self, &(struct scope){self, name, name}, HS_HOLDER_GLOBAL);
    }
    for (uint64_t pointer = hs_ruby_word(ruby, ruby->top_level + HS_WORD);
         !is_namespace(ruby, hs_ruby_environment(ruby, pointer));
         pointer = hs_ruby_word(ruby, pointer + OUTER) & ~(uint64_t)POINTER_TAGS) {
        uint64_t environment = hs_ruby_environment(ruby, pointer);
        make_namespace(ruby, environment);
        struct hs_ruby_locals locals =
            hs_ruby_locals_of(ruby, hs_ruby_word(ruby, environment + ENVIRONMENT_CODE), pointer);
        for (uint64_t i = 0; i < locals.count; i++) {
            uint32_t step = hs_ruby_step(ruby, hs_ruby_word(ruby, locals.names + i * HS_WORD));
            hs_reader_from_root(reader, HS_RANK_SCRIPT_VARIABLE, HS_HOLDER_GLOBAL, "main%s",
                                hs_reader_name_at(reader, step));
            hs_reader_refer(reader, hs_ruby_word(ruby, locals.values + i * HS_WORD), HS_STEP_NONE);
        }
    }
}

/* A variable has its value, or else the address of a C variable that has. */
static void add_globals(struct hs_ruby *ruby)
{
    enum { VARIABLE_DATA = 8 };
    struct hs_script_reader *reader = ruby->reader;
    for (struct hs_ruby_entries at = hs_ruby_id_table(ruby, ruby->globals); hs_ruby_next(ruby, &at);) {
        uint64_t variable = hs_ruby_word(ruby, at.value), data = hs_ruby_word(ruby, variable + VARIABLE_DATA);
        g_autofree char *name = hs_ruby_id_text(ruby, hs_ruby_word(ruby, at.value + HS_WORD));
        hs_reader_from_root(reader, HS_RANK_SCRIPT_VARIABLE, HS_HOLDER_GLOBAL, "%s", name ?: "$?");
        hs_reader_refer(reader, hs_ruby_type_of(ruby, data) ? data : hs_ruby_word(ruby, data), HS_STEP_NONE);
    }
}

/* Classes count only if a constant leads to them: one that was reloaded keeps its name, and may itself be the leak. */
bool hs_ruby_add_variables(struct hs_ruby *ruby)
{
    uint64_t object = hs_ruby_word(ruby, hs_reader_variable(ruby->reader, ruby->image, "rb_cObject").start);
    uint32_t name = hs_ruby_class_name(ruby, object);
    if (!g_str_equal(hs_reader_name_at(ruby->reader, name), "Object"))
        return false;
    g_autoptr(GArray) scopes = g_array_new(false, false, sizeof(struct scope));
    g_array_append_val(scopes, ((struct scope){object, name, name}));
    make_namespace(ruby, object);
    for (guint i = 0; i < scopes->len; i++) {
        struct scope scope = g_array_index(scopes, struct scope, i);
        from_code(ruby, scope.outermost);
        hs_reader_refer(ruby->reader, scope.class, HS_STEP_NONE);
        add_constants(ruby, scope, i == 0, scopes);
        add_variables_of(ruby, scope.class, &scope, HS_HOLDER_CLASS_VARIABLE);
        if (ruby->layout->version >= 40)
            make_namespace(ruby, hs_ruby_class_field(ruby, scope.class, ruby->layout->class.variables));
    }
    add_globals(ruby);
    add_top_level(ruby);
    return scopes->len > 1;
}

static void from_vm(struct hs_ruby *ruby)
{
    hs_reader_from_root(ruby->reader, HS_RANK_INTERPRETER, HS_HOLDER_INTERPRETER, "(Ruby's VM)");
}

/* Everything points to the VM, so it is taken first, with the tables that hold their objects weakly. */
void hs_ruby_add_vm(struct hs_ruby *ruby)
{
    struct hs_script_reader *reader = ruby->reader;
    const struct hs_ruby_layout *layout = ruby->layout;
    from_vm(ruby);
    hs_reader_own(reader, ruby->vm);
    hs_reader_own(reader, ruby->collector);
    GHashTableIter records;
    g_hash_table_iter_init(&records, ruby->page_records);
    for (void *record; g_hash_table_iter_next(&records, &record, NULL);)
        hs_reader_own(reader, GPOINTER_TO_SIZE(record));
    const uint64_t weak[] = {ruby->generic_table, ruby->frozen_strings};
    for (size_t i = 0; i < G_N_ELEMENTS(weak); i++) {
        struct hs_ruby_entries table = hs_ruby_table(ruby, weak[i]);
        hs_ruby_own_buffers(ruby, &table);
    }
    uint32_t block = hs_heap_find(reader->heap, ruby->vm);
    if (block != HS_NONE)
        hs_reader_guess_all(reader, hs_block_range(hs_block_at(reader->heap, block)));
    /* From 4.0 the shapes lead to their children through objects. Only the first shapes have no name. */
    for (uint64_t shape = ruby->shapes;
         layout->version >= 40 && (shape == ruby->shapes || hs_ruby_word(ruby, shape + HS_WORD));
         shape += layout->shape.bytes)
        hs_reader_refer(reader, hs_ruby_word(ruby, shape), HS_STEP_NONE);
}

static void add_finalizers(struct hs_ruby *ruby, uint64_t table)
{
    enum { HAS_FINALIZER = 1 << 7 };
    hs_reader_from_root(ruby->reader, HS_RANK_INTERPRETER, HS_HOLDER_INTERPRETER, "ObjectSpace.define_finalizer");
    for (struct hs_ruby_entries at = hs_ruby_table(ruby, table); hs_ruby_next(ruby, &at);)
        if (hs_ruby_type_of(ruby, at.key) && hs_ruby_word(ruby, at.key) & HAS_FINALIZER)
            hs_reader_refer(ruby->reader, at.value, HS_STEP_NONE);
}

/* Of all that the collector points to, it keeps only the finalizers alive. Its mark stack is a list of chunks. */
void hs_ruby_add_collector(struct hs_ruby *ruby)
{
    enum { NEXT_CHUNK = 500 * HS_WORD };
    struct hs_script_reader *reader = ruby->reader;
    const struct hs_block *collector = hs_heap_block(reader->heap, ruby->collector);
    for (struct hs_cursor at = hs_cursor_over(collector ? hs_block_range(collector) : (struct hs_area){0});
         hs_snapshot_next(reader->heap->snapshot, &at);) {
        struct hs_ruby_entries table = hs_ruby_table(ruby, at.value);
        add_finalizers(ruby, at.value);
        from_vm(ruby);
        hs_ruby_own_buffers(ruby, &table);
        for (uint64_t chunk = at.value;
             hs_heap_block(reader->heap, chunk) && !hs_reader_block(reader, hs_heap_find(reader->heap, chunk))->type;) {
            hs_reader_own(reader, chunk);
            chunk = hs_reader_fit(reader, chunk, 2, NEXT_CHUNK) == 1 ? hs_ruby_word(ruby, chunk + NEXT_CHUNK) : 0;
        }
    }
}
