/* Turns DWARF's entries into types. */
#include <dwarf.h>
#include <string.h>

#include "exporter/analysis/site/describe.h"
#include "exporter/holders/types/type.h"

/* A damaged file may refer in a circle. */
enum { MAX_REFERENCES = 32 };
/* An allocator rounds a size up by less than this, or by less than this part of it. */
enum { SMALL_SLACK = 32, LARGE_SLACK_ONE_IN = 16 };

struct hs_types {
    struct hs_holders *strings;
    GHashTable *sources; /* image -> struct hs_type_source, or NULL if it has no DWARF */
    GHashTable *classes; /* address of a name -> type, or NULL */
    GPtrArray *memory, *member_lists;
    int nesting; /* of arrays that are being read */
};

static void free_source(void *element)
{
    struct hs_type_source *source = element;
    if (!source)
        return;
    hs_catalogue_free(source->catalogue);
    g_hash_table_unref(source->by_entry);
    g_free(source);
}

struct hs_types *hs_types_new(struct hs_holders *strings)
{
    struct hs_types *types = g_new(struct hs_types, 1);
    *types = (struct hs_types){.strings = strings,
                               .sources = g_hash_table_new_full(NULL, NULL, NULL, free_source),
                               .classes = g_hash_table_new(NULL, NULL),
                               .memory = g_ptr_array_new_with_free_func(g_free),
                               .member_lists = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref)};
    return types;
}

void hs_types_free(struct hs_types *types)
{
    g_hash_table_unref(types->sources);
    g_hash_table_unref(types->classes);
    g_ptr_array_unref(types->memory);
    g_ptr_array_unref(types->member_lists);
    g_free(types);
}

void *hs_types_allocate(struct hs_types *types, size_t size)
{
    void *memory = g_malloc0(size);
    g_ptr_array_add(types->memory, memory);
    return memory;
}

const char *hs_types_join(struct hs_types *types, const char *first, const char *second)
{
    return hs_holders_text(types->strings, "%s%s", first, second);
}

struct hs_type *hs_type_make(struct hs_type_source *source, enum hs_form form, uint64_t size, struct hs_type *element)
{
    struct hs_type *type = hs_types_allocate(source->types, sizeof *type);
    *type = (struct hs_type){
        .source = source, .form = form, .size = size, .element = element, .is_elements = form == HS_FORM_ARRAY};
    return type;
}

static bool follow(Dwarf_Die *entry, unsigned name, Dwarf_Die *target)
{
    Dwarf_Attribute attribute;
    return dwarf_formref_die(dwarf_attr_integrate(entry, name, &attribute), target);
}

static enum hs_form form_of(Dwarf_Die *entry)
{
    switch (dwarf_tag(entry)) {
    case DW_TAG_pointer_type:
    case DW_TAG_reference_type:
    case DW_TAG_rvalue_reference_type:
        return HS_FORM_POINTER;
    case DW_TAG_array_type:
        return HS_FORM_ARRAY;
    case DW_TAG_structure_type:
    case DW_TAG_class_type:
    case DW_TAG_union_type:
        return HS_FORM_STRUCTURE;
    default:
        return HS_FORM_PLAIN;
    }
}

static bool is_other_name(int tag)
{
    return tag == DW_TAG_typedef || tag == DW_TAG_const_type || tag == DW_TAG_volatile_type ||
           tag == DW_TAG_restrict_type || tag == DW_TAG_atomic_type;
}

static struct hs_type *type_at(struct hs_type_source *source, Dwarf_Die entry, const char *alias)
{
    struct hs_type *type = g_hash_table_lookup(source->by_entry, entry.addr);
    if (type)
        return type;
    type = hs_type_make(source, form_of(&entry), 0, NULL);
    g_hash_table_insert(source->by_entry, entry.addr, type);
    type->alias = alias;
    type->entry = entry;
    Dwarf_Word size = type->form == HS_FORM_POINTER ? HS_WORD : 0;
    if (!size && dwarf_aggregate_size(&entry, &size) != 0)
        size = 0;
    type->size = size;
    if (type->form == HS_FORM_ARRAY) {
        type->form = HS_FORM_PLAIN; /* until its element is known, which may be itself */
        struct hs_type *element = ++source->types->nesting < MAX_REFERENCES ? hs_type_of_entry(source, &entry) : NULL;
        source->types->nesting--;
        if (element && element->size && element->form != HS_FORM_PLAIN) {
            type->element = element;
            type->form = HS_FORM_ARRAY;
        }
    }
    return type;
}

struct hs_type *hs_type_of_entry(struct hs_type_source *source, Dwarf_Die *entry)
{
    Dwarf_Die at = *entry;
    const char *alias = NULL;
    for (int i = 0; i < MAX_REFERENCES && follow(&at, DW_AT_type, &at); i++) {
        if (dwarf_tag(&at) == DW_TAG_typedef)
            alias = dwarf_diename(&at);
        if (is_other_name(dwarf_tag(&at)))
            continue;
        /* A unit that uses only pointers to a structure has no more than its name. */
        if (!follow(&at, DW_AT_signature, &at) && dwarf_hasattr(&at, DW_AT_declaration)) {
            g_autofree char *name = hs_entry_full_name(&at);
            if (name)
                hs_catalogue_structure(source->catalogue, name, &at);
        }
        return type_at(source, at, alias);
    }
    return NULL;
}

struct hs_type *hs_type_target(struct hs_type *pointer)
{
    if (!pointer->element && pointer->entry.addr)
        pointer->element = hs_type_of_entry(pointer->source, &pointer->entry);
    return pointer->element;
}

static struct hs_type_source *source_of(struct hs_types *types, const struct hs_loaded *image)
{
    void *known;
    if (g_hash_table_lookup_extended(types->sources, image, NULL, &known))
        return known;
    struct hs_type_source *source = NULL;
    g_autoptr(GArray) units = g_array_new(false, false, sizeof(Dwarf_Die));
    if (hs_loaded_effort(image) == HS_READ_ALL)
        hs_module_list_units(image->module, units);
    if (units->len) {
        source = g_new(struct hs_type_source, 1);
        *source = (struct hs_type_source){types, hs_catalogue_new(units), g_hash_table_new(NULL, NULL)};
    }
    g_hash_table_insert(types->sources, (void *)image, source);
    return source;
}

struct hs_type *hs_types_of_variable(struct hs_types *types, const struct hs_loaded *image, uint64_t start,
                                     bool is_thread_local)
{
    struct hs_type_source *source = source_of(types, image);
    Dwarf_Die entry;
    uint64_t place = is_thread_local ? start : start - image->bias;
    return source && hs_catalogue_variable(source->catalogue, place, is_thread_local, &entry)
               ? hs_type_of_entry(source, &entry)
               : NULL;
}

struct hs_type *hs_types_of_class(struct hs_types *types, const struct hs_loaded *image, const char *name)
{
    void *known;
    if (g_hash_table_lookup_extended(types->classes, name, NULL, &known))
        return known;
    struct hs_type_source *source = source_of(types, image);
    Dwarf_Die entry;
    struct hs_type *type =
        source && hs_catalogue_structure(source->catalogue, name, &entry) ? type_at(source, entry, NULL) : NULL;
    g_hash_table_insert(types->classes, (void *)name, type);
    return type;
}

const char *hs_type_full_name(struct hs_type *type)
{
    if (!type->full_name) {
        g_autofree char *name = type->entry.addr ? hs_entry_full_name(&type->entry) : NULL;
        type->full_name = hs_types_join(type->source->types, name ?: type->alias ?: "", "");
    }
    return type->full_name;
}

const char *hs_type_name(struct hs_type *type)
{
    if (type->name)
        return type->name;
    g_autoptr(GString) marks = g_string_new(NULL);
    struct hs_type *inner = type;
    for (; inner && (inner->form == HS_FORM_ARRAY || inner->form == HS_FORM_POINTER) && marks->len < MAX_REFERENCES;
         inner = hs_type_target(inner))
        g_string_prepend(marks, inner->form == HS_FORM_ARRAY ? "[]" : "*");
    const char *whole = inner ? hs_type_full_name(inner) : "void";
    g_autofree char *name = hs_shorten_name(*whole ? whole : "(unnamed type)");
    return type->name = hs_types_join(type->source->types, name, marks->str);
}

bool hs_type_is_elements(const struct hs_type *type)
{
    return type->is_elements;
}

uint64_t hs_type_stride(const struct hs_type *type)
{
    return type->form == HS_FORM_ARRAY ? type->element->size : 0;
}

/* What a standard library calls its insides means nothing to its users. */
static bool is_of_standard_library(struct hs_type *type)
{
    static const char *const scopes[] = {"std::", "__gnu_cxx::", "core::", "alloc::", "hashbrown::"};
    const char *name = hs_type_full_name(type);
    for (size_t i = 0; i < G_N_ELEMENTS(scopes); i++)
        if (g_str_has_prefix(name, scopes[i]))
            return !g_str_has_prefix(name, "std::pair<");
    return false;
}

/* The variants of one of Rust's enums overlap, as the members of a union do. */
static void add_members(struct hs_type *type, Dwarf_Die *parent, bool hides_names, int nesting)
{
    Dwarf_Die child;
    if (nesting == MAX_REFERENCES || dwarf_child(parent, &child) != 0)
        return;
    do {
        int tag = dwarf_tag(&child);
        if (tag == DW_TAG_variant_part || tag == DW_TAG_variant)
            add_members(type, &child, true, nesting + 1);
        Dwarf_Attribute attribute;
        Dwarf_Word offset = 0;
        if ((tag != DW_TAG_member && tag != DW_TAG_inheritance) || dwarf_hasattr(&child, DW_AT_declaration) ||
            dwarf_hasattr(&child, DW_AT_bit_size) ||
            (dwarf_attr(&child, DW_AT_data_member_location, &attribute) && dwarf_formudata(&attribute, &offset) != 0))
            continue;
        const char *name = dwarf_diename(&child);
        struct hs_member member = {"", offset, hs_type_of_entry(type->source, &child)};
        if (name && !hides_names && !g_str_has_prefix(name, "__"))
            member.text = hs_types_join(type->source->types, ".", name);
        if (member.type)
            g_array_append_val(type->members, member);
    } while (dwarf_siblingof(&child, &child) == 0);
}

static int compare_members(const void *left, const void *right)
{
    const struct hs_member *one = left, *other = right;
    return (one->offset > other->offset) - (one->offset < other->offset);
}

GArray *hs_type_members(struct hs_type *type)
{
    if (type->members)
        return type->members;
    type->members = g_array_new(false, false, sizeof(struct hs_member));
    g_ptr_array_add(type->source->types->member_lists, type->members);
    if (type->entry.addr)
        add_members(type, &type->entry, is_of_standard_library(type), 0);
    g_array_sort(type->members, compare_members);
    return type->members;
}

/* As `char name[]` or `item *items[1]` do. */
static bool runs_past_its_end(struct hs_type *type)
{
    const GArray *members = type->form == HS_FORM_STRUCTURE ? hs_type_members(type) : NULL;
    struct hs_type *last =
        members && members->len ? g_array_index(members, struct hs_member, members->len - 1).type : NULL;
    return last && last->is_elements && last->size <= MAX(hs_type_stride(last), 1);
}

bool hs_type_surrounds(struct hs_type *type, uint64_t bytes, const struct hs_type *member, uint64_t offset)
{
    if (type->form != HS_FORM_STRUCTURE || type->size <= member->size || type->size > bytes ||
        (bytes - type->size >= SMALL_SLACK && !runs_past_its_end(type)))
        return false;
    const GArray *members = hs_type_members(type);
    for (guint i = 0; i < members->len && g_array_index(members, struct hs_member, i).offset <= offset; i++)
        if (g_array_index(members, struct hs_member, i).offset == offset &&
            g_array_index(members, struct hs_member, i).type == member)
            return true;
    return false;
}

struct hs_type *hs_type_filling(struct hs_type *type, uint64_t bytes)
{
    if (type->size > bytes)
        return NULL;
    /* A structure with much room after it may as well be the header of a larger one. */
    if (type->size == 0 || bytes / 2 < type->size || type->is_elements || runs_past_its_end(type) ||
        (type->form == HS_FORM_STRUCTURE &&
         (bytes - type->size < SMALL_SLACK || bytes % type->size >= MAX(SMALL_SLACK, bytes / LARGE_SLACK_ONE_IN))))
        return type;
    return type->array ?: (type->array = hs_type_make(type->source, HS_FORM_ARRAY, 0, type));
}
