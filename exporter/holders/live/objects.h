/* Blocks whose types and references are known exactly, as an interpreter's objects are. They take the place of the
 * conservative scan. A pointer to one of them from anywhere else is doubtful. */
#ifndef HS_HOLDERS_LIVE_OBJECTS_H
#define HS_HOLDERS_LIVE_OBJECTS_H

#include "exporter/holders/holders.h"

/* A root owns only what no root of an earlier rank reaches. */
enum hs_root_rank {
    HS_RANK_SCRIPT_VARIABLE,
    HS_RANK_SCRIPT_THREAD,
    HS_RANK_INTERPRETER,
    HS_RANK_GARBAGE,
    HS_RANK_VARIABLE,
    HS_RANK_LIBC,
    HS_RANK_MAPPING,
    HS_RANK_STACK,
    HS_RANK_LAST, /* after even the doubtful pointers of the others */
    HS_RANKS,
};

/* A path is the root's name with its steps appended: "app.AUDIT", "[…]", ".environ". */
struct hs_reference {
    uint32_t block; /* perhaps with HS_EDGE_DOUBTFUL */
    uint32_t step;  /* in `names`; 0 for a step that is not shown, such as that from a list to its buffer */
};

struct hs_object_root {
    uint32_t name; /* in `names` */
    enum hs_holder_kind kind;
    enum hs_root_rank rank;
    uint32_t first, count; /* in `references` */
};

struct hs_object {
    uint32_t type : 31;    /* in `names`; 0 for a block that is to be scanned conservatively */
    uint32_t is_part : 1;  /* a buffer or the like: its bytes count for its type, but not as one more object */
    uint32_t first, count; /* in `references` */
};

struct hs_objects {
    GPtrArray *names;            /* UTF-8, and never the heap's data; the first is "" */
    struct hs_object *of_blocks; /* one for each block of the heap */
    GArray *references;          /* struct hs_reference */
    GArray *roots;               /* struct hs_object_root; within a rank, ties go to the earlier */
};

#endif
