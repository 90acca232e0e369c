/* The variables of modules and classes, and asyncio's tasks. */
#include "exporter/holders/python/python.h"

enum { MODULE_DICT = 16, SMALL_CONSTANT = 1024, DEEPEST_CLASS = 16 };

/* Whether the value could keep memory, or is only a part of the program's text. */
static bool is_variable(struct hs_python *python, const struct hs_python_type *type, uint32_t block)
{
    const struct hs_python_layout *layout = &python->layout;
    uint64_t object = hs_reader_address(python->reader, block);
    switch (type->shape) {
    case HS_PYTHON_PLAIN:
    case HS_PYTHON_STRING:
        return hs_block_at(python->reader->heap, block)->size > SMALL_CONSTANT || type->block != HS_NONE;
    case HS_PYTHON_FUNCTION:
        return hs_python_field(python, object, layout->function.closure) ||
               hs_python_field(python, object, layout->function.defaults) ||
               hs_python_field(python, object, layout->function.defaults + HS_WORD) ||
               hs_python_field(python, object, layout->function.dict);
    case HS_PYTHON_CLASS:
        return false;
    case HS_PYTHON_MODULE: {
        uint32_t dict = hs_reader_object(python->reader, hs_python_field(python, object, MODULE_DICT));
        return dict != HS_NONE && !(hs_reader_block(python->reader, dict)->state & HS_PYTHON_NAMESPACE);
    }
    default: {
        const char *name = hs_reader_name_at(python->reader, type->name);
        return type->block != HS_NONE ||
               !(g_str_has_suffix(name, "_descriptor") || g_str_equal(name, "builtin_function_or_method"));
    }
    }
}

static enum hs_holder_kind kind_of(const struct hs_python_type *type, bool is_in_class)
{
    if (type->shape == HS_PYTHON_CACHE)
        return HS_HOLDER_CACHE;
    if (type->shape == HS_PYTHON_THREAD_LOCAL)
        return HS_HOLDER_THREAD_LOCAL;
    return is_in_class ? HS_HOLDER_CLASS_VARIABLE : HS_HOLDER_GLOBAL;
}

/* False if it is no dict, or is taken. */
static bool take_namespace(struct hs_python *python, uint64_t dict)
{
    uint32_t block = hs_reader_object(python->reader, dict);
    if (block == HS_NONE || hs_reader_block(python->reader, block)->state & HS_PYTHON_NAMESPACE ||
        hs_python_shape_of(python, dict) != HS_PYTHON_DICT)
        return false;
    hs_reader_block(python->reader, block)->state |= HS_PYTHON_NAMESPACE;
    return true;
}

/* What is not worth a root of its own goes to that of `module`. */
static void add_namespace(struct hs_python *python, const char *module, const char *prefix, uint64_t dict, int depth)
{
    struct hs_script_reader *reader = python->reader;
    for (struct hs_python_entries at = hs_python_entries_of(python, dict); hs_python_next(python, &at);) {
        uint32_t block = hs_reader_object(reader, at.value);
        hs_reader_from_root(reader, HS_RANK_SCRIPT_VARIABLE, HS_HOLDER_MODULE, "%s", module);
        if (at.value && !at.values)
            hs_reader_refer(reader, at.key, HS_STEP_NONE);
        if (block == HS_NONE)
            continue;
        struct hs_python_type *type = hs_python_type_of(python, at.value);
        if (is_variable(python, type, block))
            hs_reader_from_root(reader, HS_RANK_SCRIPT_VARIABLE, kind_of(type, depth > 0), "%s%s", prefix,
                                hs_reader_name_at(reader, hs_python_step(python, at.key)));
        hs_reader_edge(reader, block, HS_STEP_NONE);
        struct hs_python_type *class = type->shape == HS_PYTHON_CLASS ? hs_python_type_at(python, at.value) : NULL;
        uint64_t attributes = class ? hs_python_field(python, at.value, HS_PYTHON_TYPE_DICT) : 0;
        if (class && depth < DEEPEST_CLASS && take_namespace(python, attributes))
            add_namespace(python, module, hs_reader_name_at(reader, hs_python_type_name(python, class)), attributes,
                          depth + 1);
    }
}

static char *module_name(struct hs_python *python, uint64_t module)
{
    return hs_python_text(python, hs_python_look_up(python, hs_python_field(python, module, MODULE_DICT), "__name__"));
}

/* A module moves to the end of sys.modules once it is imported. So in that order, the module that defines a variable
 * comes before those that import it, with the exception of __main__. */
static void add_modules(struct hs_python *python, uint64_t table)
{
    g_autoptr(GArray) modules = g_array_new(false, false, sizeof(uint64_t));
    uint64_t program = hs_python_look_up(python, table, "__main__");
    for (int last = 0; last <= 1; last++)
        for (struct hs_python_entries at = hs_python_entries_of(python, table); hs_python_next(python, &at);)
            if ((at.value == program) == last && hs_python_shape_of(python, at.value) == HS_PYTHON_MODULE &&
                take_namespace(python, hs_python_field(python, at.value, MODULE_DICT)))
                g_array_append_val(modules, at.value);
    for (guint i = 0; i < modules->len; i++) {
        uint64_t module = g_array_index(modules, uint64_t, i);
        g_autofree char *name = module_name(python, module) ?: g_strdup("?");
        g_autofree char *root = g_strdup_printf("(code of %s)", name);
        hs_reader_from_root(python->reader, HS_RANK_SCRIPT_VARIABLE, HS_HOLDER_MODULE, "%s", root);
        hs_reader_refer(python->reader, module, HS_STEP_NONE);
        add_namespace(python, root, name, hs_python_field(python, module, MODULE_DICT), 0);
    }
}

bool hs_python_add_variables(struct hs_python *python)
{
    struct hs_script_reader *reader = python->reader;
    for (uint32_t block = 0; block < reader->heap->blocks->len; block++) {
        uint64_t object = hs_reader_address(reader, block);
        if (!hs_reader_block(reader, block)->is_object || hs_python_shape_of(python, object) != HS_PYTHON_MODULE)
            continue;
        g_autofree char *name = module_name(python, object);
        if (g_strcmp0(name, "sys") == 0) /* each subinterpreter has one */
            add_modules(python, hs_python_look_up(python, hs_python_field(python, object, MODULE_DICT), "modules"));
    }
    return reader->roots->len > 0;
}

/* A task that has not finished is like a thread: its variables are its own, whoever lists the task. */
static void add_task(struct hs_python *python, const struct hs_python_type *type, uint64_t task)
{
    struct hs_script_reader *reader = python->reader;
    for (guint i = 0; i < type->fields->len; i++) {
        uint64_t field = hs_reader_word(reader, task + g_array_index(type->fields, struct hs_python_field, i).offset);
        uint32_t block = hs_reader_object(reader, field);
        if (block == HS_NONE || hs_python_shape_of(python, field) != HS_PYTHON_GENERATOR ||
            !hs_python_generator_frame(python, field))
            continue;
        g_autofree char *name = hs_python_frame_name(python, hs_python_generator_frame(python, field));
        hs_reader_from_root(reader, HS_RANK_SCRIPT_THREAD, HS_HOLDER_TASK, "task %s()", name);
        hs_reader_edge(reader, block, HS_STEP_NONE);
        hs_reader_block(reader, block)->state |= HS_PYTHON_RUN_BY_TASK;
    }
}

void hs_python_add_tasks(struct hs_python *python)
{
    struct hs_script_reader *reader = python->reader;
    for (uint32_t block = 0; block < reader->heap->blocks->len; block++) {
        uint64_t object = hs_reader_address(reader, block);
        if (hs_reader_block(reader, block)->is_object && hs_python_shape_of(python, object) == HS_PYTHON_TASK)
            add_task(python, hs_python_type_of(python, object), object);
    }
}
