#include "exporter/symbols/ranges.h"

GArray *hs_ranges_new(void)
{
    return g_array_new(FALSE, FALSE, sizeof(struct hs_range));
}

void hs_ranges_add(GArray *ranges, struct hs_range range)
{
    if (range.start < range.end)
        g_array_append_val(ranges, range);
}

static int compare_ranges(gconstpointer left, gconstpointer right)
{
    const struct hs_range *first = left, *second = right;
    if (first->start != second->start)
        return first->start < second->start ? -1 : 1;
    return (first->rank > second->rank) - (first->rank < second->rank);
}

void hs_ranges_sort(GArray *ranges)
{
    g_array_sort(ranges, compare_ranges);
    uint64_t reach = 0;
    for (guint i = 0; i < ranges->len; i++) {
        struct hs_range *range = &g_array_index(ranges, struct hs_range, i);
        range->reach = reach = MAX(reach, range->end);
    }
}

const struct hs_range *hs_ranges_find(const GArray *ranges, uint64_t address)
{
    const struct hs_range *all = (const void *)ranges->data;
    guint low = 0, high = ranges->len;
    while (low < high) {
        guint middle = low + (high - low) / 2;
        if (all[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    while (low-- > 0 && all[low].reach > address)
        if (all[low].end > address)
            return &all[low];
    return NULL;
}
