/* A type as the files of this folder see it. All of it but its form and size is read on demand. */
#ifndef HS_HOLDERS_TYPES_TYPE_H
#define HS_HOLDERS_TYPES_TYPE_H

#include "exporter/holders/types/catalogue.h"
#include "exporter/holders/types/types.h"

enum hs_form { HS_FORM_PLAIN, HS_FORM_POINTER, HS_FORM_ARRAY, HS_FORM_STRUCTURE };

struct hs_member {
    const char *text; /* ".name", or "" */
    uint64_t offset;
    struct hs_type *type;
};

/* The types of one image. */
struct hs_type_source {
    struct hs_types *types;
    struct hs_catalogue *catalogue;
    GHashTable *by_entry;
};

struct hs_type {
    struct hs_type_source *source;
    enum hs_form form;
    uint64_t size;     /* 0 for an array of any length */
    Dwarf_Die entry;   /* all zeros for a type that DWARF does not have */
    const char *alias; /* the typedef by which it was first reached */
    const char *full_name, *name;
    bool is_elements;
    struct hs_type *element; /* of an array, or the target of a pointer that DWARF does not have */
    struct hs_type *array;   /* of it, of any length */
    GArray *members;         /* struct hs_member, by offset */
    struct hs_part *whole;   /* see fields.c */
    /* For containers.c: */
    struct hs_type *node; /* of a container */
    const char *base;     /* of a node: the class that links to it point to */
    bool is_buckets;      /* an array of such links */
};

/* Zeroed memory that lasts as long as the types. */
void *hs_types_allocate(struct hs_types *types, size_t size);
const char *hs_types_join(struct hs_types *types, const char *first, const char *second);

/* A type that DWARF does not have. */
struct hs_type *hs_type_make(struct hs_type_source *source, enum hs_form form, uint64_t size, struct hs_type *element);
/* The type that an entry's DW_AT_type refers to, without typedefs and qualifiers. NULL for `void`. */
struct hs_type *hs_type_of_entry(struct hs_type_source *source, Dwarf_Die *entry);
/* What a pointer points to; NULL for `void`. */
struct hs_type *hs_type_target(struct hs_type *pointer);
/* With namespaces and template arguments; "" if it has none. */
const char *hs_type_full_name(struct hs_type *type);
GArray *hs_type_members(struct hs_type *type);

/* containers.c: the pointers inside some standard containers have a type that leaves the values out. */
/* The nodes' true type, if `type` is such a container; or NULL. */
struct hs_type *hs_container_node(struct hs_type *type);
/* The type of the value that `type` is raw room for, as in what std::make_shared allocates; or NULL. */
struct hs_type *hs_container_value(struct hs_type *type);
/* What a pointer to `target` inside a container with such nodes truly points to. */
struct hs_type *hs_container_target(struct hs_type *node, struct hs_type *target);

#endif
