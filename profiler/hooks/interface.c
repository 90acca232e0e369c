/* The library's side of include/heapsip.h. */
#include "include/heapsip.h"
#include "profiler/hooks/count.h"
#include "profiler/ledger/names.h"
#include "profiler/os/system.h"
#include "profiler/process/process.h"
#include "profiler/sample/live.h"

/* There is one request mark, so moving it too soon would lose the earlier request. One that timed out is not waited for
 * again until a collector has shown itself. */
static void wait_for_earlier_request(void)
{
    static uint32_t taken_at_time_out = UINT32_MAX;
    const struct hs_ledger_header *header = hs_ledger.header;
    uint64_t deadline = hs_coarse_time() + 2 * HS_SECOND;
    uint32_t taken;
    while ((taken = HS_LOAD(header->requests_taken)) != (uint32_t)HS_LOAD(header->marks[HS_MARK_REQUEST].value) &&
           taken != HS_LOAD(taken_at_time_out)) {
        if (hs_coarse_time() > deadline)
            HS_STORE(taken_at_time_out, taken);
        hs_nap(&header->requests_taken, taken);
    }
}

static int request_profile(void)
{
    if (!hs_process_ready())
        return 0;
    hs_thread.busy++;
    wait_for_earlier_request();
    hs_live_mark(HS_MARK_REQUEST);
    hs_process_wake_collector();
    hs_thread.busy--;
    return 1;
}

static void label(const char *text)
{
    hs_thread.label = text && hs_process_ready() ? hs_names_label(text) : 0;
}

static bool is_pool(int heap)
{
    return heap > HS_HEAP_MMAP && heap < HS_MAX_HEAPS;
}

static int heap_named(const char *name)
{
    int heap = name && hs_process_ready() ? (int)hs_names_heap(name) : -1;
    return is_pool(heap) ? heap : -1;
}

static void allocated(int heap, const void *block, size_t size)
{
    if (is_pool(heap))
        hs_count_block((uint32_t)heap, block, size);
}

static void freed(int heap, const void *block)
{
    if (is_pool(heap))
        hs_count_free((uint32_t)heap, block);
}

HS_EXPORT const struct heapsip_interface heapsip_library = {
    sizeof heapsip_library, request_profile, label, heap_named, allocated, freed,
};
