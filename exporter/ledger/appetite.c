#include "exporter/ledger/appetite.h"

#include "exporter/formats/gzip.h"
#include "exporter/ledger/copy.h"
#include "exporter/proc/room.h"

/* Less than this is lost in the kernel's own batching of charges, and is what the profiles of most processes need. */
enum { NEGLIGIBLE_BYTES = 1 << 20 };

/* For each byte of a region: its copy, the profile, a scrape's merged rows and the file. */
static const unsigned factors[HS_REGION_COUNT] = {
    [HS_REGION_TEXT] = 3, [HS_REGION_MODULES] = 2, [HS_REGION_CELLS] = 8, [HS_REGION_SAMPLES] = 6};

/* For each byte of an inflated file: itself, its unpacked messages and the profile. */
enum { FILE_FACTOR = 10 };

static bool check_room(uint64_t needed, GError **error)
{
    if (needed < NEGLIGIBLE_BYTES)
        return true;
    struct hs_cgroup own = hs_cgroup_own("");
    uint64_t room = hs_room(&own);
    g_free(own.folder);
    /* The host goes on allocating meanwhile. */
    return needed <= room - room / 4 ||
           hs_fail(error, "too little memory can be spared for a profile; a larger --sample-bytes needs less");
}

bool hs_ledger_check_room(int descriptor, GError **error)
{
    struct hs_ledger_header header;
    if (!hs_ledger_read_header(descriptor, &header, NULL))
        return true;
    uint64_t needed = 0;
    for (size_t kind = 0; kind < HS_REGION_COUNT; kind++)
        needed += header.regions[kind].used * factors[kind];
    return check_room(needed, error);
}

bool hs_file_check_room(GBytes *file, GError **error)
{
    return check_room(hs_inflated_size(g_bytes_get_data(file, NULL), g_bytes_get_size(file)) * FILE_FACTOR, error);
}
