#include "exporter/formats/dump_maps.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "exporter/symbols/ranges.h"

enum { MAX_REGIONS = 65536, MAX_NAMED_IN_NOTE = 3 };

struct region {
    struct hs_mapping mapping;
    GArray *return_addresses;
    struct hs_module *module;
    uint32_t index;
};

static void free_region(gpointer data)
{
    struct region *region = data;
    hs_module_close(region->module);
    g_array_unref(region->return_addresses);
    g_free(region);
}

/* `START-END PERMISSIONS OFFSET DEVICE INODE PATH`, or `START-END: PATH`. False for any but a file's code. */
static bool read_region(char *line, struct hs_mapping *mapping)
{
    char permissions[5] = "r-xp";
    int path = 0;
    sscanf(line, "%" SCNx64 "-%" SCNx64 ": %n", &mapping->start, &mapping->limit, &path);
    if (!path)
        sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %*s %*s %n", &mapping->start, &mapping->limit,
               permissions, &mapping->file_offset, &path);
    if (g_str_has_suffix(line + path, " (deleted)"))
        line[strlen(line) - strlen(" (deleted)")] = '\0';
    mapping->path = line + path;
    return path && *mapping->path && strlen(mapping->path) < PATH_MAX && strpbrk(permissions, "xX");
}

static void read_regions(struct hs_lines *lines, GPtrArray *regions, GArray *ranges)
{
    uint64_t end = 0;
    for (char *line; regions->len < MAX_REGIONS && (line = hs_next_line(lines));) {
        struct region region = {0};
        if (!read_region(line, &region.mapping))
            continue;
        region.return_addresses = g_array_new(FALSE, FALSE, sizeof(uint64_t));
        g_ptr_array_add(regions, g_memdup2(&region, sizeof region));
        hs_ranges_add(ranges, (struct hs_range){.start = region.mapping.start,
                                                .end = region.mapping.limit,
                                                .item = regions->pdata[regions->len - 1]});
    }
    hs_ranges_sort(ranges);
    /* Real regions never overlap. Cutting those that do keeps each lookup short. */
    for (guint i = ranges->len; i-- > 0;) {
        struct hs_range *range = &g_array_index(ranges, struct hs_range, i);
        if (i + 1 < ranges->len)
            range->end = MIN(range->end, end);
        end = range->start;
    }
    hs_ranges_sort(ranges);
}

static struct region *find_region(const GArray *ranges, uint64_t return_address)
{
    const struct hs_range *range = hs_ranges_find(ranges, return_address - 1);
    return range ? (struct region *)range->item : NULL;
}

static void open_region(struct region *region, struct hs_symbols *symbols)
{
    struct hs_module_description description = {
        .path = region->mapping.path,
        .start = region->mapping.start,
        .limit = region->mapping.limit,
        .from_maps = true,
        .file_offset = region->mapping.file_offset,
        .return_addresses = (const void *)region->return_addresses->data,
        .return_address_count = region->return_addresses->len,
    };
    region->module = hs_module_open(symbols, &description);
}

static void add_mappings(const GPtrArray *regions, struct hs_symbols *symbols, struct hs_profile *profile)
{
    g_autoptr(GString) missing = g_string_new(NULL);
    unsigned missing_count = 0;
    for (guint i = 0; i < regions->len; i++) {
        struct region *region = regions->pdata[i];
        if (region->return_addresses->len == 0)
            continue;
        if (!symbols) {
            region->index = hs_profile_add_mapping(profile, region->mapping);
            continue;
        }
        open_region(region, symbols);
        region->index = hs_module_add_mapping(region->module, profile);
        if (!hs_module_found(region->module) && missing_count++ < MAX_NAMED_IN_NOTE)
            g_string_append_printf(missing, "%s%s", missing->len ? ", " : "", region->mapping.path);
    }
    if (missing_count > MAX_NAMED_IN_NOTE)
        g_string_append_printf(missing, " and %u more", missing_count - MAX_NAMED_IN_NOTE);
    if (missing_count)
        hs_profile_add_fact(profile, "note",
                            "No function names for %s: not on this machine, or rebuilt since the dump.", missing->str);
}

void hs_dump_maps_add_locations(struct hs_lines *lines, const uint64_t *return_addresses, size_t count,
                                struct hs_symbols *symbols, struct hs_profile *profile)
{
    g_autoptr(GPtrArray) regions = g_ptr_array_new_with_free_func(free_region);
    g_autoptr(GArray) ranges = hs_ranges_new();
    read_regions(lines, regions, ranges);
    for (size_t i = 0; i < count; i++) {
        struct region *region = find_region(ranges, return_addresses[i]);
        if (region)
            g_array_append_val(region->return_addresses, return_addresses[i]);
    }
    add_mappings(regions, symbols, profile);
    for (size_t i = 0; i < count; i++) {
        const struct region *region = find_region(ranges, return_addresses[i]);
        uint64_t address = return_addresses[i] - (return_addresses[i] > 0);
        if (region && region->module)
            hs_module_add_location(region->module, profile, region->index, address);
        else
            hs_profile_add_location(
                profile, (struct hs_location){.address = address, .mapping = region ? region->index : HS_NONE});
    }
}
