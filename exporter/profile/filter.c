#include "exporter/profile/filter.h"

#include <string.h>

enum { FOCUSED = 1, IGNORED = 2 };

static uint8_t match(const struct hs_filter *filter, const char *text)
{
    if (!*text)
        return 0;
    return (filter->focus && g_regex_match(filter->focus, text, 0, NULL) ? FOCUSED : 0) |
           (filter->ignore && g_regex_match(filter->ignore, text, 0, NULL) ? IGNORED : 0);
}

static uint8_t *match_locations(const struct hs_profile *profile, const struct hs_filter *filter)
{
    g_autofree uint8_t *mappings = g_new0(uint8_t, profile->mapping_count + 1);
    for (uint32_t i = 0; i < profile->mapping_count; i++)
        mappings[i] = match(filter, profile->mappings[i].path);
    g_autofree uint8_t *functions = g_new0(uint8_t, profile->function_count + 1);
    for (uint32_t i = 0; i < profile->function_count; i++)
        functions[i] = match(filter, profile->functions[i].name) | match(filter, profile->functions[i].file);
    uint8_t *locations = g_new0(uint8_t, profile->location_count + 1);
    for (uint32_t i = 0; i < profile->location_count; i++) {
        const struct hs_location *location = &profile->locations[i];
        locations[i] = location->mapping == HS_NONE ? 0 : mappings[location->mapping];
        for (uint32_t line = 0; line < location->line_count; line++)
            locations[i] |= functions[location->lines[line].function];
    }
    return locations;
}

void hs_profile_filter(struct hs_profile *profile, const struct hs_filter *filter)
{
    if (!hs_filter_is_set(filter))
        return;
    g_autofree uint8_t *locations = match_locations(profile, filter);
    uint32_t kept = 0;
    g_autoptr(GArray) removed = g_array_new(false, false, sizeof(struct hs_sample));
    g_array_append_vals(removed, profile->filtered, profile->filtered_count);
    for (uint32_t i = 0; i < profile->sample_count; i++) {
        const struct hs_sample *sample = &profile->samples[i];
        uint8_t matches = filter->focus ? 0 : FOCUSED;
        for (uint32_t frame = 0; frame < sample->depth; frame++)
            matches |= locations[sample->stack[frame]];
        if (matches == FOCUSED && (!filter->heap || g_ascii_strcasecmp(filter->heap, hs_sample_heap(sample)) == 0))
            profile->samples[kept++] = *sample;
        else
            g_array_append_vals(removed, sample, 1);
    }
    profile->sample_count = kept;
    size_t size = removed->len * sizeof(struct hs_sample);
    profile->filtered = size ? memcpy(hs_profile_allocate(profile, size), removed->data, size) : NULL;
    profile->filtered_count = removed->len;
}
