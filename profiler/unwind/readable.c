#include "profiler/unwind/readable.h"

#include "profiler/os/libc.h"
#include "profiler/os/system.h"

enum { FIBER_RANGES = 8, LONGEST_STEP = 8 << 20, HOME_MARGIN = 64 << 10 };

/* A thread's own stack lasts as long as the thread. Others hold only until the next change to the mappings. */
static __thread struct {
    struct hs_range home;
    struct hs_range fibers[FIBER_RANGES];
    uint32_t generation;
    uint32_t next_fiber;
} known;

static uint32_t generation;

void hs_readable_changed(void)
{
    HS_ADD(generation, 1);
}

static bool holds(struct hs_range range, uintptr_t address)
{
    return address - range.low < range.high - range.low;
}

static struct hs_range *find_range(uintptr_t address)
{
    if (holds(known.home, address))
        return &known.home;
    uint32_t now = HS_LOAD(generation);
    for (unsigned i = 0; i < FIBER_RANGES; i++) {
        if (known.generation != now)
            known.fibers[i] = (struct hs_range){0};
        else if (holds(known.fibers[i], address))
            return &known.fibers[i];
    }
    known.generation = now;
    return NULL;
}

struct hs_range hs_readable_around(uintptr_t stack_pointer)
{
    const struct hs_range *range = find_range(stack_pointer);
    uintptr_t page = stack_pointer & -HS_PAGE_BYTES;
    return range ? *range : (struct hs_range){page, page + HS_PAGE_BYTES};
}

bool hs_readable_extend(struct hs_range *range, uintptr_t end)
{
    if (end > range->high && end - range->high > LONGEST_STEP)
        return false;
    while (range->high < end) {
        if (holds(known.home, range->high))
            range->high = known.home.high;
        else if (hs_page_is_readable(range->high))
            range->high += HS_PAGE_BYTES;
        else
            return false;
    }
    return true;
}

void hs_readable_doubt(struct hs_range *range, uintptr_t stack_pointer)
{
    if (!holds(known.home, stack_pointer))
        range->high = HS_MIN(range->high, HS_ROUND_UP(stack_pointer, HS_PAGE_BYTES));
}

/* The main thread's stack ends near hs_first_stack, and another's just below its thread-local storage. */
static bool is_home(struct hs_range range)
{
    struct hs_range near_top = {range.high - HS_PAGE_BYTES, range.high + HOME_MARGIN};
    bool on_main_stack = holds(near_top, (uintptr_t)hs_first_stack);
    near_top.high = range.high + 2 * HS_PAGE_BYTES;
    return on_main_stack || holds(near_top, (uintptr_t)&known) || holds(known.home, range.high - 1);
}

void hs_readable_remember(uintptr_t low, uintptr_t last_frame)
{
    struct hs_range range = {low, HS_ROUND_UP(last_frame, HS_PAGE_BYTES)};
    if (range.high <= low || (low >= known.home.low && range.high <= known.home.high))
        return;
    struct hs_range *place = is_home(range) ? &known.home : find_range(low);
    if (!place)
        place = &known.fibers[known.next_fiber++ % FIBER_RANGES];
    else if (holds(*place, range.high - 1))
        range.high = place->high;
    *place = range;
}
