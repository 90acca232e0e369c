#include "profiler/hooks/mmap.h"

#include <errno.h>
#include <stdarg.h>
#include <sys/mman.h>

#include "profiler/hooks/count.h"
#include "profiler/ledger/roster.h"
#include "profiler/process/process.h"
#include "profiler/sample/mappings.h"
#include "profiler/unwind/readable.h"

static struct hs_roster left_out, filters, protection_watchers;

void hs_mmap_watch_protection(void (*before)(uintptr_t caller))
{
    hs_roster_add(&protection_watchers, before, "watchers of mprotect");
}

void hs_mmap_leave_out_object(const struct link_map *object)
{
    hs_roster_add(&left_out, (void *)object, "allocators");
}

void hs_mmap_add_filter(hs_mmap_filter *backs_a_heap)
{
    hs_roster_add(&filters, backs_a_heap, "filters of mappings");
}

static bool is_left_out(uintptr_t caller, size_t size)
{
    const struct link_map *object;
    HS_FOR_EACH_IN(left_out, object)
        if (hs_segment_at(hs_object_segments(object), PT_LOAD, caller))
            return true;
    hs_mmap_filter *backs_a_heap;
    HS_FOR_EACH_IN(filters, backs_a_heap)
        if (backs_a_heap(caller, size))
            return true;
    return hs_thread.busy;
}

static uintptr_t end_of(const void *start, size_t size)
{
    return (uintptr_t)start + HS_ROUND_UP(size, HS_PAGE_BYTES);
}

static enum hs_access access_by(int protection)
{
    return protection & (PROT_READ | PROT_WRITE | PROT_EXEC) ? HS_ACCESS_OPEN : HS_ACCESS_RESERVED;
}

static void *after_mapping(void *start, size_t size, int protection, int flags, const void *caller)
{
    HS_VISIT;
    if (flags & MAP_FIXED)
        hs_readable_changed();
    if (!hs_process_ready())
        return start;
    bool is_memory = (flags & MAP_ANONYMOUS) || ((flags & MAP_TYPE) == MAP_PRIVATE && (protection & PROT_WRITE));
    bool is_tracked = is_memory && !is_left_out((uintptr_t)caller, size);
    enum hs_access access = is_tracked ? access_by(protection) : HS_ACCESS_UNTRACKED;
    /* Programs probe for room with reservations, fixed places and huge pages, and expect to be refused. */
    if (start != MAP_FAILED)
        hs_mappings_map((uintptr_t)start, end_of(start, size), access);
    else if (errno == ENOMEM && access == HS_ACCESS_OPEN && !(flags & (MAP_FIXED | MAP_HUGETLB | MAP_NORESERVE)))
        hs_count_failure(HS_HEAP_MMAP, size);
    return start;
}

HS_EXPORT void *mmap(void *hint, size_t size, int protection, int flags, int descriptor, off_t offset)
{
    void *start = HS_NEXT(mmap)(hint, size, protection, flags, descriptor, offset);
    return after_mapping(start, size, protection, flags, __builtin_return_address(0));
}

HS_EXPORT void *mmap64(void *hint, size_t size, int protection, int flags, int descriptor, off64_t offset)
{
    void *start = HS_NEXT(mmap64)(hint, size, protection, flags, descriptor, offset);
    return after_mapping(start, size, protection, flags, __builtin_return_address(0));
}

HS_EXPORT int munmap(void *start, size_t size)
{
    HS_VISIT;
    uint64_t ticket = hs_mappings_ticket();
    hs_readable_changed();
    int result = HS_NEXT(munmap)(start, size);
    if (result == 0 && hs_process_ready())
        hs_mappings_unmap((uintptr_t)start, end_of(start, size), ticket);
    return result;
}

HS_EXPORT void *mremap(void *old, size_t old_size, size_t size, int flags, ...)
{
    HS_VISIT;
    va_list list;
    va_start(list, flags);
    void *wanted = flags & (MREMAP_FIXED | MREMAP_DONTUNMAP) ? va_arg(list, void *) : NULL;
    va_end(list);
    uintptr_t old_end = end_of(old, flags & MREMAP_DONTUNMAP ? 0 : old_size);
    bool only_shrinks = !(flags & MREMAP_FIXED) && end_of(old, size) <= old_end;
    uint64_t ticket = hs_mappings_ticket();
    uint32_t move = !only_shrinks && hs_process_ready() ? hs_mappings_begin_move((uintptr_t)old, old_end) : 0;
    hs_readable_changed();
    void *start = HS_NEXT(mremap)(old, old_size, size, flags, wanted);
    if (!hs_process_ready())
        return start;
    if (!only_shrinks)
        hs_mappings_end_move(move, (uintptr_t)start, end_of(start, start == MAP_FAILED ? 0 : size));
    else if (start != MAP_FAILED)
        hs_mappings_unmap(end_of(old, size), old_end, ticket);
    return start;
}

static int after_protecting(int result, void *start, size_t size, int protection)
{
    HS_VISIT;
    if (!(protection & PROT_READ))
        hs_readable_changed();
    if (result == 0 && size > 0 && hs_process_ready())
        hs_mappings_protect((uintptr_t)start, end_of(start, size), access_by(protection));
    return result;
}

HS_EXPORT int mprotect(void *start, size_t size, int protection)
{
    void (*before)(uintptr_t);
    HS_FOR_EACH_IN(protection_watchers, before)
        before((uintptr_t)__builtin_return_address(0));
    return after_protecting(HS_NEXT(mprotect)(start, size, protection), start, size, protection);
}

HS_EXPORT int pkey_mprotect(void *start, size_t size, int protection, int key)
{
    return after_protecting(HS_NEXT(pkey_mprotect)(start, size, protection, key), start, size, protection);
}

static const struct hs_part mappings = {.after_fork = hs_mappings_after_fork, .stop = hs_mappings_stop};
HS_REGISTER_PART(mappings);
