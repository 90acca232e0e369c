/* Tells types from other memory, and works out what the instances of each look like. */
#include "exporter/holders/python/python.h"

enum { MOST_BASES = 256, LARGEST_INSTANCE = 1 << 20, COLLECTOR_LINKS = 16, MANAGED_FIELDS = 16 };

/* Classes that are written in Python have no dot in this name, and are not static. */
static const struct {
    const char *name;
    enum hs_python_shape shape;
} shapes[] = {
    {"int", HS_PYTHON_PLAIN},
    {"float", HS_PYTHON_PLAIN},
    {"complex", HS_PYTHON_PLAIN},
    {"bytes", HS_PYTHON_PLAIN},
    {"str", HS_PYTHON_STRING},
    {"tuple", HS_PYTHON_TUPLE},
    {"list", HS_PYTHON_LIST},
    {"dict", HS_PYTHON_DICT},
    {"frozendict", HS_PYTHON_DICT},
    {"set", HS_PYTHON_SET},
    {"frozenset", HS_PYTHON_SET},
    {"collections.deque", HS_PYTHON_DEQUE},
    {"weakref", HS_PYTHON_WEAK_REFERENCE},
    {"weakproxy", HS_PYTHON_WEAK_REFERENCE},
    {"weakcallableproxy", HS_PYTHON_WEAK_REFERENCE},
    {"weakref.ReferenceType", HS_PYTHON_WEAK_REFERENCE},
    {"weakref.ProxyType", HS_PYTHON_WEAK_REFERENCE},
    {"weakref.CallableProxyType", HS_PYTHON_WEAK_REFERENCE},
    {"type", HS_PYTHON_CLASS},
    {"module", HS_PYTHON_MODULE},
    {"function", HS_PYTHON_FUNCTION},
    {"code", HS_PYTHON_CODE},
    {"frame", HS_PYTHON_FRAME},
    {"generator", HS_PYTHON_GENERATOR},
    {"coroutine", HS_PYTHON_GENERATOR},
    {"async_generator", HS_PYTHON_GENERATOR},
    {"_asyncio.Task", HS_PYTHON_TASK},
    {"functools._lru_cache_wrapper", HS_PYTHON_CACHE},
    {"_thread._local", HS_PYTHON_THREAD_LOCAL},
};

static char *c_name(struct hs_python *python, uint64_t type)
{
    return hs_reader_text(python->reader, hs_python_field(python, type, HS_PYTHON_TYPE_NAME), HS_LONGEST_SCRIPT_NAME);
}

static bool descends_from(struct hs_python *python, uint64_t type, uint64_t ancestor)
{
    for (int i = 0; type && type != ancestor && i < MOST_BASES; i++)
        type = hs_python_field(python, type, HS_PYTHON_TYPE_BASE);
    return type == ancestor;
}

/* Sets the shape, and returns the base that gives it, or 0. */
static uint64_t find_shape(struct hs_python *python, struct hs_python_type *type)
{
    uint64_t base = type->address;
    for (int depth = 0; base && depth < MOST_BASES; depth++) {
        g_autofree char *name = c_name(python, base);
        bool is_static = !(hs_python_field(python, base, HS_PYTHON_TYPE_FLAGS) & HS_PYTHON_IS_HEAP_TYPE);
        for (size_t i = 0; (is_static || strchr(name, '.')) && i < G_N_ELEMENTS(shapes); i++) {
            if (g_str_equal(name, shapes[i].name)) {
                type->shape = shapes[i].shape;
                return base;
            }
        }
        base = hs_python_field(python, base, HS_PYTHON_TYPE_BASE);
    }
    return 0;
}

/* The words of an instance that its shape does not explain. */
static struct hs_area unexplained_range(struct hs_python *python, const struct hs_python_type *type, uint64_t base)
{
    enum { FRAME_FIELDS_END = 64, FRAME_OBJECT_FIELDS_END = 48 };
    const struct hs_python_layout *layout = &python->layout;
    uint64_t header = layout->header, first = header + HS_PYTHON_FIELDS;
    switch (type->shape) {
    case HS_PYTHON_OTHER:
    case HS_PYTHON_CLASS:
    case HS_PYTHON_MODULE:
    case HS_PYTHON_FUNCTION:
    case HS_PYTHON_TASK:
    case HS_PYTHON_CACHE:
    case HS_PYTHON_THREAD_LOCAL:
    case HS_PYTHON_CODE:
        return (struct hs_area){first, type->size};
    case HS_PYTHON_GENERATOR:
        return (struct hs_area){first, layout->minor >= 11 ? header + layout->generator.frame : type->size};
    case HS_PYTHON_FRAME:
        return (struct hs_area){first, header + (layout->minor >= 11 ? FRAME_OBJECT_FIELDS_END : FRAME_FIELDS_END)};
    default:
        return (struct hs_area){type->item_size ? type->size : hs_python_field(python, base, HS_PYTHON_TYPE_SIZE),
                                type->size};
    }
}

/* Some types show fields through getters, which do not say where those lie. */
static void name_hidden_fields(struct hs_python *python, uint64_t type, GHashTable *steps)
{
    unsigned traceback = python->layout.minor >= 11 ? 40 : 32, defaults = python->layout.function.defaults;
    const struct {
        const char *type;
        unsigned offset;
        const char *step;
    } fields[] = {
        {"function", defaults, ".__defaults__"},
        {"function", defaults + HS_WORD, ".__kwdefaults__"},
        {"BaseException", 24, ".args"},
        {"BaseException", traceback, ".__traceback__"},
        {"BaseException", traceback + HS_WORD, ".__context__"},
        {"BaseException", traceback + 2 * HS_WORD, ".__cause__"},
        {"traceback", 16, ".tb_next"},
    };
    if (hs_python_field(python, type, HS_PYTHON_TYPE_FLAGS) & HS_PYTHON_IS_HEAP_TYPE)
        return;
    g_autofree char *name = c_name(python, type);
    for (size_t i = 0; i < G_N_ELEMENTS(fields); i++)
        if (g_str_equal(name, fields[i].type))
            g_hash_table_insert(steps, GSIZE_TO_POINTER(python->layout.header + fields[i].offset),
                                GUINT_TO_POINTER(hs_reader_name(python->reader, "%s", fields[i].step)));
}

static void add_fields(struct hs_python *python, struct hs_python_type *type, struct hs_area range)
{
    g_autoptr(GHashTable) steps = g_hash_table_new(NULL, NULL);
    uint64_t base = type->address, items = python->layout.header + python->layout.tuple_items;
    for (int depth = 0; base && depth < MOST_BASES; depth++) {
        name_hidden_fields(python, base, steps);
        struct hs_python_member member;
        uint64_t members = hs_python_field(python, base, HS_PYTHON_TYPE_MEMBERS);
        for (unsigned i = 0; hs_python_member(python->reader, members, i, &member); i++) {
            if (!member.is_reference)
                continue;
            g_autofree char *name = hs_reader_text(python->reader, member.name, HS_LONGEST_SCRIPT_NAME);
            g_hash_table_insert(steps, GSIZE_TO_POINTER(member.offset),
                                GUINT_TO_POINTER(hs_reader_name(python->reader, ".%s", name)));
            if (type->shape == HS_PYTHON_TUPLE && member.offset >= items)
                type->hidden_items = MAX(type->hidden_items, (member.offset - items) / HS_WORD + 1);
        }
        base = hs_python_field(python, base, HS_PYTHON_TYPE_BASE);
    }
    uint64_t weak_list = hs_python_field(python, type->address, HS_PYTHON_TYPE_WEAK_LIST);
    for (uint64_t offset = range.start; offset + HS_WORD <= range.end; offset += HS_WORD) {
        struct hs_python_field field = {(uint32_t)offset,
                                        GPOINTER_TO_UINT(g_hash_table_lookup(steps, GSIZE_TO_POINTER(offset)))};
        if (offset != weak_list && (int64_t)offset != type->dict_offset)
            g_array_append_val(type->fields, field);
    }
}

static struct hs_python_type *describe(struct hs_python *python, uint64_t address)
{
    struct hs_python_type *type = g_new0(struct hs_python_type, 1);
    unsigned minor = python->layout.minor;
    *type = (struct hs_python_type){
        .address = address,
        /* The lowest flags had other meanings before. */
        .flags = hs_python_field(python, address, HS_PYTHON_TYPE_FLAGS) &
                 ~(uint64_t)((minor < 13 ? HS_PYTHON_HAS_INLINE_VALUES : 0) |
                             (minor < 12 ? HS_PYTHON_HAS_MANAGED_WEAK_LIST : 0) |
                             (minor < 11 ? HS_PYTHON_HAS_MANAGED_DICT : 0)),
        .size = hs_python_field(python, address, HS_PYTHON_TYPE_SIZE),
        .item_size = hs_python_field(python, address, HS_PYTHON_TYPE_ITEM_SIZE),
        .block = hs_heap_find(python->reader->heap, address),
        .fields = g_array_new(false, false, sizeof(struct hs_python_field)),
    };
    if (!(type->flags & HS_PYTHON_HAS_MANAGED_DICT))
        type->dict_offset = (int64_t)hs_python_field(python, address, HS_PYTHON_TYPE_DICT_OFFSET);
    if (type->flags & HS_PYTHON_IS_COLLECTED && !python->layout.header)
        type->prefix += COLLECTOR_LINKS;
    if (type->flags & (HS_PYTHON_HAS_MANAGED_DICT | HS_PYTHON_HAS_MANAGED_WEAK_LIST))
        type->prefix += MANAGED_FIELDS;
    add_fields(python, type, unexplained_range(python, type, find_shape(python, type)));
    return type;
}

struct hs_python_type *hs_python_type_at(struct hs_python *python, uint64_t address)
{
    if (!address || address % HS_WORD)
        return NULL;
    struct hs_python_type *type = g_hash_table_lookup(python->types, GSIZE_TO_POINTER(address));
    if (type || !(hs_python_field(python, address, HS_PYTHON_TYPE_FLAGS) & HS_PYTHON_IS_READY))
        return type;
    uint64_t size = hs_python_field(python, address, HS_PYTHON_TYPE_SIZE);
    if (size < HS_PYTHON_FIELDS || size > LARGEST_INSTANCE ||
        !descends_from(python, hs_python_field(python, address, HS_PYTHON_TYPE), python->type_type) ||
        !hs_reader_fit(python->reader, address, 1, HS_PYTHON_TYPE_DICT_OFFSET))
        return NULL;
    type = describe(python, address);
    g_hash_table_insert(python->types, GSIZE_TO_POINTER(address), type);
    return type;
}

void hs_python_type_free(void *type)
{
    g_array_unref(((struct hs_python_type *)type)->fields);
    g_free(type);
}

uint32_t hs_python_type_name(struct hs_python *python, struct hs_python_type *type)
{
    if (type->name)
        return type->name;
    g_autofree char *name = c_name(python, type->address), *qualified = NULL, *module = NULL;
    if (type->flags & HS_PYTHON_IS_HEAP_TYPE) {
        uint64_t dict = hs_python_field(python, type->address, HS_PYTHON_TYPE_DICT);
        qualified = hs_python_text(python, hs_python_field(python, type->address, python->layout.class.name));
        module = hs_python_text(python, hs_python_look_up(python, dict, "__module__"));
    }
    if (qualified && module && !g_str_equal(module, "builtins"))
        return type->name = hs_reader_name(python->reader, "%s.%s", module, qualified);
    return type->name = hs_reader_name(python->reader, "%s", *name ? name : "?");
}
