#include "exporter/holders/process/core_copy.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "exporter/base/text.h"

enum { READ_BYTES = 1 << 20, BYTES_BETWEEN_CHECKS = 32 << 20 };

/* The kernel adds the first page of each ELF file, and the vDSO. */
static bool may_be_written(const struct hs_region *region)
{
    return region->readable && !region->shared && !g_str_has_prefix(region->path, "[v") &&
           (region->anonymous || region->writable || (region->offset && !region->executable));
}

/* The bytes lie at the end of the copy so far. */
static void keep_pages(struct hs_snapshot *snapshot, uint64_t address, size_t size)
{
    const char *page = (char *)snapshot->pool + snapshot->copied;
    for (uint64_t end = address + size; address < end; address += HS_PAGE, page += HS_PAGE) {
        if (page[0] == 0 && memcmp(page, page + 1, HS_PAGE - 1) == 0)
            continue;
        struct hs_run run = {{address, address + HS_PAGE}, (uint64_t *)snapshot->pool + snapshot->copied / HS_WORD};
        if ((char *)run.words != page)
            memcpy(run.words, page, HS_PAGE);
        snapshot->copied += HS_PAGE;
        struct hs_run *last =
            snapshot->runs->len ? &g_array_index(snapshot->runs, struct hs_run, snapshot->runs->len - 1) : NULL;
        if (last && last->range.end == address)
            last->range.end = run.range.end;
        else
            g_array_append_val(snapshot->runs, run);
    }
}

/* The kernel leaves holes in the file for pages that were never touched. */
static uint64_t skip_hole(const struct hs_core *core, struct hs_core_piece piece, uint64_t address)
{
    uint64_t offset = piece.offset + (address - piece.range.start);
    off_t data = lseek(core->descriptor, (off_t)offset, SEEK_DATA);
    if (data < 0)
        return errno == ENXIO ? piece.range.end : address;
    return MIN(address + ((uint64_t)data - offset) / HS_PAGE * HS_PAGE, piece.range.end);
}

static bool fill(struct hs_snapshot *snapshot, const struct hs_core *core, const struct hs_allowance *allowance,
                 GError **error)
{
    size_t size = MIN(core->size, hs_allowance_room(allowance)) + BYTES_BETWEEN_CHECKS + READ_BYTES, checked = 0;
    void *pool = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pool == MAP_FAILED)
        return hs_fail(error, "its copy needs %s of address space: %s; see `ulimit -v`",
                       hs_format_bytes((double)size).text, g_strerror(errno));
    snapshot->pool = pool;
    snapshot->pool_size = size;
    if (core->size > BYTES_BETWEEN_CHECKS)
        madvise(pool, size, MADV_HUGEPAGE);
    for (guint i = 0; i < core->pieces->len; i++) {
        struct hs_core_piece piece = g_array_index(core->pieces, struct hs_core_piece, i);
        if (!may_be_written(hs_areas_find(core->regions, piece.range.start)))
            continue;
        for (uint64_t address = piece.range.start; (address = skip_hole(core, piece, address)) < piece.range.end;) {
            size_t part = MIN(READ_BYTES, piece.range.end - address);
            if (snapshot->copied >= checked + BYTES_BETWEEN_CHECKS) {
                checked = snapshot->copied;
                if (!hs_allowance_check_room(allowance, BYTES_BETWEEN_CHECKS, error))
                    return false;
            }
            if (snapshot->copied + part > size)
                return hs_fail(error, "this needs more than the %s of memory that were free",
                               hs_format_bytes((double)size).text);
            if (!hs_core_read(core, address, (char *)pool + snapshot->copied, part))
                return hs_fail(error, "cannot be read, or has just been cut");
            keep_pages(snapshot, address, part);
            address += part;
            hs_progress("Reading", piece.offset + (address - piece.range.start), core->size + 1);
        }
    }
    return true;
}

struct hs_snapshot *hs_snapshot_of_core(const struct hs_core *core, const struct hs_allowance *allowance,
                                        GError **error)
{
    struct hs_snapshot *snapshot = hs_snapshot_new(core->pid);
    snapshot->regions = g_array_ref(core->regions);
    g_array_append_vals(snapshot->threads, core->threads->data, core->threads->len);
    bool done = fill(snapshot, core, allowance, error);
    hs_progress("Reading", 1, 1);
    if (!done)
        g_clear_pointer(&snapshot, hs_snapshot_free);
    return snapshot;
}
