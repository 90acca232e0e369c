/* Runs the lock-free tables from many threads under ThreadSanitizer, then checks that the ledger adds up.
 * Blocks pass between threads, stacks are shared, made and evicted, marks move, and the regions grow. Then the threads
 * map, protect, move and unmap pages side by side. */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "profiler/ledger/names.h"
#include "profiler/os/objects.h"
#include "profiler/sample/arithmetic.h"
#include "profiler/sample/live.h"
#include "profiler/sample/mappings.h"
#include "profiler/sample/pace.h"
#include "profiler/table/addresses.h"
#include "profiler/table/spans.h"
#include "profiler/unwind/modules.h"

enum { THREADS = 8, STEPS = 12000, MAILBOXES = 4096, SIZE = 100, STACKS = 50000, NAMES = 2000, PAGES = 200 };

#define PAGE_AT(thread, page) ((1 + (page)*THREADS + (thread)) * HS_PAGE_BYTES)

#define REQUIRE(condition) ((condition) ? (void)0 : (fprintf(stderr, "failed: %s\n", #condition), exit(1)))

static uintptr_t mailboxes[MAILBOXES];

static uint32_t stack_numbered(uint64_t number)
{
    struct hs_trace trace = {.depth = 1 + number % 40};
    for (uint32_t i = 0; i < trace.depth; i++)
        trace.frames[i] = number << 23 | i;
    uint64_t hash = hs_random(&number);
    uint32_t stack = hs_stacks_find(hash);
    stack = stack ? stack : hs_stacks_add(hash, &trace);
    REQUIRE(hs_stack_at(stack)->check == hs_stack_check(trace.frames, trace.depth, 0, 0));
    return stack;
}

static void check_name(uint64_t number)
{
    char name[32];
    snprintf(name, sizeof name, "name %lu", (unsigned long)number);
    REQUIRE(strcmp(hs_ledger.regions[HS_REGION_TEXT].base + hs_names_add(name), name) == 0);
}

static void *work(void *argument)
{
    uint64_t self = (uintptr_t)argument, state = self;
    for (uint64_t step = 1; step <= STEPS; step++) {
        uint64_t random = hs_random(&state);
        struct hs_block block = {.address = (self * STEPS + step) * 64, .size = SIZE, .weight = SIZE};
        block.stack = stack_numbered((random >> 20) % (step % 2 ? 16 : STACKS));
        hs_stacks_count(block.stack, SIZE, SIZE);
        hs_live_attach(hs_live_add(&block));

        uintptr_t old = HS_EXCHANGE(mailboxes[random % MAILBOXES], block.address);
        if (old) {
            uint32_t sample = hs_live_detach(HS_HEAP_MALLOC, old);
            REQUIRE(sample && hs_live_block(sample).address == old);
            hs_live_end(sample);
        }
        REQUIRE(hs_live_detach(HS_HEAP_MALLOC, block.address + 16) == 0);
        if (step % 16 == 0)
            check_name(random % NAMES);
        if (step % 5000 == 0)
            hs_live_mark(HS_MARK_REQUEST);
    }
    return NULL;
}

/* A counter turns strangers away again once a passing neighbour has left, and never one of its own. */
static void check_neighbours(void)
{
    enum { CROWD = 8 };
    const uintptr_t first = 0x10000, stranger = first + 8 * CROWD;
    REQUIRE(hs_address_counter(first) == hs_address_counter(stranger));
    for (uintptr_t count = 1; count <= CROWD; count++) {
        for (uintptr_t i = 0; i < count; i++)
            REQUIRE(hs_address_add(first + 8 * i, 1));
        for (uintptr_t i = count; i-- > 0;) {
            REQUIRE(hs_address_passes_filter(first + 8 * i));
            REQUIRE(i > 0 || count > 3 || !hs_address_passes_filter(stranger));
            REQUIRE(hs_address_remove(first + 8 * i, 1));
        }
        REQUIRE(*hs_address_counter(first) == 0);
    }
}

static void check_totals(void)
{
    const struct hs_region *cells = &hs_ledger.regions[HS_REGION_CELLS],
                           *places = &hs_ledger.regions[HS_REGION_SAMPLES];
    uint64_t allocated = 0, live = 0, filtered = 0;
    for (uint32_t cell = 0; cell < cells->used / sizeof(union hs_ledger_cell); cell++)
        allocated += hs_stack_at(cell)->kind == HS_CELL_STACK ? hs_stack_at(cell)->allocated_bytes : 0;
    const struct hs_ledger_sample *samples = (const struct hs_ledger_sample *)places->base;
    for (size_t i = 1; i < places->used / sizeof *samples; i++) {
        live += samples[i].serial && !samples[i].death;
        REQUIRE(!samples[i].serial || hs_stack_at(samples[i].stack)->check == samples[i].stack_check);
    }
    for (size_t i = 0; i < sizeof hs_address_filter; i++)
        filtered += hs_address_filter[i] >> HS_FILTER_TAG_BITS ?: hs_address_filter[i];
    REQUIRE(allocated == (uint64_t)THREADS * STEPS * SIZE);
    REQUIRE(live == MAILBOXES && filtered == MAILBOXES);
    REQUIRE(hs_ledger.header->live_bytes[HS_MARK_PEAK] == MAILBOXES * SIZE);
    REQUIRE(hs_ledger.header->evicted_stacks > 0 && hs_ledger.header->lost_samples == 0);
}

/* Each thread has pages of its own, between those of the others. Returns how many bytes it leaves open. */
static void *change_mappings(void *argument)
{
    uint64_t self = (uintptr_t)argument, state = self, open_bytes = 0;
    enum hs_access pages[PAGES] = {0};
    for (unsigned step = 0; step < STEPS / 8; step++) {
        uint64_t random = hs_random(&state), page = random % PAGES, other = (random >> 16) % PAGES;
        uintptr_t start = PAGE_AT(self, page), end = start + HS_PAGE_BYTES;
        enum hs_access access = random >> 40 & 1 ? HS_ACCESS_OPEN : HS_ACCESS_RESERVED;
        if (pages[page] == HS_ACCESS_UNTRACKED) {
            hs_mappings_map(start, end, pages[page] = access);
        } else if (random >> 41 & 1) {
            hs_mappings_protect(start, end, pages[page] = access);
        } else if (pages[other] == HS_ACCESS_UNTRACKED) {
            uintptr_t moved = PAGE_AT(self, other);
            hs_mappings_end_move(hs_mappings_begin_move(start, end), moved, moved + HS_PAGE_BYTES);
            pages[other] = pages[page];
            pages[page] = HS_ACCESS_UNTRACKED;
        } else {
            hs_mappings_unmap(start, end, hs_mappings_ticket());
            pages[page] = HS_ACCESS_UNTRACKED;
        }
    }
    for (unsigned page = 0; page < PAGES; page++)
        open_bytes += pages[page] == HS_ACCESS_OPEN ? HS_PAGE_BYTES : 0;
    return (void *)open_bytes;
}

/* Returns the sum of the threads' results. */
static uint64_t run_threads(void *(*body)(void *))
{
    pthread_t threads[THREADS];
    uint64_t sum = 0;
    for (uintptr_t i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, body, (void *)i);
    for (size_t i = 0; i < THREADS; i++) {
        void *result;
        pthread_join(threads[i], &result);
        sum += (uintptr_t)result;
    }
    return sum;
}

/* With every span taken, a change cannot even be queued. */
static void check_dropped_change(void)
{
    while (hs_spans_take(&(struct hs_span){0}))
        continue;
    REQUIRE(!(hs_ledger.header->flags & HS_LEDGER_LOST_MAPPING_CHANGES));
    hs_mappings_map(HS_PAGE_BYTES, 2 * HS_PAGE_BYTES, HS_ACCESS_OPEN);
    REQUIRE(hs_ledger.header->flags & HS_LEDGER_LOST_MAPPING_CHANGES);
    REQUIRE(hs_ledger.header->lost_bytes == HS_PAGE_BYTES);
}

/* The cache of rules is read with plain loads on purpose: an entry checks itself. */
const char *__tsan_default_suppressions(void)
{
    return "race:hs_rule_read\n";
}

int main(void)
{
    struct hs_draft draft = {.folder = open(".", O_PATH)};
    hs_objects_start();
    REQUIRE(hs_ledger_create(&draft, "", &(struct hs_ledger_header){.settings.sample_bytes = 1}) == 0);
    REQUIRE(hs_names_start() && hs_stacks_start() && hs_live_start());
    hs_names_begin_index();
    hs_pace_start();
    check_neighbours();
    run_threads(work);
    check_totals();
    REQUIRE(hs_modules_start("table_stress", "."));
    uint64_t open_bytes = run_threads(change_mappings);
    hs_mappings_unmap(0, 0, 0); /* applies whatever the last thread left in the queue */
    REQUIRE(open_bytes > 0 && hs_ledger.header->live_bytes[HS_MARK_MAPPING_PEAK] == open_bytes);
    check_dropped_change();
    hs_ledger_discard(&draft);
    return 0;
}
