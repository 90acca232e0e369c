#include "profiler/sample/live.h"

#include "profiler/os/system.h"
#include "profiler/sample/pace.h"
#include "profiler/sample/peak.h"
#include "profiler/table/addresses.h"
#include "profiler/table/list.h"
#include "profiler/unwind/modules.h"
#include "profiler/unwind/rules.h"

enum { SAMPLE_BYTES = sizeof(struct hs_ledger_sample), SEGMENT_RECORDS = 2048 };

/* The private copy. A fork child cannot use the ledger's, which its parent goes on changing. */
struct record {
    uint64_t key; /* the heap above the address, complemented so that no collector takes it for a pointer; 0 if dead */
    uint64_t size, weight, born;
    uint32_t stack, stack_check;
    uint32_t next; /* in the free list, or in a mark's */
};

static HS_LARGE void *segments[HS_MAX_SAMPLES / SEGMENT_RECORDS];

static struct {
    struct hs_list free;
    struct hs_list kept[HS_MARK_COUNT]; /* dead samples that were live at that mark */
    uint64_t taken;
    uint64_t capacity; /* the ledger's, or what is committed while tmpfs is full */
} places;

static uint64_t own_bytes[HS_MARK_MAPPING_PEAK + 1]; /* in a fork child: what is live, and was not inherited */

HS_INLINE struct record *record_of(uint32_t sample)
{
    return (struct record *)HS_LOAD(segments[sample / SEGMENT_RECORDS]) + sample % SEGMENT_RECORDS;
}

HS_INLINE struct hs_ledger_sample *shared_of(uint32_t sample)
{
    return (struct hs_ledger_sample *)hs_ledger.regions[HS_REGION_SAMPLES].base + sample;
}

HS_INLINE uint32_t *link_of(uint32_t sample)
{
    return &record_of(sample)->next;
}

HS_INLINE uint64_t key_of(uint32_t heap, uintptr_t address)
{
    return ~((uint64_t)heap << HS_ADDRESS_BITS | hs_untagged(address));
}

HS_INLINE uint32_t heap_in(uint64_t key)
{
    return (uint32_t)(~key >> HS_ADDRESS_BITS);
}

HS_INLINE uintptr_t address_in(uint64_t key)
{
    return ~key & ((UINT64_C(1) << HS_ADDRESS_BITS) - 1);
}

HS_INLINE enum hs_mark_kind peak_of(uint32_t heap)
{
    return heap == HS_HEAP_MMAP ? HS_MARK_MAPPING_PEAK : HS_MARK_PEAK;
}

HS_INLINE bool is_own_in_child(const struct record *record)
{
    return HS_UNLIKELY(HS_LOAD(hs_ledger.header->flags) & HS_LEDGER_FORKED) && (int64_t)record->born >= 0;
}

static uint32_t place_count(void)
{
    return (uint32_t)(HS_LOAD(hs_ledger.regions[HS_REGION_SAMPLES].used) / SAMPLE_BYTES);
}

static bool map_segment(uint32_t sample)
{
    return hs_map_once(&segments[sample / SEGMENT_RECORDS], SEGMENT_RECORDS * sizeof(struct record)) != NULL;
}

/* Commits a third more than is in use, so that a full tmpfs is noticed while gaps can still widen. */
static HS_NOINLINE uint32_t make_place(void)
{
    struct hs_region *region = &hs_ledger.regions[HS_REGION_SAMPLES];
    uint64_t used = HS_LOAD(region->used);
    bool can_grow = hs_region_commit(region, HS_MIN(used + used / 3 + SAMPLE_BYTES, region->capacity));
    HS_STORE(places.capacity, (can_grow ? region->capacity : HS_LOAD(region->committed)) / SAMPLE_BYTES);
    if (used + SAMPLE_BYTES > region->capacity || !map_segment((uint32_t)(used / SAMPLE_BYTES)))
        return 0;
    uint64_t offset = hs_region_allocate(region, SAMPLE_BYTES);
    uint32_t sample = offset == HS_REGION_FULL ? 0 : (uint32_t)(offset / SAMPLE_BYTES);
    return map_segment(sample) ? sample : 0;
}

bool hs_live_start(void)
{
    make_place();
    return place_count() == 1 && hs_table_start(&hs_address_table);
}

void hs_live_stop(void)
{
    for (size_t i = 0; i < HS_COUNT(segments); i++)
        hs_unmap_once(&segments[i], SEGMENT_RECORDS * sizeof(struct record));
    places = (__typeof__(places)){0};
    hs_peak_forget();
    hs_table_stop(&hs_address_table);
    hs_wipe(hs_address_filter, sizeof hs_address_filter);
}

/* Keeps a dead sample for the first mark that needs it, or frees its place. */
static void retire(uint32_t sample, uint64_t death)
{
    struct hs_ledger_sample *shared = shared_of(sample);
    uint64_t serial = HS_LOAD(shared->serial);
    for (unsigned kind = 0; kind < HS_MARK_COUNT; kind++) {
        if (hs_sample_live_at(serial, death, HS_LOAD(hs_ledger.header->marks[kind].serial))) {
            HS_STORE(shared->death, death);
            hs_list_push(&places.kept[kind], link_of, sample);
            return;
        }
    }
    HS_STORE(shared->serial, 0);
    hs_stacks_unpin(record_of(sample)->stack);
    hs_list_push(&places.free, link_of, sample);
    hs_pace_note_room(HS_SUBTRACT(places.taken, 1), HS_LOAD(places.capacity));
}

/* A sample that another thread frees in this instant may be missing from the mark's profile. */
static void move_mark(enum hs_mark_kind kind, uint64_t serial, uint64_t time)
{
    struct hs_ledger_mark *mark = &hs_ledger.header->marks[kind];
    HS_STORE(mark->time, time);
    hs_raise(&mark->serial, serial);
    for (uint32_t sample = hs_list_take_all(&places.kept[kind]), next; sample; sample = next) {
        next = HS_LOAD(*link_of(sample));
        retire(sample, HS_LOAD(shared_of(sample)->death));
    }
}

uint64_t hs_live_mark(enum hs_mark_kind kind)
{
    move_mark(kind, HS_ADD(hs_ledger.header->serial, 1), hs_ledger_time());
    return HS_ADD(hs_ledger.header->marks[kind].value, 1);
}

void hs_live_count_loss(uint64_t weight)
{
    HS_ADD(hs_ledger.header->lost_samples, 1);
    HS_ADD(hs_ledger.header->lost_bytes, weight);
}

HS_INLINE void fill_shared(uint32_t sample, const struct record *record, uint64_t key, uint64_t serial)
{
    struct hs_ledger_sample *shared = shared_of(sample);
    *shared = (struct hs_ledger_sample){.hidden_address = ~address_in(key),
                                        .size = record->size,
                                        .weight = record->weight,
                                        .born = record->born,
                                        .stack = record->stack,
                                        .stack_check = record->stack_check};
    HS_STORE(shared->serial, serial);
}

uint32_t hs_live_add(const struct hs_block *block)
{
    struct hs_ledger_header *header = hs_ledger.header;
    uint32_t sample = hs_list_pop(&places.free, link_of);
    if (!sample && !(sample = make_place())) {
        hs_live_count_loss(block->weight);
        hs_stacks_unpin(block->stack);
        return 0;
    }
    struct record *record = record_of(sample);
    record->size = block->size;
    record->weight = block->weight;
    record->born = block->born;
    record->stack = block->stack;
    record->stack_check = hs_stack_at(block->stack)->check;
    uint64_t key = key_of(block->heap, block->address), serial = HS_ADD(header->serial, 1);
    HS_STORE(record->key, key);
    fill_shared(sample, record, key, serial);
    HS_STORE(header->last_sample_time, block->born);

    enum hs_mark_kind peak = peak_of(block->heap);
    if (is_own_in_child(record))
        hs_raise(&header->own_peaks[peak], 1 + HS_ADD(own_bytes[peak], block->weight));
    if (hs_peak_add(peak, block->size, block->weight))
        move_mark(peak, serial, hs_ledger_time());
    hs_pace_note_room(HS_ADD(places.taken, 1), HS_LOAD(places.capacity));
    return sample;
}

void hs_live_end(uint32_t sample)
{
    struct record *record = record_of(sample);
    enum hs_mark_kind peak = peak_of(heap_in(HS_LOAD(record->key)));
    hs_peak_subtract(peak, record->size, record->weight);
    if (is_own_in_child(record))
        HS_SUBTRACT(own_bytes[peak], record->weight);
    HS_STORE(record->key, 0);
    retire(sample, HS_LOAD(hs_ledger.header->serial));
}

struct hs_block hs_live_block(uint32_t sample)
{
    const struct record *record = record_of(sample);
    uint64_t key = HS_LOAD(record->key);
    return (struct hs_block){heap_in(key), record->stack, address_in(key), record->size, record->weight, record->born};
}

void hs_live_attach(uint32_t sample)
{
    const struct record *record = record_of(sample);
    if (!hs_address_add(address_in(HS_LOAD(record->key)), sample)) {
        hs_live_count_loss(record->weight);
        hs_live_end(sample);
    }
}

HS_INLINE bool has_key(uint32_t value, const void *wanted)
{
    uint64_t key = *(const uint64_t *)wanted;
    if (value >= HS_MODULE_WATCH)
        return hs_modules_is_at(value - HS_MODULE_WATCH, ~key);
    return HS_LOAD(record_of(value)->key) == key;
}

static uint32_t find_value(uint32_t heap, uintptr_t address)
{
    uint64_t key = key_of(heap, address);
    return hs_table_find(&hs_address_table, hs_address_hash(address), has_key, &key);
}

uint32_t hs_live_find(uint32_t heap, uintptr_t address)
{
    uint32_t value = find_value(heap, address);
    return value < HS_MODULE_WATCH ? value : 0;
}

/* A link_map may be both watched and sampled, so the search goes on while the filter allows more. */
uint32_t hs_live_detach(uint32_t heap, uintptr_t address)
{
    uint32_t sample = 0, value;
    while (hs_address_passes_filter(address) && (value = find_value(heap, address))) {
        if (value >= HS_MODULE_WATCH)
            hs_rules_forget(value - HS_MODULE_WATCH);
        else if (hs_address_remove(address, value))
            sample = value;
    }
    return sample;
}

void hs_live_sweep(uint32_t heap, bool (*is_dead)(uintptr_t address, void *context), void *context)
{
    for (uint32_t sample = 1, count = place_count(); sample < count; sample++) {
        uint64_t key = HS_LOAD(segments[sample / SEGMENT_RECORDS]) ? HS_LOAD(record_of(sample)->key) : 0;
        if (key && heap_in(key) == heap && is_dead(address_in(key), context) &&
            hs_address_remove(address_in(key), sample))
            hs_live_end(sample);
    }
}

bool hs_live_inherit(const struct hs_region *parent_cells, uint64_t shift, struct hs_trace *scratch)
{
    struct hs_ledger_header *header = hs_ledger.header;
    hs_peak_forget();
    places = (__typeof__(places)){.capacity = hs_ledger.regions[HS_REGION_SAMPLES].capacity / SAMPLE_BYTES};
    for (uint32_t sample = place_count(); --sample > 0;) {
        if (!map_segment(sample))
            return false;
        struct record *record = record_of(sample);
        if (!record->key) {
            hs_list_push(&places.free, link_of, sample);
            continue;
        }
        uint32_t heap = heap_in(record->key);
        record->born -= shift;
        record->stack = hs_stacks_inherit(parent_cells, record->stack, record->stack_check, heap, scratch);
        record->stack_check = hs_stack_at(record->stack)->check;
        hs_stacks_count(record->stack, record->size, record->weight);
        fill_shared(sample, record, record->key, ++header->serial);
        hs_peak_add(peak_of(heap), record->size, record->weight);
        places.taken++;
    }
    for (unsigned peak = HS_MARK_PEAK; peak <= HS_MARK_MAPPING_PEAK; peak++) {
        own_bytes[peak] = 0;
        header->own_peaks[peak] = 1;
        if (header->live_bytes[peak])
            header->marks[peak] = (struct hs_ledger_mark){.serial = header->serial, .value = header->live_bytes[peak]};
    }
    return true;
}
