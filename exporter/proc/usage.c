#include "exporter/proc/usage.h"

#include <inttypes.h>

void hs_add_usage_facts(struct hs_profile *profile, const struct hs_memory_usage *usage)
{
    if (usage->rss) {
        hs_profile_add_fact(profile, "rss", "%" PRIu64, usage->rss);
        hs_profile_add_fact(profile, "rss_anonymous", "%" PRIu64, usage->rss_anonymous);
        hs_profile_add_fact(profile, "rss_files", "%" PRIu64, usage->rss_files);
        hs_profile_add_fact(profile, "rss_shared", "%" PRIu64, usage->rss_shared);
    }
    if (usage->rss_peak)
        hs_profile_add_fact(profile, "rss_peak", "%" PRIu64, usage->rss_peak);
    if (usage->memory_limit)
        hs_profile_add_fact(profile, "memory_limit", "%" PRIu64, usage->memory_limit);
    if (usage->memory_used)
        hs_profile_add_fact(profile, "memory_used", "%" PRIu64, usage->memory_used);
}
