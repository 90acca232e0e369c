/* The types of a program's data, from DWARF: which field lies at an offset, and what it points to.
 * Ownership: types and fields last as long as their hs_types. Their strings are those of the hs_holders.
 *            Look nothing else up in the images until the last call.
 * Errors:    none. What DWARF does not say, or says in a damaged way, is NULL. */
#ifndef HS_HOLDERS_TYPES_TYPES_H
#define HS_HOLDERS_TYPES_TYPES_H

#include "exporter/holders/holders.h"
#include "exporter/holders/process/images.h"

struct hs_types;
struct hs_type;

/* A pointer inside a type. */
struct hs_field {
    const char *text;       /* ".table.buckets[…]", without the insides of the standard libraries; may be "" */
    struct hs_type *target; /* NULL if unknown, or no more than numbers or text */
    bool is_void;
};

struct hs_types *hs_types_new(struct hs_holders *strings);
void hs_types_free(struct hs_types *types);

/* The first call for an image goes through all its DWARF. `start` is as in hs_variable. */
struct hs_type *hs_types_of_variable(struct hs_types *types, const struct hs_loaded *image, uint64_t start,
                                     bool is_thread_local);
/* Answers are remembered by the address of `name`. */
struct hs_type *hs_types_of_class(struct hs_types *types, const struct hs_loaded *image, const char *name);

const char *hs_type_name(struct hs_type *type);
/* Whether it is only the room for a container's elements: an array, or a node of a standard container. */
bool hs_type_is_elements(const struct hs_type *type);
/* The size of an array's elements; 0 for other types. */
uint64_t hs_type_stride(const struct hs_type *type);
/* What a pointer to `type` leads to if so many bytes follow: that type, an array of it, or NULL if it does not fit. */
struct hs_type *hs_type_filling(struct hs_type *type, uint64_t bytes);
/* Whether `type` fills a block of so many bytes, and has a `member` at `offset`. */
bool hs_type_surrounds(struct hs_type *type, uint64_t bytes, const struct hs_type *member, uint64_t offset);
/* NULL if the type has no pointer there. */
const struct hs_field *hs_type_field(struct hs_type *type, uint64_t offset);

#endif
