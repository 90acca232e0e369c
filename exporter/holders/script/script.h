/* The objects of a Python or Ruby interpreter in a snapshot: their types, their references, and the variables that
 * they hang from. Every name is one that a programmer wrote; none is made from the contents of the heap. */
#ifndef HS_HOLDERS_SCRIPT_SCRIPT_H
#define HS_HOLDERS_SCRIPT_SCRIPT_H

#include "exporter/holders/heaps/heap.h"
#include "exporter/holders/live/objects.h"

/* Adds the interpreter's own blocks to the heap. Call it before hs_roots_find; the result needs no snapshot.
 * NULL if there is no interpreter, or if its layout is unknown, which a note then says; or if the heap overflows. */
struct hs_objects *hs_script_read(struct hs_heap *heap, struct hs_holders *result);
void hs_objects_free(struct hs_objects *objects);

#endif
