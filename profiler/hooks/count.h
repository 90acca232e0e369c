/* How a hook reports what an allocator did, for any heap. These are all that most hooks need.
 * Each keeps errno, and may be called at any time, on any thread, with or without a ledger. */
#ifndef HS_HOOKS_COUNT_H
#define HS_HOOKS_COUNT_H

#include "profiler/ledger/layout.h"
#include "profiler/sample/sampler.h"
#include "profiler/table/addresses.h"

/* The slow paths of the functions below. A sample that is detached holds a visit (process/visit.h) until it is settled.
 */
void hs_count_due(uint32_t heap, const void *block, uint64_t size);
uint32_t hs_count_detach(uint32_t heap, const void *block);
void hs_count_settle(uint32_t sample, bool is_gone);
void hs_count_drop(uint32_t heap, const void *block);

/* The allocator refused `size` bytes. */
void hs_count_failure(uint32_t heap, uint64_t size);

/* After an allocation. */
HS_INLINE void hs_count_block(uint32_t heap, const void *block, uint64_t size)
{
    if (HS_UNLIKELY(!block))
        hs_count_failure(heap, size);
    else if (hs_sampler_due(size))
        hs_count_due(heap, block, size);
}

/* Makes a call that allocates, and counts its block unless a hook below it has: one entry point of an allocator may
 * call another. It sets no flag, so an exception may pass through. */
#define HS_COUNT_CALL(heap, size, call) \
    ({ \
        uint64_t before_ = hs_thread.countdown; \
        void *block_ = (call); \
        if (HS_LIKELY(hs_thread.countdown == before_) || !block_) \
            hs_count_block(heap, block_, size); \
        block_; \
    })

/* Before a free: afterwards another thread could already have the address. */
HS_INLINE void hs_count_free(uint32_t heap, const void *block)
{
    if (hs_address_may_matter(block))
        hs_count_drop(heap, block);
}

/* Before all blocks in a span of memory are freed at once. Finds those that are aligned to a word. */
void hs_count_free_within(uint32_t heap, const char *start, size_t size);

/* As HS_COUNT_CALL, for a call that moves `old` to a block of `size` bytes, or fails and leaves it alone. */
#define HS_COUNT_RESIZE(heap, old, size, call) \
    HS_COUNT_CALL(heap, size, ({ \
                      uint32_t sample_ = hs_address_may_matter(old) ? hs_count_detach(heap, old) : 0; \
                      void *moved_ = (call); \
                      if (HS_UNLIKELY(sample_)) \
                          hs_count_settle(sample_, moved_ || (size) == 0); \
                      moved_; \
                  }))

/* A product that overflows is a size that no allocator grants. */
HS_INLINE size_t hs_product(size_t count, size_t size)
{
    size_t product;
    return __builtin_mul_overflow(count, size, &product) ? SIZE_MAX : product;
}

#endif
