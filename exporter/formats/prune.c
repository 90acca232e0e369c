#include "exporter/formats/prune.h"

#include <string.h>

enum cut { CUT_NOTHING, CUT_CALLEES, CUT_LOCATION };

/* The pattern comes from the file, so backtracking is bounded; a match that runs out counts as none. */
static GRegex *compile_whole(const char *pattern, GError **error)
{
    g_autofree char *anchored = g_strconcat("(*LIMIT_MATCH=20000)^(?:", pattern, ")$", NULL);
    GRegex *regex = g_regex_new(anchored, 0, 0, NULL);
    if (!regex)
        (void)hs_fail(error, "its drop_frames or keep_frames is not a regular expression: %.200s", pattern);
    return regex;
}

static char *without_arguments(const char *name)
{
    name += *name == '.';
    const char *end = name;
    while ((end = strchrnul(end, '('), *end)) {
        bool call_operator = end - name >= 8 && g_str_has_prefix(end - 8, "operator()");
        if (!call_operator && !g_str_has_prefix(end, "(anonymous namespace)"))
            break;
        end++;
    }
    return g_strndup(name, (size_t)(end - name));
}

/* Shortens a location whose dropped function was inlined into one that stays. */
static enum cut cut_location(struct hs_location *location, const bool *dropped)
{
    for (uint32_t line = location->line_count; line-- > 0;) {
        if (!dropped[location->lines[line].function])
            continue;
        if (line == location->line_count - 1)
            return CUT_LOCATION;
        location->lines += line + 1;
        location->line_count -= line + 1;
        return CUT_CALLEES;
    }
    return CUT_NOTHING;
}

static void cut_stack(struct hs_sample *sample, const enum cut *cuts)
{
    bool inside_kept_frame = false;
    for (uint32_t i = sample->depth; i-- > 0;) {
        enum cut cut = cuts[sample->stack[i]];
        inside_kept_frame |= cut == CUT_NOTHING;
        if (cut != CUT_NOTHING && inside_kept_frame) {
            uint32_t removed = i + (cut == CUT_LOCATION);
            sample->stack += removed;
            sample->depth -= removed;
            return;
        }
    }
}

bool hs_profile_prune(struct hs_profile *profile, const char *drop, const char *keep, GError **error)
{
    g_autoptr(GRegex) dropping = compile_whole(drop, error);
    g_autoptr(GRegex) keeping = dropping ? compile_whole(keep, error) : NULL;
    if (!keeping)
        return false;
    g_autofree bool *dropped = g_new0(bool, profile->function_count + 1);
    for (uint32_t i = 0; i < profile->function_count; i++) {
        g_autofree char *name = without_arguments(profile->functions[i].name);
        dropped[i] = g_regex_match(dropping, name, 0, NULL) && !g_regex_match(keeping, name, 0, NULL);
    }
    g_autofree enum cut *cuts = g_new0(enum cut, profile->location_count + 1);
    for (uint32_t i = 0; i < profile->location_count; i++)
        cuts[i] = cut_location(&profile->locations[i], dropped);
    for (uint32_t i = 0; i < profile->sample_count; i++)
        cut_stack(&profile->samples[i], cuts);
    return true;
}
