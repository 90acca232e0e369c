/* Each owner's blocks, sorted into piles: those that are reached by the same steps, and are of the same type.
 * The piles of an owner make a small tree. A pile takes in what repeats it, so a list of any length takes two. */
#ifndef HS_HOLDERS_LIVE_PILES_H
#define HS_HOLDERS_LIVE_PILES_H

#include "exporter/holders/live/analysis.h"
#include "exporter/holders/types/types.h"

enum { HS_MAX_PILE_DEPTH = 16 };

/* What one block is, and how it was reached. Equal strings are equal pointers. */
struct hs_description {
    const char *step; /* ".next", "[…]"; NULL if unknown */
    const char *label;
    struct hs_type *type; /* or NULL */
    bool is_large;        /* enough to be a table */
    bool is_named;        /* its label is more than a size */
    bool starts_block;    /* its type does; otherwise that starts where the pointer to it points */
    bool is_exact;        /* see objects.h */
};

struct hs_pile {
    struct hs_pile *parent; /* NULL for a root's, which has no blocks */
    struct hs_description first;
    uint32_t index, depth;
    uint32_t root;
    bool repeats;     /* a pile above it has the same type */
    bool is_overflow; /* it has all that lies beyond the limits, whatever its type */
    uint64_t bytes, blocks;
    uint64_t total;                /* with the piles below it */
    struct hs_pile *heaviest;      /* of those */
    struct hs_pile *overflow;      /* likewise, once it is needed */
    struct hs_type_total *tallied; /* the latest total that one of its blocks went to */
};

struct hs_piles {
    GPtrArray *all;    /* struct hs_pile, each after its parent */
    uint32_t *pile_at; /* for each position of the search, an index in `all` */
    struct hs_types *types;
};

/* describe.c */
/* Gives a root's pile the type of its variable, if DWARF has it. */
struct hs_description hs_describe_root(const struct hs_analysis *analysis, uint32_t node);
struct hs_description hs_describe_block(const struct hs_analysis *analysis, const struct hs_pile *parent,
                                        struct hs_visit visit);

/* paths.c */
const char **hs_pile_path(const struct hs_analysis *analysis, const struct hs_pile *pile);
/* From a root's pile down to where most of its memory is. */
const struct hs_pile *hs_pile_deepest_heavy(const struct hs_pile *pile);

#endif
