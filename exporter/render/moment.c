#include "exporter/render/moment.h"

#include "exporter/analysis/coverage.h"
#include "exporter/profile/totals.h"

/* Sizes go up to 16 bytes, 64, 256 and so on. Ages go by equal parts of the run, and then comes what a fork inherited.
 */
enum { SIZE_CLASSES = 12, SMALLEST_CLASS = 16, AGE_CLASSES = 8, PARTS = HS_MOST_CHARTED_SITES + 1 };

struct tally {
    uint32_t bytes_type, objects_type;
    int64_t elapsed;
    double live[PARTS], sizes[SIZE_CLASSES][PARTS], ages[AGE_CLASSES + 1][PARTS];
};

static unsigned size_class(double size)
{
    unsigned index = 0;
    for (uint64_t limit = SMALLEST_CLASS; size > (double)limit && index + 1 < SIZE_CLASSES; limit *= 4)
        index++;
    return index;
}

static unsigned age_class(int64_t born, int64_t elapsed)
{
    if (born < 0)
        return AGE_CLASSES;
    return (unsigned)CLAMP(AGE_CLASSES * (1 - (double)born / (double)MAX(elapsed, 1)), 0, AGE_CLASSES - 1);
}

static void count_sample(struct tally *tally, const struct hs_sample *sample, unsigned part)
{
    double bytes = (double)sample->values[tally->bytes_type];
    double objects = tally->objects_type == HS_NONE ? 0 : (double)sample->values[tally->objects_type];
    tally->live[part] += bytes;
    /* For a row that is no single block, its mean must do. */
    if (sample->size || objects > 0)
        tally->sizes[size_class(sample->size ? (double)sample->size : bytes / objects)][part] += bytes;
    if (sample->id)
        tally->ages[age_class(sample->born, tally->elapsed)][part] += bytes;
}

static void count_samples(struct tally *tally, const struct hs_profile *profile, const struct hs_bands *bands)
{
    g_autofree uint32_t *stacks = bands->count ? hs_stacks_add(bands->stacks, profile) : NULL;
    for (uint32_t i = 0; i < profile->sample_count; i++)
        if (profile->samples[i].values[tally->bytes_type] > 0)
            count_sample(tally, &profile->samples[i], stacks ? hs_band_of(bands, stacks[i]) : 0);
}

/* Zeros at the end are left out. */
static json_t *list_parts(const double parts[PARTS])
{
    unsigned count = PARTS;
    while (count > 0 && parts[count - 1] == 0)
        count--;
    json_t *list = json_array();
    for (unsigned i = 0; i < count; i++)
        json_array_append_new(list, json_integer(hs_round(parts[i])));
    return list;
}

static json_t *list_classes(double (*classes)[PARTS], unsigned count)
{
    json_t *list = json_array();
    for (unsigned i = 0; i < count; i++)
        json_array_append_new(list, list_parts(classes[i]));
    return list;
}

/* To the millisecond, which keeps the page short. */
static json_int_t milliseconds(int64_t nanoseconds)
{
    return MAX(0, nanoseconds) / 1000000;
}

json_t *hs_moment_summary(const struct hs_profile *profile, const struct hs_bands *bands, bool details)
{
    struct tally tally = {
        .bytes_type = hs_profile_find_type(profile, "inuse_space"),
        .objects_type = hs_profile_find_type(profile, "inuse_objects"),
        .elapsed = MAX(0, hs_profile_fact_number(profile, "elapsed", 0)),
    };
    if (tally.bytes_type != HS_NONE)
        count_samples(&tally, profile, bands);
    json_t *moment = json_pack("{sI sI so}", "elapsed", milliseconds(tally.elapsed), "time",
                               milliseconds(profile->time), "live", list_parts(tally.live));
    if (details)
        json_object_set_new(moment, "details",
                            json_pack("{so so sI}", "sizes", list_classes(tally.sizes, SIZE_CLASSES), "ages",
                                      list_classes(tally.ages, AGE_CLASSES + 1), "rssPeak",
                                      (json_int_t)hs_profile_fact_number(profile, "rss_peak", 0)));
    return moment;
}

json_t *hs_moment_residency(const struct hs_profile *profile, bool details)
{
    struct hs_coverage coverage = hs_coverage_of(profile);
    int64_t shown = hs_profile_fact_number(profile, "elapsed", 0);
    int64_t measured = hs_profile_fact_number(profile, "rss_elapsed", shown);
    /* A reading from before or after a short spike says nothing of it. */
    bool missed_it = hs_reason_looks_back(hs_profile_reason(profile)) && measured != shown &&
                     hs_profile_live_bytes(profile) / 2 > coverage.rss;
    if (coverage.rss == 0 || missed_it)
        return json_null();
    json_t *parts = json_pack("[IIIII]", (json_int_t)coverage.heaps, (json_int_t)coverage.mappings,
                              (json_int_t)coverage.stacks, (json_int_t)coverage.files, (json_int_t)coverage.rest);
    if (coverage.earlier)
        json_array_append_new(parts, json_integer(coverage.earlier));
    return json_pack("{sI sI so ss*}", "total", (json_int_t)coverage.rss, "elapsed", milliseconds(measured), "parts",
                     parts, "advice", details ? coverage.advice : NULL);
}
