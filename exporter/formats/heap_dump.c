#include "exporter/formats/heap_dump.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "exporter/formats/dump_maps.h"
#include "exporter/formats/pprof.h"
#include "exporter/profile/allocators.h"

enum { HEADER_SEARCH_BYTES = 4096 };

struct amount {
    uint64_t objects, bytes;
};

struct counts {
    struct amount live, allocated;
};

struct reader {
    const char *name;
    struct hs_lines lines;
    bool jemalloc;
    uint64_t period;       /* 0 if every block was recorded */
    struct counts header;  /* as written, so not unsampled */
    uint64_t live_bytes;   /* of the rows so far, likewise */
    bool awaits_counts;    /* jemalloc: `stack` has had no `t*` row yet */
    GArray *stack;         /* locations */
    GArray *addresses;     /* by location */
    GHashTable *locations; /* address -> location + 1 */
    struct hs_profile *profile;
};

/* Each `take` passes spaces, and moves on only if it finds its part. */
static bool take_text(const char **text, const char *wanted)
{
    const char *start = *text + strspn(*text, " \t");
    if (g_ascii_strncasecmp(start, wanted, strlen(wanted)) != 0)
        return false;
    *text = start + strlen(wanted);
    return true;
}

static bool take_number(const char **text, int base, uint64_t *number)
{
    const char *start = *text + strspn(*text, " \t");
    char *end;
    errno = 0;
    *number = strtoull(start, &end, base);
    if (!g_ascii_isxdigit(*start) || end == start || errno || (base == 10 && *number > INT64_MAX))
        return false;
    *text = end;
    return true;
}

static bool take_amount(const char **text, struct amount *amount)
{
    return take_number(text, 10, &amount->objects) && take_text(text, ":") && take_number(text, 10, &amount->bytes);
}

/* N: B [N: B] */
static bool take_counts(const char **text, struct counts *counts)
{
    return take_amount(text, &counts->live) && take_text(text, "[") && take_amount(text, &counts->allocated) &&
           take_text(text, "]");
}

bool hs_is_heap_dump(const char *text)
{
    g_autofree char *start = g_strndup(text, HEADER_SEARCH_BYTES);
    const char *line = hs_next_line(&(struct hs_lines){start, 0});
    return line && (take_text(&line, "heap profile:") || take_text(&line, "heap_v2/"));
}

static bool refuse_line(const struct reader *reader, const char *expected, GError **error)
{
    return hs_fail(error, "%s: line %zu is not %s of a %s heap dump%s", reader->name, reader->lines.number, expected,
                   reader->jemalloc ? "jemalloc" : "gperftools",
                   *reader->lines.rest ? "" : "; the file seems to be cut short");
}

static void add_types(struct reader *reader, bool counts_allocations)
{
    struct hs_profile *profile = reader->profile;
    if (counts_allocations) {
        hs_profile_add_type(profile, "alloc_objects", "count");
        hs_profile_add_type(profile, "alloc_space", "bytes");
    }
    hs_profile_add_type(profile, counts_allocations ? "inuse_objects" : "objects", "count");
    hs_profile_add_type(profile, counts_allocations ? "inuse_space" : "space", "bytes");
    profile->period_type =
        (struct hs_value_type){hs_profile_string(profile, "space"), hs_profile_string(profile, "bytes")};
    profile->period = (int64_t)MAX(reader->period, 1);
}

static bool read_jemalloc_header(struct reader *reader, const char *line, GError **error)
{
    reader->jemalloc = true;
    if (!take_number(&line, 10, &reader->period) || !(line = hs_next_line(&reader->lines)) ||
        !take_text(&line, "t*:") || !take_counts(&line, &reader->header))
        return refuse_line(reader, "the header", error);
    add_types(reader, reader->header.allocated.objects > 0);
    return true;
}

static bool read_header(struct reader *reader, GError **error)
{
    const char *line = hs_next_line(&reader->lines);
    if (line && take_text(&line, "heap_v2/"))
        return read_jemalloc_header(reader, line, error);
    struct counts *header = &reader->header;
    if (!line || !take_text(&line, "heap profile:") || !take_counts(&line, header) || !take_text(&line, "@"))
        return refuse_line(reader, "the header", error);
    bool whole_history = take_text(&line, "heapprofile");
    bool exact = whole_history || take_text(&line, "growth") || take_text(&line, "fragmentation");
    bool from_go = take_text(&line, "heap/");
    if (!exact && !((from_go || take_text(&line, "heap_v2/") || take_text(&line, "heapz_v2/")) &&
                    take_number(&line, 10, &reader->period)))
        return refuse_line(reader, "a known kind of header", error);
    if (from_go) /* which states twice its period */
        reader->period /= 2;
    /* A producer that does not count allocations writes zeros, or the live pair again. */
    add_types(reader, whole_history || (header->allocated.objects > 0 &&
                                        memcmp(&header->live, &header->allocated, sizeof header->live) != 0));
    return true;
}

static bool read_stack(struct reader *reader, const char *text, GError **error)
{
    g_array_set_size(reader->stack, 0);
    for (uint64_t address; take_number(&text, 16, &address);) {
        if (reader->stack->len == HS_STACK_DEPTH_LIMIT)
            return hs_fail(error, "%s: line %zu: the stack is deeper than the limit of %d frames", reader->name,
                           reader->lines.number, HS_STACK_DEPTH_LIMIT);
        uint32_t known = GPOINTER_TO_UINT(g_hash_table_lookup(reader->locations, GSIZE_TO_POINTER(address)));
        if (!known) {
            known = g_array_append_val(reader->addresses, address)->len;
            g_hash_table_insert(reader->locations, GSIZE_TO_POINTER(address), GUINT_TO_POINTER(known));
        }
        g_array_append_vals(reader->stack, &(uint32_t){known - 1}, 1);
    }
    return !*text || refuse_line(reader, "a row", error);
}

/* Fills `type` and the one after it. A row's blocks count as being of its mean size, which is all that it tells. */
static bool set_values(struct reader *reader, struct hs_sample *sample, uint32_t type, struct amount amount)
{
    if (amount.objects == 0)
        return amount.bytes == 0;
    const uint64_t seen[] = {amount.objects, amount.bytes};
    bool exact = reader->period <= 1 || amount.bytes == 0;
    double chance = exact ? 1 : 1 - exp(-(double)amount.bytes / (double)amount.objects / (double)reader->period);
    for (uint32_t i = 0; i < G_N_ELEMENTS(seen); i++) {
        double estimate = (double)seen[i] * (1 / chance);
        if (!(estimate < 0x1p63))
            return false;
        sample->values[type + i] = exact ? (int64_t)seen[i] : (int64_t)estimate;
        hs_sample_set_variance(reader->profile, sample, type + i,
                               estimate * estimate * (1 - chance) / (double)amount.objects);
    }
    return true;
}

static bool add_row(struct reader *reader, struct counts counts, GError **error)
{
    struct hs_profile *profile = reader->profile;
    const uint32_t *stack = hs_profile_add_stack(profile, (const void *)reader->stack->data, reader->stack->len);
    struct hs_sample *sample = hs_profile_add_sample(profile, stack, reader->stack->len);
    sample->heap = hs_profile_string(profile, "malloc");
    reader->live_bytes += counts.live.bytes;
    if (!set_values(reader, sample, profile->type_count - 2, counts.live) ||
        (profile->type_count == HS_HEAP_TYPE_COUNT && !set_values(reader, sample, HS_ALLOC_OBJECTS, counts.allocated)))
        return hs_fail(error, "%s: line %zu: its bytes do not fit its number of blocks", reader->name,
                       reader->lines.number);
    return true;
}

/* N: B [N: B] @ LEAF ... ROOT */
static bool read_gperftools_row(struct reader *reader, const char *line, GError **error)
{
    struct counts counts;
    if (!take_counts(&line, &counts) || !take_text(&line, "@"))
        return refuse_line(reader, "a row", error);
    return read_stack(reader, line, error) && add_row(reader, counts, error);
}

/* `@ LEAF ... ROOT`, then `t*: N: B [N: B]` for all threads, then rows for single threads and single blocks. */
static bool read_jemalloc_row(struct reader *reader, const char *line, GError **error)
{
    struct counts counts;
    uint64_t thread;
    if (reader->awaits_counts) {
        reader->awaits_counts = false;
        if (!take_text(&line, "t*:") || !take_counts(&line, &counts))
            return refuse_line(reader, "the `t*` row", error);
        return add_row(reader, counts, error);
    }
    if (take_text(&line, "@")) {
        reader->awaits_counts = true;
        return read_stack(reader, line, error);
    }
    return take_text(&line, "f:") || (take_text(&line, "t") && take_number(&line, 10, &thread)) ||
           refuse_line(reader, "a row", error);
}

/* Stops after the line that opens the memory map. */
static bool read_rows(struct reader *reader, GError **error)
{
    for (const char *line; (line = hs_next_line(&reader->lines));) {
        if (take_text(&line, "MAPPED_LIBRARIES:") || take_text(&line, "--- Memory map: ---"))
            return !reader->awaits_counts || refuse_line(reader, "the `t*` row", error);
        if (!(reader->jemalloc ? read_jemalloc_row : read_gperftools_row)(reader, line, error))
            return false;
    }
    if (reader->awaits_counts || reader->live_bytes < reader->header.live.bytes)
        return hs_fail(error, "%s: is cut short: its rows hold less than its header says, and no memory map follows",
                       reader->name);
    return true;
}

struct hs_profile *hs_heap_dump_read(char *text, const char *name, struct hs_symbols *symbols, GError **error)
{
    g_autoptr(hs_profile) profile = hs_profile_new();
    g_autoptr(GArray) stack = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    g_autoptr(GArray) addresses = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    g_autoptr(GHashTable) locations = g_hash_table_new(NULL, NULL);
    struct reader reader = {.name = name,
                            .lines = {text, 0},
                            .stack = stack,
                            .addresses = addresses,
                            .locations = locations,
                            .profile = profile};
    if (!read_header(&reader, error) || !read_rows(&reader, error))
        return NULL;
    hs_dump_maps_add_locations(&reader.lines, (const void *)addresses->data, addresses->len, symbols, profile);
    hs_drop_allocator_frames(profile);
    return g_steal_pointer(&profile);
}
