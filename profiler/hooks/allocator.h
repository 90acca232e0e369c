/* The hooks on the C allocator, whichever that is. */
#ifndef HS_HOOKS_ALLOCATOR_H
#define HS_HOOKS_ALLOCATOR_H

/* An unsampled malloc is a tail call, which cannot see a NULL. Small blocks are refused only under a limit, so once
 * there is one, this makes every malloc look at its result. Large blocks are always looked at. */
void hs_allocator_watch_failures(void);

#endif
