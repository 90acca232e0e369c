#include "exporter/formats/speedscope.h"

#include <jansson.h>
#include <string.h>

#include "exporter/formats/format.h"
#include "exporter/profile/merge.h"

static json_t *describe_frames(const struct hs_profile *profile)
{
    json_t *frames = json_array();
    for (uint32_t i = 0; i < profile->function_count; i++) {
        const struct hs_function *function = &profile->functions[i];
        json_array_append_new(frames, json_pack("{s:s, s:s*, s:o*}", "name", function->name, "file",
                                                *function->file ? function->file : NULL, "line",
                                                function->start_line > 0 ? json_integer(function->start_line) : NULL));
    }
    return frames;
}

/* One for each row, root first. The views share them, and they share their numbers. */
static json_t *describe_stacks(const struct hs_profile *profile)
{
    json_auto_t *numbers = json_array();
    for (uint32_t i = 0; i < profile->function_count; i++)
        json_array_append_new(numbers, json_integer(i));
    json_t *stacks = json_array();
    for (uint32_t row = 0; row < profile->sample_count; row++) {
        const struct hs_sample *sample = &profile->samples[row];
        json_t *stack = json_array();
        for (uint32_t i = sample->depth; i-- > 0;) {
            const struct hs_location *location = &profile->locations[sample->stack[i]];
            for (uint32_t inlined = location->line_count; inlined-- > 0;)
                json_array_append(stack, json_array_get(numbers, location->lines[inlined].function));
        }
        json_array_append_new(stacks, stack);
    }
    return stacks;
}

static const char *speedscope_unit(const char *unit)
{
    static const char *const known[] = {"bytes", "nanoseconds", "microseconds", "milliseconds", "seconds", NULL};
    return g_strv_contains(known, unit) ? unit : "none";
}

static void add_view(json_t *views, const struct hs_profile *profile, const json_t *stacks, uint32_t type,
                     bool negative)
{
    json_auto_t *samples = json_array(), *weights = json_array();
    int64_t total = 0;
    for (uint32_t row = 0; row < profile->sample_count; row++) {
        int64_t value = profile->samples[row].values[type];
        int64_t weight = negative ? hs_subtract(0, value) : value;
        if (weight <= 0)
            continue;
        json_array_append(samples, json_array_get(stacks, row));
        json_array_append_new(weights, json_integer(weight));
        total = hs_add(total, weight);
    }
    if (negative && json_array_size(samples) == 0)
        return;
    json_array_append_new(views, json_pack("{s:s, s:s+, s:s, s:i, s:I, s:O, s:O}", "type", "sampled", "name",
                                           profile->types[type].name, negative ? " (negative)" : "", "unit",
                                           speedscope_unit(profile->types[type].unit), "startValue", 0, "endValue",
                                           (json_int_t)total, "samples", samples, "weights", weights));
}

GBytes *hs_speedscope_write(const struct hs_profile *profile, uint32_t shown_type)
{
    g_autoptr(hs_profile) merged = hs_profile_merge_rows(profile);
    json_auto_t *stacks = describe_stacks(merged), *views = json_array();
    /* The shown type comes first, for readers that take only one view. */
    for (uint32_t i = 0; i < merged->type_count; i++) {
        uint32_t type = (shown_type + i) % merged->type_count;
        add_view(views, merged, stacks, type, false);
        add_view(views, merged, stacks, type, true);
    }
    json_auto_t *file = json_pack(
        "{s:s, s:s, s:i, s:{s:o}, s:O}", "$schema", "https://www.speedscope.app/file-format-schema.json", "exporter",
        "heapsip@" HS_VERSION, "activeProfileIndex", 0, "shared", "frames", describe_frames(merged), "profiles", views);
    char *text = json_dumps(file, JSON_COMPACT);
    return g_bytes_new_with_free_func(text, strlen(text), free, text);
}

const struct hs_format hs_speedscope_format = {.extension = ".speedscope.json", .write = hs_speedscope_write};
