/* The roots in a snapshot, and the blocks that each points to. */
#ifndef HS_HOLDERS_LIVE_ROOTS_H
#define HS_HOLDERS_LIVE_ROOTS_H

#include "exporter/holders/graph/graph.h"
#include "exporter/holders/heaps/heap.h"
#include "exporter/holders/live/objects.h"
#include "exporter/holders/live/place.h"

struct hs_pointer {
    uint32_t target; /* a block's index, perhaps with HS_EDGE_DOUBTFUL */
    uint32_t place;
};

struct hs_root {
    enum hs_holder_kind kind;
    enum hs_root_rank rank;
    char *name;
    GArray *pointers; /* struct hs_pointer */
    bool is_exact;    /* one of hs_objects' */
    /* Only for a variable: */
    const struct hs_loaded *image;
    uint64_t start;  /* as in hs_variable; the offsets of its pointers count from here */
    bool is_unnamed; /* it stands for all of the image's data that no symbol covers, or if spare for a part */
    bool is_spare;   /* it has no pointers of its own: see unnamed.c */
    /* Only for a stack: */
    GArray *frames;       /* struct hs_stack_frame */
    GHashTable *frame_of; /* from a block's index to the outermost frame that points to it */
};

struct hs_roots {
    GPtrArray *all; /* struct hs_root */
    GHashTable *by_name;
    struct hs_heap *heap;
    uint64_t descriptor_size;
    uint64_t unwalked_bytes; /* written, anonymous, and no allocator's that we know */
};

/* Clears each word of the snapshot as it is given to a root, and all that is dead. So where places overlap, as a
 * thread-local does with its thread's stack or with a block, a pointer belongs to the first alone. */
struct hs_roots *hs_roots_find(struct hs_heap *heap, struct hs_images *images);
/* `objects` may be NULL. */
void hs_roots_add_exact(struct hs_roots *roots, const struct hs_objects *objects);
void hs_roots_free(struct hs_roots *roots);

/* For the files that find roots. */
enum hs_reach {
    HS_REACH_MALLOC, /* libgc does not look there, so it keeps none of libgc's objects alive */
    HS_REACH_ALL,
    HS_REACH_DOUBTFUL, /* added to either, for a place that is mostly leftovers: see tour.h */
};

/* The root of that kind and name, made if new. */
struct hs_root *hs_roots_get(struct hs_roots *roots, enum hs_holder_kind kind, const char *format, ...)
    G_GNUC_PRINTF(3, 4);
/* The same for roots whose names may repeat. It takes over `key`. */
struct hs_root *hs_roots_by_key(struct hs_roots *roots, char *key, enum hs_holder_kind kind, const char *name);
void hs_root_point(struct hs_roots *roots, struct hs_root *root, uint64_t value, enum hs_reach reach);
/* The same for the word at `offset` in a variable. */
void hs_root_point_from(struct hs_roots *roots, struct hs_root *root, uint64_t offset, uint64_t value,
                        enum hs_reach reach);
void hs_root_take(struct hs_roots *roots, struct hs_root *root, struct hs_area range, enum hs_reach reach);
void hs_roots_forget(struct hs_roots *roots, struct hs_area range);

/* variables.c */
void hs_roots_add_thread_locals(struct hs_roots *roots);
void hs_roots_add_globals(struct hs_roots *roots);
/* stacks.c */
void hs_roots_add_threads(struct hs_roots *roots, struct hs_images *images);
/* fibers.c: takes the stacks of Crystal's waiting fibers, and appends the ranges of the running ones'. */
void hs_roots_add_fibers(struct hs_roots *roots, GArray *running);

/* The address of glibc's descriptor of the thread. */
uint64_t hs_roots_descriptor(const struct hs_roots *roots, const struct hs_thread *thread);

#endif
