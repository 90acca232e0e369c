/* Tells what a block is from its own contents, and from the type of the pointer by which its owner reaches it. */
#include <inttypes.h>

#include "exporter/holders/live/piles.h"

/* Reading a file's types takes a pass over all its DWARF, which a tiny owner is not worth. */
enum { TYPED_FROM_ONE_IN = 1000 };
enum { LARGEST_ELEMENT = 16384 };

static bool is_worth_types(const struct hs_analysis *analysis, uint32_t root)
{
    return analysis->owners[root] && analysis->owners[root]->bytes >= analysis->owned_bytes / TYPED_FROM_ONE_IN;
}

struct hs_description hs_describe_root(const struct hs_analysis *analysis, uint32_t node)
{
    const struct hs_root *root = hs_node_root(analysis, node);
    struct hs_description description = {.is_exact = root->is_exact};
    if (root->image && !root->is_unnamed && is_worth_types(analysis, node))
        description.type = hs_types_of_variable(analysis->piles->types, root->image, root->start,
                                                root->kind == HS_HOLDER_THREAD_LOCAL);
    return description;
}

/* The field of the parent block in which the pointer lies, or NULL. */
static const struct hs_field *field_of(const struct hs_analysis *analysis, const struct hs_pile *parent,
                                       struct hs_visit visit)
{
    if (!parent->first.type || !hs_place_fits(visit.place, hs_type_stride(parent->first.type)))
        return NULL;
    struct hs_visit above = analysis->search.visits[visit.parent];
    uint64_t offset = hs_place_offset(visit.place),
             start = parent->first.starts_block ? 0 : hs_place_inset(above.place);
    return offset >= start ? hs_type_field(parent->first.type, offset - start) : NULL;
}

static void describe_step(const struct hs_analysis *analysis, const struct hs_pile *parent, uint32_t place,
                          struct hs_description *block)
{
    const struct hs_root *root = parent->parent ? NULL : hs_node_root(analysis, parent->root);
    if (parent->first.is_exact)
        block->step = hs_place_step(place) ? analysis->objects->names->pdata[hs_place_step(place)] : NULL;
    else if (root && root->is_unnamed && !root->is_spare && root->kind == HS_HOLDER_GLOBAL && hs_place_fits(place, 0))
        block->step = hs_holders_text(analysis->result, " at 0x%" PRIx64,
                                      root->start + hs_place_offset(place) - root->image->bias);
}

/* Lists and trees that are made by macros, as uthash's are, link their elements with `void *`. */
static bool is_like_parent(const struct hs_analysis *analysis, struct hs_visit visit)
{
    struct hs_visit above = analysis->search.visits[visit.parent];
    const struct hs_block *parent = hs_node_block(analysis, above.node);
    return parent && parent->size == hs_node_block(analysis, visit.node)->size &&
           hs_place_inset(above.place) == hs_place_inset(visit.place);
}

static struct hs_type *type_by_pointer(const struct hs_analysis *analysis, const struct hs_pile *parent,
                                       const struct hs_field *field, struct hs_visit visit)
{
    uint64_t inset = hs_place_inset(visit.place), size = hs_node_block(analysis, visit.node)->size;
    if (inset == HS_DEEP_INSET)
        return NULL;
    if (field->is_void)
        return is_like_parent(analysis, visit) ? parent->first.type : NULL;
    return field->target ? hs_type_filling(field->target, size - inset) : NULL;
}

/* The links of an intrusive list or table point to a member of each element, and have that member's type. The
 * element's own type has usually been met on the way. */
static struct hs_type *type_around(const struct hs_pile *parent, const struct hs_type *member, uint64_t inset,
                                   uint64_t size)
{
    for (const struct hs_pile *above = parent; above->parent; above = above->parent)
        if (above->first.type && hs_type_surrounds(above->first.type, size, member, inset))
            return above->first.type;
    return NULL;
}

struct hs_description hs_describe_block(const struct hs_analysis *analysis, const struct hs_pile *parent,
                                        struct hs_visit visit)
{
    const struct hs_field *field = field_of(analysis, parent, visit);
    struct hs_description description = {
        .step = field ? field->text : NULL,
        .label = hs_node_label(analysis, visit.node),
        .is_large = hs_node_block(analysis, visit.node)->size > LARGEST_ELEMENT,
        .is_exact = hs_node_object(analysis, visit.node),
    };
    if (!field)
        describe_step(analysis, parent, visit.place, &description);
    const struct hs_block_label *label = hs_block_label(analysis, hs_node_block(analysis, visit.node));
    description.is_named = description.is_exact || label->class_name;
    if (description.is_exact)
        return description;
    if (label->class_name && is_worth_types(analysis, parent->root))
        description.type = hs_types_of_class(analysis->piles->types, label->image, label->class_name);
    uint64_t inset = hs_place_inset(visit.place);
    if (!description.type && field && field->target)
        description.type = type_around(parent, field->target, inset, hs_node_block(analysis, visit.node)->size);
    description.starts_block = description.type;
    if (!description.type && field && (description.type = type_by_pointer(analysis, parent, field, visit)))
        description.starts_block = inset == 0 || (field->is_void && parent->first.starts_block);
    if (description.type && !description.is_named) {
        description.label = hs_type_name(description.type);
        description.is_named = true;
    }
    return description;
}
