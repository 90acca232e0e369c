/* The table of language runtimes. It passes each event on to those that were found in this process. */
#include "profiler/process/process.h"
#include "profiler/runtime/runtime.h"
#include "profiler/unwind/modules.h"

#define RUNTIMES(EACH) \
    EACH(hs_erlang) \
    EACH(hs_libgc) \
    EACH(hs_python) \
    EACH(hs_ruby)

#define DECLARE(name) extern HS_HIDDEN const struct hs_runtime name;
#define ROW(name) &(name),

RUNTIMES(DECLARE)
static const struct hs_runtime *const runtimes[] = {RUNTIMES(ROW)};

static uint64_t found; /* a bit for each row */
_Static_assert(HS_COUNT(runtimes) <= 64, "each runtime has a bit");

/* Takes the first row out of a set of them. NULL if it is empty. */
static const struct hs_runtime *take(uint64_t *rows)
{
    const struct hs_runtime *runtime = *rows ? runtimes[__builtin_ctzll(*rows)] : NULL;
    *rows &= *rows - 1;
    return runtime;
}

static void extend(struct hs_trace *trace)
{
    const struct hs_runtime *runtime;
    for (uint64_t rows = HS_LOAD(found); (runtime = take(&rows));)
        if (runtime->extend)
            runtime->extend(trace);
}

static bool backs_a_heap(uintptr_t caller, size_t size)
{
    const struct hs_runtime *runtime;
    for (uint64_t rows = HS_LOAD(found); (runtime = take(&rows));)
        if (runtime->backs_a_heap && runtime->backs_a_heap(caller, size))
            return true;
    return false;
}

static void before_protect(uintptr_t caller)
{
    const struct hs_runtime *runtime;
    for (uint64_t rows = HS_LOAD(found); (runtime = take(&rows));)
        if (runtime->before_protect)
            runtime->before_protect(caller);
}

static void after_fork(void)
{
    const struct hs_runtime *runtime;
    for (uint64_t rows = HS_LOAD(found); (runtime = take(&rows));)
        if (runtime->after_fork)
            runtime->after_fork();
}

static void stop(void)
{
    const struct hs_runtime *runtime;
    for (uint64_t rows = HS_EXCHANGE(found, 0); (runtime = take(&rows));)
        if (runtime->stop)
            runtime->stop();
}

/* A host pays for an event only once one of its runtimes wants it. */
static void adopt(size_t row)
{
    static bool is_extending;
    HS_SET_BITS(found, UINT64_C(1) << row);
    if (runtimes[row]->extend && !HS_EXCHANGE(is_extending, true))
        hs_capture_add_extender(extend);
    if (runtimes[row]->before_protect)
        hs_mmap_watch_protection(before_protect);
}

static void start(void)
{
    hs_mmap_add_filter(backs_a_heap);
    for (size_t row = 0; row < HS_COUNT(runtimes); row++)
        if (runtimes[row]->start && runtimes[row]->start())
            adopt(row);
}

static void offer(const struct link_map *object)
{
    for (size_t row = 0; row < HS_COUNT(runtimes); row++)
        if (runtimes[row]->offer && runtimes[row]->offer(object))
            adopt(row);
}

static void construct(void)
{
    for (const struct link_map *object = NULL; (object = hs_objects_next(object));)
        offer(object);
    hs_modules_watch(offer);
}

static const struct hs_part part = {.start = start, .construct = construct, .after_fork = after_fork, .stop = stop};
HS_REGISTER_PART(part);
