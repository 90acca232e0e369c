#include "exporter/symbols/missing.h"

#include <math.h>
#include <string.h>

#include "exporter/base/text.h"
#include "exporter/profile/known.h"
#include "exporter/profile/unnamed.h"

#define MISSING "Names are missing for "
#define UNREADABLE "Some debug data cannot be read for "
/* It passes a request on to the servers of the common distributions. */
#define PUBLIC_SERVER "https://debuginfod.elfutils.org/"
#define LEAST_SHARE 0.01
/* An interpreter's start-up has no script frames, and nobody who looks at scripts needs it named. */
#define LEAST_SHARE_OF_INTERPRETER 0.25
enum { MOST_NOTES = 3, START_UP_FRAMES = 3, LEAST_SAMPLES = 3 };

static bool is_our_note(const struct hs_fact *fact)
{
    return strcmp(fact->key, "note") == 0 &&
           (g_str_has_prefix(fact->value, MISSING) || g_str_has_prefix(fact->value, UNREADABLE));
}

static void remove_our_notes(struct hs_profile *profile)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < profile->fact_count; i++)
        if (!is_our_note(&profile->facts[i]))
            profile->facts[kept++] = profile->facts[i];
    profile->fact_count = kept;
}

/* A stack with a script's frames is told by those, whatever the interpreter's functions are called. */
static bool has_script_frame(const struct hs_profile *profile, const struct hs_sample *sample)
{
    for (uint32_t i = 0; i < sample->depth; i++) {
        const struct hs_location *location = &profile->locations[sample->stack[i]];
        if (location->mapping == HS_NONE && *profile->functions[location->lines[0].function].file)
            return true;
    }
    return false;
}

/* The number of frames without libc's start of the program or thread, which nobody needs named. */
static uint32_t depth_after_start_up(const struct hs_profile *profile, const struct hs_sample *sample,
                                     const bool *of_runtime)
{
    uint32_t depth = sample->depth;
    for (uint32_t i = depth; i-- > 1 && i + START_UP_FRAMES >= sample->depth;) {
        uint32_t mapping = profile->locations[sample->stack[i]].mapping;
        if (mapping != HS_NONE && of_runtime[mapping])
            depth = i;
    }
    return depth;
}

/* A stray sample or two, as in the shell that starts a service, is no reason to fetch symbols. */
static double least_worth_naming(const struct hs_profile *profile)
{
    bool is_size = strcmp(profile->types[profile->default_type].unit, "bytes") == 0;
    return is_size ? LEAST_SAMPLES * (double)hs_profile_fact_number(profile, "sample_bytes", 0) : 0;
}

/* For each mapping, the share of the default type whose stacks have an unnamed frame in it, or 0 if that is too little
 * to mention. Free with g_free. */
static double *find_unnamed_shares(const struct hs_profile *profile)
{
    double *shares = g_new0(double, profile->mapping_count + 1), total = 0;
    g_autofree bool *unnamed = g_new(bool, profile->location_count + 1);
    bool any = false;
    for (uint32_t i = 0; i < profile->location_count; i++) {
        const struct hs_location *location = &profile->locations[i];
        unnamed[i] = location->mapping != HS_NONE && hs_location_detail(profile, location) < HS_DETAIL_NAME;
        any |= unnamed[i];
    }
    if (!any)
        return shares;
    g_autofree bool *of_runtime = g_new(bool, profile->mapping_count);
    for (uint32_t i = 0; i < profile->mapping_count; i++)
        of_runtime[i] = hs_is_listed(HS_RUNTIME_MODULES, profile->mappings[i].path);
    g_autofree uint32_t *counted = g_new0(uint32_t, profile->mapping_count); /* the last row + 1 */
    bool has_scripts = false;
    for (uint32_t row = 0; row < profile->sample_count; row++) {
        const struct hs_sample *sample = &profile->samples[row];
        double value = fabs((double)sample->values[profile->default_type]);
        total += value;
        bool is_of_script = value > 0 && has_script_frame(profile, sample);
        has_scripts |= is_of_script;
        uint32_t depth = value == 0 || is_of_script ? 0 : depth_after_start_up(profile, sample, of_runtime);
        for (uint32_t i = 0; i < depth; i++) {
            uint32_t mapping = profile->locations[sample->stack[i]].mapping;
            if (unnamed[sample->stack[i]] && counted[mapping] != row + 1) {
                counted[mapping] = row + 1;
                shares[mapping] += value;
            }
        }
    }
    double least = least_worth_naming(profile);
    for (uint32_t i = 0; total > 0 && i < profile->mapping_count; i++) {
        double least_share = has_scripts && of_runtime[i] ? LEAST_SHARE_OF_INTERPRETER : LEAST_SHARE;
        shares[i] = shares[i] >= fmax(least, least_share * total) ? shares[i] / total : 0;
    }
    return shares;
}

static bool is_mentioned(const struct hs_profile *profile, const char *path)
{
    for (uint32_t i = 0; i < profile->fact_count; i++)
        if (strcmp(profile->facts[i].key, "note") == 0 && strstr(profile->facts[i].value, path))
            return true;
    return false;
}

static bool is_packaged(const char *path)
{
    return g_regex_match_simple("^/(usr/(?!local/)|lib|s?bin/)", path, G_REGEX_RAW, 0);
}

static void add_note(struct hs_profile *profile, const struct hs_mapping *mapping, const char *command)
{
    if (!*mapping->build_id) {
        if (!is_mentioned(profile, mapping->path))
            hs_profile_add_fact(profile, "note",
                                MISSING "%s, which has no build id to find them by. Profile an unstripped copy, or "
                                        "link it with `-Wl,--build-id`.",
                                mapping->path);
        return;
    }
    if (is_mentioned(profile, mapping->build_id))
        return;
    g_autoptr(GString) note = g_string_new(NULL);
    g_string_printf(
        note,
        MISSING
        "%s (build id %s). Put its debug file or an unstripped copy in a folder DIR, and run `%s --symbols DIR`.",
        mapping->path, mapping->build_id, command);
    if (is_packaged(mapping->path))
        g_string_append_printf(note, " If it is your distribution's, run `DEBUGINFOD_URLS=" PUBLIC_SERVER " %s`.",
                               command);
    hs_profile_add_fact(profile, "note", "%s", note->str);
}

void hs_note_missing_names(struct hs_profile *profile, const char *command)
{
    remove_our_notes(profile);
    g_autofree double *shares = find_unnamed_shares(profile);
    for (int notes = 0; notes < MOST_NOTES; notes++) {
        uint32_t largest = 0;
        for (uint32_t i = 1; i < profile->mapping_count; i++)
            if (shares[i] > shares[largest])
                largest = i;
        if (shares[largest] == 0)
            return;
        shares[largest] = 0;
        if (*profile->mappings[largest].path)
            add_note(profile, &profile->mappings[largest], command);
    }
}

void hs_note_unreadable_symbols(struct hs_profile *profile, const struct hs_mapping *mapping, const char *problem)
{
    hs_profile_add_fact(profile, "note", UNREADABLE "%s: %s.", mapping->path, problem);
}

void hs_say_missing_names(struct hs_profile *profile)
{
    static GHashTable *said;
    if (!said)
        said = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (uint32_t i = 0; i < profile->fact_count; i++)
        if (is_our_note(&profile->facts[i]) && g_hash_table_add(said, g_strdup(profile->facts[i].value)))
            hs_say("%s", profile->facts[i].value);
    remove_our_notes(profile);
}
