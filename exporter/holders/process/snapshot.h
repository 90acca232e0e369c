/* A copy of a process at one moment: its threads' registers, and each private page that it has written.
 * Pages that it never wrote hold no pointers. They are left out, and read as zeros.
 * Threads: one at a time. */
#ifndef HS_HOLDERS_PROCESS_SNAPSHOT_H
#define HS_HOLDERS_PROCESS_SNAPSHOT_H

#include "exporter/proc/maps.h"

struct hs_run {
    struct hs_area range;
    uint64_t *words;
};

struct hs_snapshot {
    pid_t pid;
    GArray *regions; /* struct hs_region */
    GArray *runs;    /* struct hs_run, by address */
    GArray *threads; /* struct hs_thread */
    void *pool;      /* a mapping that holds the runs' words */
    size_t pool_size, copied;
    struct hs_run latest; /* that a read fell in */
};

/* One without regions, runs or threads. */
struct hs_snapshot *hs_snapshot_new(pid_t pid);
void hs_snapshot_free(struct hs_snapshot *snapshot);

/* Makes `latest` the first run that ends after `address`; false if there is none. */
bool hs_snapshot_seek(struct hs_snapshot *snapshot, uint64_t address);

/* 0 if the address is unaligned or was not copied. */
static inline uint64_t hs_snapshot_word(struct hs_snapshot *snapshot, uint64_t address)
{
    if (!hs_area_has(snapshot->latest.range, address) &&
        (!hs_snapshot_seek(snapshot, address) || address < snapshot->latest.range.start))
        return 0;
    return address % HS_WORD ? 0 : snapshot->latest.words[(address - snapshot->latest.range.start) / HS_WORD];
}

/* A field of 1, 2 or 4 bytes, aligned to its size. */
static inline uint32_t hs_snapshot_number(struct hs_snapshot *snapshot, uint64_t address, unsigned bytes)
{
    uint64_t word = hs_snapshot_word(snapshot, address - address % HS_WORD) >> address % HS_WORD * 8;
    return (uint32_t)(word & ((UINT64_C(1) << bytes * 8) - 1));
}

/* Goes through the aligned words that were copied of a range:
 *     for (struct hs_cursor at = hs_cursor_over(range); hs_snapshot_next(snapshot, &at);) */
struct hs_cursor {
    uint64_t address, value;
    struct hs_area rest;
    uint64_t *next, *limit;
};

static inline struct hs_cursor hs_cursor_over(struct hs_area range)
{
    return (struct hs_cursor){
        .rest = {(range.start + HS_WORD - 1) & -(uint64_t)HS_WORD, range.end & -(uint64_t)HS_WORD}};
}

static inline bool hs_snapshot_next(struct hs_snapshot *snapshot, struct hs_cursor *cursor)
{
    if (cursor->next == cursor->limit) {
        if (cursor->rest.start >= cursor->rest.end || (!hs_area_has(snapshot->latest.range, cursor->rest.start) &&
                                                       !hs_snapshot_seek(snapshot, cursor->rest.start)))
            return false;
        struct hs_run run = snapshot->latest;
        uint64_t start = MAX(run.range.start, cursor->rest.start), end = MIN(run.range.end, cursor->rest.end);
        if (start >= end)
            return false;
        cursor->next = run.words + (start - run.range.start) / HS_WORD;
        cursor->limit = run.words + (end - run.range.start) / HS_WORD;
        cursor->address = start - HS_WORD;
        cursor->rest.start = end;
    }
    cursor->address += HS_WORD;
    cursor->value = *cursor->next++;
    return true;
}

/* Zeroes, in the copy, the word that the cursor is at. */
static inline void hs_cursor_clear(struct hs_cursor *cursor)
{
    cursor->next[-1] = 0;
}

#endif
