#include "exporter/ledger/losses.h"

#include <inttypes.h>

#include "exporter/base/text.h"

static const struct {
    enum hs_ledger_flag flag;
    const char *note;
} losses[] = {
    {HS_LEDGER_ATTACHED, "heapsip was attached to a running process, so this covers only what was allocated since "
                         "attaching. Earlier memory has no stacks, and its frees are unseen."},
    {HS_LEDGER_LOST_LABELS, "The ledger had no room for more labels, so some samples have none."},
    {HS_LEDGER_LOST_NAMES, "The ledger had no room for more names, so some frames have none."},
    {HS_LEDGER_LOST_NOTES, "The ledger had no room for more notes, so something else may be unseen too."},
    {HS_LEDGER_LOST_HEAPS, "The ledger had no room for more heaps, so a pool or a runtime's heap is unseen."},
    {HS_LEDGER_LOST_MODULES, "The ledger had no room for more loaded objects, so some frames are bare addresses."},
    {HS_LEDGER_LOST_MAPPING_CHANGES,
     "Some changes to mappings found no room, so the mmap view may lack memory, or show some that is gone."},
    {HS_LEDGER_LOST_STRICT_THREAD, "A thread asked for strict seccomp mode, so its later allocations are unseen."},
};

void hs_losses_add_facts(struct hs_profile *profile, const struct hs_ledger_copy *copy, enum hs_view view)
{
    const struct hs_ledger_header *header = &copy->header;
    uint64_t widest = MAX(header->widest_interval, header->settings.sample_bytes);
    hs_profile_add_fact(profile, "sample_bytes", "%" PRIu64, MIN(header->settings.sample_bytes, INT64_MAX));
    hs_profile_add_fact(profile, "widest_sample_bytes", "%" PRIu64, MIN(widest, INT64_MAX));
    if (view == HS_VIEW_MAPPINGS && header->widest_mapping_interval > 1)
        hs_profile_add_fact(profile, "widest_mapping_bytes", "%" PRIu64,
                            MIN(header->widest_mapping_interval, INT64_MAX));
    hs_profile_add_fact(profile, "lost_samples", "%" PRIu64, MIN(header->lost_samples, INT64_MAX));
    hs_profile_add_fact(profile, "lost_bytes", "%" PRIu64, MIN(header->lost_bytes, INT64_MAX));
    hs_profile_add_fact(profile, "evicted_stacks", "%" PRIu64, MIN(header->evicted_stacks, INT64_MAX));
    if (header->flags & (HS_LEDGER_WIDENED_FOR_BUDGET | HS_LEDGER_WIDENED_FOR_ROOM))
        hs_profile_add_fact(profile, "note", "The sampling interval was widened, up to %s, to %s.",
                            hs_format_bytes((double)header->widest_interval).text,
                            header->flags & HS_LEDGER_WIDENED_FOR_ROOM ? "fit the ledger" : "hold the CPU budget");
    if (header->lost_samples)
        hs_profile_add_fact(profile, "note",
                            "The ledger had no room for %" PRIu64
                            " samples (%s): they count as allocated, not as live.",
                            header->lost_samples, hs_format_bytes((double)header->lost_bytes).text);
    if (header->lost_children)
        hs_profile_add_fact(profile, "note", "%" PRIu64 " forked processes could not be profiled.",
                            header->lost_children);
    if (header->removed_ledgers)
        hs_profile_add_fact(profile, "note",
                            "No collector ran, so the ledgers of %" PRIu64 " ended processes were removed unread.",
                            header->removed_ledgers);
    for (size_t i = 0; i < G_N_ELEMENTS(losses); i++)
        if (header->flags & losses[i].flag)
            hs_profile_add_fact(profile, "note", "%s", losses[i].note);
    for (size_t i = 0; i < HS_MAX_NOTES; i++)
        if (*hs_ledger_text(copy, header->notes[i]))
            hs_profile_add_fact(profile, "note", "%s", hs_ledger_text(copy, header->notes[i]));
}
