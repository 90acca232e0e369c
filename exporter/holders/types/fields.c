/* Finds the pointer at an offset of a type. Each way into a type is worked out once, and kept as a tree of parts. */
#include "exporter/holders/types/type.h"

/* Unions, and damaged types that contain themselves, could make a search go on for ever. */
enum { MAX_DEPTH = 32, MAX_TRIES = 256 };

/* A type, or a member of a part, or the elements of one. */
struct hs_part {
    struct hs_field field;
    struct hs_type *type;
    struct hs_type *node;   /* of the innermost standard container around it, or NULL */
    struct hs_part **parts; /* one for each member, or one for the elements */
    struct hs_part *vague;  /* itself as a field, for an offset at which its members disagree */
};

static struct hs_part *new_part(struct hs_type *type, const char *text, struct hs_type *node)
{
    struct hs_types *types = type->source->types;
    if (type->form == HS_FORM_STRUCTURE)
        type = hs_container_value(type) ?: type;
    struct hs_part *part = hs_types_allocate(types, sizeof *part);
    *part = (struct hs_part){.field.text = text, .type = type, .node = node};
    if (type->form == HS_FORM_POINTER) {
        struct hs_type *target = hs_type_target(type);
        part->field.is_void = !target;
        if (target && node)
            target = hs_container_target(node, target);
        part->field.target = target && target->form != HS_FORM_PLAIN ? target : NULL;
    } else if (type->form != HS_FORM_PLAIN) {
        size_t count = type->form == HS_FORM_ARRAY ? 1 : hs_type_members(type)->len;
        part->parts = hs_types_allocate(types, (count + 1) * sizeof(struct hs_part *));
        part->node = hs_container_node(type) ?: node;
    }
    return part;
}

static struct hs_part *inner_part(struct hs_part *part, guint index, struct hs_type *type, const char *text)
{
    if (!part->parts[index])
        part->parts[index] = new_part(type, hs_types_join(type->source->types, part->field.text, text), part->node);
    return part->parts[index];
}

static struct hs_part *vague_part(struct hs_part *part)
{
    if (!part->vague) {
        part->vague = hs_types_allocate(part->type->source->types, sizeof *part);
        part->vague->field.text = part->field.text;
    }
    return part->vague;
}

static guint members_up_to(const GArray *members, uint64_t offset)
{
    guint low = 0, high = members->len;
    while (low < high) {
        guint middle = low + (high - low) / 2;
        if (g_array_index(members, struct hs_member, middle).offset <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct hs_part *find_pointer(struct hs_part *part, uint64_t offset, int depth, int *tries)
{
    struct hs_type *type = part->type;
    if (type->form == HS_FORM_POINTER)
        return offset == 0 ? part : NULL;
    if (type->form == HS_FORM_PLAIN || depth == MAX_DEPTH || --*tries < 0)
        return NULL;
    if (type->form == HS_FORM_ARRAY)
        return find_pointer(inner_part(part, 0, type->element, type->is_buckets ? "" : "[…]"),
                            offset % type->element->size, depth + 1, tries);
    const GArray *members = hs_type_members(type);
    struct hs_part *found = NULL;
    guint end = members_up_to(members, offset);
    /* Members overlap only where they start together. */
    for (guint i = end; i-- > 0;) {
        const struct hs_member *member = &g_array_index(members, struct hs_member, i);
        if (member->offset != g_array_index(members, struct hs_member, end - 1).offset)
            break;
        if (offset - member->offset >= member->type->size && member->type->size > hs_type_stride(member->type))
            continue;
        struct hs_part *other =
            find_pointer(inner_part(part, i, member->type, member->text), offset - member->offset, depth + 1, tries);
        if (found && other && (found->field.target != other->field.target || found->field.text != other->field.text))
            return vague_part(part);
        found = other ?: found;
    }
    return found;
}

const struct hs_field *hs_type_field(struct hs_type *type, uint64_t offset)
{
    if (!type->whole)
        type->whole = new_part(type, hs_types_join(type->source->types, "", ""), NULL);
    int tries = MAX_TRIES;
    struct hs_part *part = find_pointer(type->whole, offset, 0, &tries);
    return part ? &part->field : NULL;
}
