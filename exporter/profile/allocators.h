/* Recognises the frames of allocators, by the lists in known/allocators.txt. */
#ifndef HS_PROFILE_ALLOCATORS_H
#define HS_PROFILE_ALLOCATORS_H

#include "exporter/profile/profile.h"

/* Whether the function is an allocator, or a wrapper that is known by its name. */
bool hs_is_allocator(const struct hs_function *function);
bool hs_is_allocator_module(const char *path);
/* Whether the function's own name, without its class, speaks of allocating: `pool_alloc`, `new_block`. */
bool hs_sounds_like_allocator(const char *name);

/* How many of the innermost frames are C++'s global `operator new`, which calls malloc but stands for the allocator as
 * much as malloc does. The outermost frame is never counted. */
uint32_t hs_count_new_operators(const struct hs_profile *profile, const uint32_t *stack, uint32_t depth);
/* For a profile that an allocator took of itself: drops its entry point, and all that it called, from each stack. */
void hs_drop_allocator_frames(struct hs_profile *profile);

#endif
