/* The nodes of libstdc++'s maps, sets and lists. Their layout is part of its ABI: links, and then the value.
 * Rust's Vec and VecDeque point to their elements as to bytes. */
#include <dwarf.h>

#include "exporter/holders/types/type.h"

static const struct container {
    const char *prefix; /* of the class that has the first links */
    int value_parameter;
    const char *base, *name; /* of its nodes */
    uint64_t first_link, value_offset;
} containers[] = {
    {"std::_Rb_tree<", 1, "std::_Rb_tree_node_base", "std::_Rb_tree_node", 8, 32},
    {"std::_Hashtable<", 1, "std::__detail::_Hash_node_base", "std::_Hash_node", 0, 8},
    {"std::__cxx11::_List_base<", 0, "std::__detail::_List_node_base", "std::_List_node", 0, 16},
    {"std::_List_base<", 0, "std::__detail::_List_node_base", "std::_List_node", 0, 16},
    {"std::_Fwd_list_base<", 0, "std::_Fwd_list_node_base", "std::_Fwd_list_node", 0, 8},
};

static struct hs_type *parameter_of(struct hs_type *type, int index)
{
    Dwarf_Die child;
    if (dwarf_child(&type->entry, &child) != 0)
        return NULL;
    do {
        if (dwarf_tag(&child) == DW_TAG_template_type_parameter && index-- == 0)
            return hs_type_of_entry(type->source, &child);
    } while (dwarf_siblingof(&child, &child) == 0);
    return NULL;
}

static struct hs_type *make_node(const struct container *container, struct hs_type *value)
{
    struct hs_type *node = hs_type_make(value->source, HS_FORM_STRUCTURE, container->value_offset + value->size, NULL);
    struct hs_type *link = hs_type_make(value->source, HS_FORM_POINTER, HS_WORD, node);
    node->alias = container->name;
    node->base = container->base;
    node->is_elements = true;
    node->array = hs_type_make(value->source, HS_FORM_ARRAY, 0, link);
    node->array->is_buckets = true;
    GArray *members = hs_type_members(node);
    for (uint64_t offset = container->first_link; offset < container->value_offset; offset += HS_WORD)
        g_array_append_vals(members, &(struct hs_member){"", offset, link}, 1);
    g_array_append_vals(members, &(struct hs_member){"[…]", container->value_offset, value}, 1);
    return node;
}

struct hs_type *hs_container_node(struct hs_type *type)
{
    if (!type->node && type->entry.addr && g_str_has_prefix(hs_type_full_name(type), "alloc::raw_vec::RawVec<"))
        type->node = parameter_of(type, 0);
    for (size_t i = 0; i < G_N_ELEMENTS(containers) && !type->node && type->entry.addr; i++) {
        const char *name = hs_type_full_name(type);
        struct hs_type *value = g_str_has_prefix(name, containers[i].prefix) && g_str_has_suffix(name, ">")
                                    ? parameter_of(type, containers[i].value_parameter)
                                    : NULL;
        if (value)
            type->node = make_node(&containers[i], value);
    }
    return type->node;
}

struct hs_type *hs_container_value(struct hs_type *type)
{
    return type->entry.addr && g_str_has_prefix(hs_type_full_name(type), "__gnu_cxx::__aligned_")
               ? parameter_of(type, 0)
               : NULL;
}

static bool is_base(const struct hs_type *node, struct hs_type *type)
{
    return type && g_str_equal(hs_type_full_name(type), node->base);
}

struct hs_type *hs_container_target(struct hs_type *node, struct hs_type *target)
{
    if (!node->base)
        return node;
    if (target->form == HS_FORM_POINTER && is_base(node, hs_type_target(target)))
        return node->array;
    return is_base(node, target) ? node : target;
}
