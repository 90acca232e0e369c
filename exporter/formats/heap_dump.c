#include "exporter/formats/heap_dump.h"

#include <string.h>

#include "exporter/formats/dump_maps.h"
#include "exporter/profile/allocators.h"

struct counts {
    struct hs_amount live, allocated;
};

struct reader {
    struct hs_dump *dump;
    bool jemalloc;
    uint64_t period;      /* 0 if every block was recorded */
    struct counts header; /* as written, so not unsampled */
    uint64_t live_bytes;  /* of the rows so far, likewise */
    bool awaits_counts;   /* jemalloc: the stack has had no `t*` row yet */
};

static bool take_amount(const char **text, struct hs_amount *amount)
{
    return hs_take_number(text, 10, &amount->objects) && hs_take_text(text, ":") &&
           hs_take_number(text, 10, &amount->bytes);
}

/* N: B [N: B] */
static bool take_counts(const char **text, struct counts *counts)
{
    return take_amount(text, &counts->live) && hs_take_text(text, "[") && take_amount(text, &counts->allocated) &&
           hs_take_text(text, "]");
}

static bool is_heap_dump(const struct hs_input *input)
{
    const char *line = input->first_line;
    return hs_take_text(&line, "heap profile:") || hs_take_text(&line, "heap_v2/");
}

static void add_types(struct reader *reader, bool counts_allocations)
{
    struct hs_profile *profile = reader->dump->profile;
    if (counts_allocations) {
        hs_profile_add_type(profile, "alloc_objects", "count");
        hs_profile_add_type(profile, "alloc_space", "bytes");
    }
    hs_profile_add_type(profile, counts_allocations ? "inuse_objects" : "objects", "count");
    hs_profile_add_type(profile, counts_allocations ? "inuse_space" : "space", "bytes");
    hs_dump_set_period(reader->dump, reader->period);
}

static bool read_jemalloc_header(struct reader *reader, const char *line, GError **error)
{
    reader->jemalloc = true;
    reader->dump->producer = "jemalloc";
    if (!hs_take_number(&line, 10, &reader->period) || !(line = hs_next_line(&reader->dump->lines)) ||
        !hs_take_text(&line, "t*:") || !take_counts(&line, &reader->header))
        return hs_dump_refuse_line(reader->dump, "the header", error);
    add_types(reader, reader->header.allocated.objects > 0);
    return true;
}

static bool read_header(struct reader *reader, GError **error)
{
    const char *line = hs_next_line(&reader->dump->lines);
    if (line && hs_take_text(&line, "heap_v2/"))
        return read_jemalloc_header(reader, line, error);
    struct counts *header = &reader->header;
    if (!line || !hs_take_text(&line, "heap profile:") || !take_counts(&line, header) || !hs_take_text(&line, "@"))
        return hs_dump_refuse_line(reader->dump, "the header", error);
    bool whole_history = hs_take_text(&line, "heapprofile");
    bool exact = whole_history || hs_take_text(&line, "growth") || hs_take_text(&line, "fragmentation");
    bool from_go = hs_take_text(&line, "heap/");
    if (!exact && !((from_go || hs_take_text(&line, "heap_v2/") || hs_take_text(&line, "heapz_v2/")) &&
                    hs_take_number(&line, 10, &reader->period)))
        return hs_dump_refuse_line(reader->dump, "a known kind of header", error);
    if (from_go) /* which states twice its period */
        reader->period /= 2;
    /* A producer that does not count allocations writes zeros, or the live pair again. */
    add_types(reader, whole_history || (header->allocated.objects > 0 &&
                                        memcmp(&header->live, &header->allocated, sizeof header->live) != 0));
    return true;
}

static bool add_row(struct reader *reader, struct counts counts, GError **error)
{
    const struct hs_amount amounts[] = {counts.allocated, counts.live};
    reader->live_bytes += counts.live.bytes;
    return hs_dump_add_row(reader->dump, "malloc", amounts + (reader->dump->profile->type_count != HS_HEAP_TYPE_COUNT),
                           error);
}

/* N: B [N: B] @ LEAF ... ROOT */
static bool read_gperftools_row(struct reader *reader, const char *line, GError **error)
{
    struct counts counts;
    if (!take_counts(&line, &counts) || !hs_take_text(&line, "@"))
        return hs_dump_refuse_line(reader->dump, "a row", error);
    return hs_dump_read_stack(reader->dump, line, error) && add_row(reader, counts, error);
}

/* `@ LEAF ... ROOT`, then `t*: N: B [N: B]` for all threads, then rows for single threads and single blocks. */
static bool read_jemalloc_row(struct reader *reader, const char *line, GError **error)
{
    struct counts counts;
    uint64_t thread;
    if (reader->awaits_counts) {
        reader->awaits_counts = false;
        if (!hs_take_text(&line, "t*:") || !take_counts(&line, &counts))
            return hs_dump_refuse_line(reader->dump, "the `t*` row", error);
        return add_row(reader, counts, error);
    }
    if (hs_take_text(&line, "@")) {
        reader->awaits_counts = true;
        return hs_dump_read_stack(reader->dump, line, error);
    }
    return hs_take_text(&line, "f:") || (hs_take_text(&line, "t") && hs_take_number(&line, 10, &thread)) ||
           hs_dump_refuse_line(reader->dump, "a row", error);
}

/* Stops after the line that opens the memory map. */
static bool read_rows(struct reader *reader, GError **error)
{
    for (const char *line; (line = hs_next_line(&reader->dump->lines));) {
        if (hs_take_text(&line, "MAPPED_LIBRARIES:") || hs_take_text(&line, "--- Memory map: ---"))
            return !reader->awaits_counts || hs_dump_refuse_line(reader->dump, "the `t*` row", error);
        if (!(reader->jemalloc ? read_jemalloc_row : read_gperftools_row)(reader, line, error))
            return false;
    }
    if (reader->awaits_counts || reader->live_bytes < reader->header.live.bytes)
        return hs_fail(error, "%s: is cut short: its rows hold less than its header says, and no memory map follows",
                       reader->dump->name);
    return true;
}

bool hs_heap_dump_read(struct hs_dump *dump, struct hs_symbols *symbols, GError **error)
{
    struct reader reader = {.dump = dump};
    if (!read_header(&reader, error) || !read_rows(&reader, error))
        return false;
    hs_dump_maps_add_locations(&dump->lines, (const void *)dump->addresses->data, dump->addresses->len, symbols,
                               dump->profile);
    return true;
}

static struct hs_profile *read_heap_dump(const struct hs_input *input, GError **error)
{
    g_auto(hs_dump) dump = hs_dump_start(input, "gperftools");
    if (!hs_heap_dump_read(&dump, input->symbols, error))
        return NULL;
    hs_drop_allocator_frames(dump.profile);
    return g_steal_pointer(&dump.profile);
}

const struct hs_format hs_heap_dump_format = {.recognises = is_heap_dump, .read = read_heap_dump};
