/* What a flame graph is drawn from: the stacks of one or more profiles, its "moments", over shared tables.
 * A row holds for a run of moments. So a sample that survives is stored once, and cancels exactly in a diff.
 * Ownership: everything is copied; a profile may be freed once it is added.
 * Order:     hs_graph_new, hs_graph_add_moment for each profile from the oldest on, hs_graph_finish, then reading. */
#ifndef HS_RENDER_GRAPH_H
#define HS_RENDER_GRAPH_H

#include "exporter/profile/profile.h"
#include "exporter/render/stacks.h"

/* Distinct strings, numbered in the order of their arrival. */
struct hs_string_table {
    GPtrArray *strings;
    GHashTable *indexes;
    GStringChunk *storage;
};

struct hs_graph_frame {
    uint32_t name, file;
    uint32_t line;
    uint32_t kind;      /* an enum hs_code_kind */
    uint32_t is_hosted; /* of HS_RANK_HOSTED */
};

struct hs_graph_row {
    uint32_t stack, heap;
    uint32_t first, last; /* moments, both included */
    double numbers[];     /* a value for each type, then a variance for each */
};

struct hs_graph {
    GPtrArray *type_names, *type_units;
    uint32_t type_count, default_type, moment_count;
    bool one_process;
    bool shows_holders;           /* its frames are no functions */
    struct hs_string_table names; /* one for each function, so namesakes repeat a text */
    struct hs_string_table files, heaps;
    GArray *frames;               /* of struct hs_graph_frame */
    struct hs_stack_table stacks; /* of frames, outermost first */
    /* For each stack, the first one that has the same functions, whatever its lines. NULL for one moment. */
    uint32_t *namesakes;
    uint32_t *inside_sites; /* for each stack, the number of frames that its site calls */
    GArray *rows;           /* ordered by stack */
    GArray *wholes;         /* of double, by moment and then by type: the totals with the rows that a filter removed */
    bool is_selection;      /* there were such rows */
    struct hs_graph_builder *builder;
};

/* Takes the sample types of `model`. Those of other profiles are matched with them by name. */
struct hs_graph *hs_graph_new(const struct hs_profile *model);
/* Takes the default type of `new`, and those others that `old` has too. */
struct hs_graph *hs_graph_new_shared(const struct hs_profile *old, const struct hs_profile *new);
void hs_graph_add_moment(struct hs_graph *graph, const struct hs_profile *profile);
/* The moments that follow are of another process, and will never be compared with earlier ones. */
void hs_graph_next_process(struct hs_graph *graph);
void hs_graph_finish(struct hs_graph *graph);
void hs_graph_free(struct hs_graph *graph);
typedef struct hs_graph hs_graph; /* for g_autoptr */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(hs_graph, hs_graph_free)

static inline struct hs_graph_row *hs_graph_row(const struct hs_graph *graph, size_t index)
{
    size_t size = sizeof(struct hs_graph_row) + 2 * sizeof(double) * graph->type_count;
    return (struct hs_graph_row *)(void *)(graph->rows->data + index * size);
}

/* Whether each moment's values of a type include those of the moments before, and so their variances too. */
static inline bool hs_graph_accumulates(const struct hs_graph *graph, uint32_t type)
{
    return graph->one_process && g_str_has_prefix(graph->type_names->pdata[type], "alloc_");
}

static inline const struct hs_graph_frame *hs_graph_frame(const struct hs_graph *graph, uint32_t index)
{
    return &g_array_index(graph->frames, struct hs_graph_frame, index);
}

#endif
