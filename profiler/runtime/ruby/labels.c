#include "profiler/runtime/ruby/labels.h"

#include "profiler/ledger/names.h"
#include "profiler/os/system.h"

enum { ENVIRONMENT_METHOD = -16, ENVIRONMENT_OUTER = -8, OUTER_TAGS = 3, MOST_ENVIRONMENTS = 256 };
enum { IS_FLAGS = 1, IS_OUTERMOST = 2, KIND_MASK = 0x7fff0001, KIND_METHOD = 0x11110001 };
enum { INTERNAL_KIND_SHIFT = 12, INTERNAL_KIND_MASK = 15, SPECIAL_VARIABLES = 2, METHOD_ENTRY = 6 };
enum { SPECIAL_VARIABLES_METHOD = 8, METHOD_OWNER = 32 };
enum { MOST_PROPERTIES = 256, LONGEST_LABEL = 256, CHECKED_BITS = 12 };

struct shape {
    const void *edges;
    uintptr_t key;
    uint32_t count, capacity, type, parent;
};

static struct {
    const struct hs_ruby_layout *layout;
    const uintptr_t *sample_class;
    const struct shape *(*shape_of)(uint32_t id);
    uint32_t has_learnt;
    uintptr_t name_key, attached_key; /* 0 if unknown */
} ruby;

/* What a class holds may be stale: Ruby reallocates the array in a call that we hook, or on another thread. So the
 * kernel is asked before a value is followed for the first time. */
static bool is_readable(uintptr_t value)
{
    static HS_LARGE uintptr_t checked[1 << CHECKED_BITS];
    uintptr_t *place = &checked[hs_mix(0, value) >> (64 - CHECKED_BITS)];
    if (!hs_may_be_pointer(value) || (HS_LOAD(*place) != value && !hs_page_is_readable(value)))
        return false;
    HS_STORE(*place, value);
    return true;
}

/* Properties of classes */

/* A search for the property with `key` or, if that is 0, for the first whose value passes `test`. */
struct search {
    uintptr_t key;
    bool (*test)(uintptr_t value);
    uintptr_t value;
};

static bool is_found(struct search *search, uintptr_t key, uintptr_t value)
{
    if (search->key ? key != search->key : !search->test(value))
        return false;
    *search = (struct search){.key = key, .value = value};
    return true;
}

/* 3.1: instance variables in a hash table, whose entries are an array. */
static void search_table(uintptr_t class, unsigned type, struct search *search)
{
    enum { CLASS_EXTENSION = 24, EXTENSION_TABLE = 8, TABLE_END = 40, TABLE_ENTRIES = 48 };
    enum { ENTRY_KEY = 8, ENTRY_VALUE = 16, ENTRY_BYTES = 24 };
    uintptr_t extension = hs_ruby_field(class, type, CLASS_EXTENSION);
    uintptr_t table = hs_may_be_pointer(extension) ? HS_POINTER(extension, EXTENSION_TABLE) : 0;
    if (!hs_may_be_pointer(table))
        return;
    size_t count = HS_POINTER(table, TABLE_END);
    uintptr_t entry = HS_POINTER(table, TABLE_ENTRIES);
    for (size_t i = 0; hs_may_be_pointer(entry) && i < count && i < MOST_PROPERTIES; i++, entry += ENTRY_BYTES)
        if (is_found(search, HS_POINTER(entry, ENTRY_KEY), HS_POINTER(entry, ENTRY_VALUE)))
            return;
}

/* 3.2: instance variables in an array. A chain of shapes, which never change, names them from the last to the first. */
static void search_shapes(uintptr_t class, unsigned type, struct search *search)
{
    enum { CLASS_VALUES = 32, SHAPE_SHIFT = 32 };
    const struct shape *shape = ruby.shape_of((uint32_t)(hs_ruby_field(class, type, 0) >> SHAPE_SHIFT));
    uintptr_t values = hs_ruby_field(class, type, CLASS_VALUES);
    if (!hs_may_be_pointer(values) || shape->count > MOST_PROPERTIES)
        return;
    for (; shape->count > 0; shape = ruby.shape_of(shape->parent))
        if (is_found(search, shape->key, HS_POINTER(values, (shape->count - 1) * sizeof values)))
            return;
}

/* From 3.3: fields of the class's own slot. The key is the offset. */
static void search_slot(uintptr_t class, unsigned type, struct search *search)
{
    enum { FIRST_FIELD = 16, SLOT_BYTES = 160 };
    for (size_t offset = HS_MAX(search->key, FIRST_FIELD); offset < SLOT_BYTES; offset += sizeof class)
        if (is_found(search, offset, hs_ruby_field(class, type, offset)))
            return;
}

/* 0 unless it is a class or a module. */
static unsigned type_of(uintptr_t class)
{
    uintptr_t flags = hs_ruby_field(class, HS_RUBY_CLASS, 0);
    return (flags ? flags : hs_ruby_field(class, HS_RUBY_MODULE, 0)) & HS_RUBY_TYPE_MASK;
}

static struct search search_class(uintptr_t class, struct search search)
{
    static void (*const ways[])(uintptr_t, unsigned, struct search *) = {
        [HS_RUBY_IN_TABLE] = search_table, [HS_RUBY_BY_SHAPE] = search_shapes, [HS_RUBY_IN_SLOT] = search_slot};
    unsigned type = type_of(class);
    if (type)
        ways[ruby.layout->properties](class, type, &search);
    return search;
}

/* 0 unless the property is there, and is an object. */
static uintptr_t property_of(uintptr_t class, uintptr_t key)
{
    uintptr_t value = search_class(class, (struct search){.key = key}).value;
    return is_readable(value) ? value : 0;
}

/* Most fields point to C structures, which could pass for a string if their type were all that is checked. */
static bool is_sample_name(uintptr_t value)
{
    static const char name[] = "Ractor";
    uintptr_t letters = value + ruby.layout->embedded_letters;
    return is_readable(value) && is_readable(letters) && memcmp((const void *)letters, name, sizeof name) == 0;
}

static bool is_sample_class(uintptr_t value)
{
    return value == *ruby.sample_class;
}

/* The keys differ between builds. Threads that get here together learn the same. */
static HS_COLD void learn_keys(void)
{
    if (ruby.layout->properties != HS_RUBY_BY_SHAPE || ruby.shape_of) {
        uintptr_t class = *ruby.sample_class, singleton = hs_ruby_field(class, HS_RUBY_CLASS, HS_RUBY_OBJECT_CLASS);
        ruby.name_key = search_class(class, (struct search){.test = is_sample_name}).key;
        ruby.attached_key = search_class(singleton, (struct search){.test = is_sample_class}).key;
    }
    if (!ruby.name_key || !ruby.attached_key)
        hs_ledger_note("This build of Ruby keeps its classes in a way that is unknown to heapsip, ",
                       "so methods are named without them.", "");
    HS_STORE(ruby.has_learnt, true);
}

/* A class inside an anonymous one has an address in its name, and counts as anonymous. */
static const char *name_of(uintptr_t class)
{
    const char *name = hs_ruby_text(ruby.layout, property_of(class, ruby.name_key));
    return name && *name != '#' ? name : NULL;
}

/* 0 unless it is the singleton class of a class or a module. */
static uintptr_t attached_class(uintptr_t class)
{
    uintptr_t object = property_of(class, ruby.attached_key);
    return type_of(object) && HS_POINTER(object, HS_RUBY_OBJECT_CLASS) == class ? object : 0;
}

/* Methods */

static bool is_internal(uintptr_t object, unsigned kind)
{
    return (hs_ruby_field(object, HS_RUBY_INTERNAL, 0) >> INTERNAL_KIND_SHIFT & INTERNAL_KIND_MASK) == kind;
}

/* The class or module that defines the running method. 0 for code that is not written inside a `def`. */
static uintptr_t owner_of(uintptr_t environment)
{
    uintptr_t owner = 0;
    for (unsigned i = 0; i < MOST_ENVIRONMENTS && hs_may_be_pointer(environment); i++) {
        uintptr_t flags = HS_POINTER(environment, 0), method = HS_POINTER(environment, ENVIRONMENT_METHOD);
        if (!(flags & IS_FLAGS)) /* it is moving to the heap */
            break;
        if (is_internal(method, SPECIAL_VARIABLES))
            method = hs_ruby_field(method, HS_RUBY_INTERNAL, SPECIAL_VARIABLES_METHOD);
        if (!owner && is_internal(method, METHOD_ENTRY))
            owner = hs_ruby_field(method, HS_RUBY_INTERNAL, METHOD_OWNER);
        if (flags & IS_OUTERMOST)
            return (flags & KIND_MASK) == KIND_METHOD ? owner : 0;
        environment = HS_POINTER(environment, ENVIRONMENT_OUTER) & ~(uintptr_t)OUTER_TAGS;
    }
    return 0;
}

const char *hs_ruby_enclosing_label(const char *label)
{
    static const char rescue[] = "rescue in ", ensure[] = "ensure in ";
    while (strncmp(label, rescue, sizeof rescue - 1) == 0 || strncmp(label, ensure, sizeof ensure - 1) == 0)
        label += sizeof rescue - 1;
    return label;
}

uint64_t hs_ruby_frame(const char *label, uintptr_t environment, const char *file, uint32_t line)
{
    if (HS_UNLIKELY(!HS_LOAD(ruby.has_learnt)))
        learn_keys();
    uintptr_t owner = ruby.name_key && ruby.attached_key ? owner_of(environment) : 0;
    const char *instance_class = owner ? name_of(owner) : NULL;
    const char *class = owner && !instance_class ? name_of(attached_class(owner)) : instance_class;
    size_t length = strlen(label), class_length = class ? strlen(class) : 0;
    char full[LONGEST_LABEL];
    if (!class || length + class_length + 2 > sizeof full)
        return hs_script_frame(label, file, line);
    /* The method's name is the label's last word, as in `block (2 levels) in total`. */
    const char *space = memrchr(label, ' ', length), *method = space ? space + 1 : label;
    char *end = mempcpy(mempcpy(full, label, method - label), class, class_length);
    *end++ = instance_class ? '#' : '.';
    *(char *)mempcpy(end, method, label + length - method) = '\0';
    return hs_script_frame(full, file, line);
}

void hs_ruby_labels_start(const struct link_map *object, const struct hs_ruby_layout *layout,
                          const uintptr_t *sample_class)
{
    ruby = (__typeof__(ruby)){.layout = layout,
                              .sample_class = sample_class,
                              .shape_of = hs_object_symbol(object, "rb_shape_get_shape_by_id")};
}
