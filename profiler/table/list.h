/* A lock-free stack of record numbers, linked through a word of each record. 0 means none.
 * The head counts its changes, so a pop fails if its record was taken and put back meanwhile. */
#ifndef HS_TABLE_LIST_H
#define HS_TABLE_LIST_H

#include "profiler/arch/compiler.h"

struct hs_list {
    uint64_t head; /* changes above the first record */
};

typedef uint32_t *hs_list_link(uint32_t record);

HS_INLINE uint64_t hs_list_successor(uint64_t head, uint32_t first)
{
    return ((head >> 32) + 1) << 32 | first;
}

HS_INLINE void hs_list_push(struct hs_list *list, hs_list_link *link, uint32_t record)
{
    uint64_t head = HS_LOAD(list->head);
    do
        HS_STORE(*link(record), (uint32_t)head);
    while (!HS_REPLACE(list->head, head, hs_list_successor(head, record)));
}

HS_INLINE uint32_t hs_list_pop(struct hs_list *list, hs_list_link *link)
{
    uint64_t head = HS_LOAD(list->head);
    while ((uint32_t)head && !HS_REPLACE(list->head, head, hs_list_successor(head, HS_LOAD(*link((uint32_t)head)))))
        continue;
    return (uint32_t)head;
}

/* Empties the list and returns its first record; the caller follows the links. */
HS_INLINE uint32_t hs_list_take_all(struct hs_list *list)
{
    uint64_t head = HS_LOAD(list->head);
    while ((uint32_t)head && !HS_REPLACE(list->head, head, hs_list_successor(head, 0)))
        continue;
    return (uint32_t)head;
}

#endif
