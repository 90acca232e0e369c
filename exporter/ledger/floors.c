#include "exporter/ledger/floors.h"

struct floor {
    int64_t counted, shown;
};

/* The tables lead from a stack's heap and check to a struct floor, and hold only the stacks that are raised. */
struct hs_floors {
    GMutex lock;
    GHashTable *views[HS_VIEW_COUNT];
    GHashTable *earlier, *current; /* of the view that is being given */
};

static GHashTable *new_table(void)
{
    return g_hash_table_new_full(NULL, NULL, NULL, g_free);
}

struct hs_floors *hs_floors_new(void)
{
    struct hs_floors *floors = g_new0(struct hs_floors, 1);
    g_mutex_init(&floors->lock);
    for (int view = 0; view < HS_VIEW_COUNT; view++)
        floors->views[view] = new_table();
    return floors;
}

void hs_floors_free(struct hs_floors *floors)
{
    if (!floors)
        return;
    for (int view = 0; view < HS_VIEW_COUNT; view++)
        g_hash_table_unref(floors->views[view]);
    g_mutex_clear(&floors->lock);
    g_free(floors);
}

void hs_floors_begin(struct hs_floors *floors, enum hs_view view)
{
    g_mutex_lock(&floors->lock);
    floors->earlier = floors->views[view];
    floors->current = floors->views[view] = new_table();
}

int64_t hs_floors_raise(struct hs_floors *floors, const struct hs_ledger_stack *stack, int64_t counted, int64_t live)
{
    gpointer key = GSIZE_TO_POINTER((uint64_t)stack->heap << 32 | stack->check);
    const struct floor *earlier = g_hash_table_lookup(floors->earlier, key);
    struct floor now = {counted, MAX(counted, live)};
    if (earlier && earlier->counted <= counted) /* or else it was evicted, and has started again */
        now.shown = MAX(now.shown, earlier->shown);
    if (now.shown > counted)
        g_hash_table_insert(floors->current, key, g_memdup2(&now, sizeof now));
    return now.shown;
}

void hs_floors_end(struct hs_floors *floors)
{
    g_clear_pointer(&floors->earlier, g_hash_table_unref);
    g_mutex_unlock(&floors->lock);
}
