#include "exporter/analysis/verdict/wording.h"

#include "exporter/analysis/site/frames.h"
#include "exporter/base/text.h"

#define BYTES(value) hs_format_bytes((double)(value)).text
#define TIME(value) hs_format_seconds(value).text

enum { SUMMARY_LEAKS = 3 };

const char *hs_finding_kind_name(enum hs_finding_kind kind)
{
    static const char *const names[] = {"leak", "too-short", "warm-up", "spike", "steady"};
    return names[kind];
}

static void describe_growth(GString *text, const struct hs_trend *trend)
{
    g_string_append_printf(text, "It still holds blocks from each third of the time from %s to %s: %s, %s and %s.",
                           TIME(trend->start), TIME(trend->end), BYTES(trend->thirds[0]), BYTES(trend->thirds[1]),
                           BYTES(trend->thirds[2]));
}

static void describe_pattern(GString *text, const struct hs_suspect *suspect, double judged)
{
    const struct hs_trend *trend = &suspect->trend;
    switch (trend->pattern) {
    case HS_PATTERN_PILES_UP:
        describe_growth(text, trend);
        if (suspect->turnover.bytes <= 1.1 * trend->bytes)
            g_string_append(text, " It frees next to nothing.");
        else
            g_string_append(text, trend->from_ages_alone ? " A bounded pool or cache would hold few of the oldest."
                                                         : " It adds far more lasting blocks than it frees.");
        break;
    case HS_PATTERN_CLIMBS:
        g_string_append_printf(
            text,
            "Its blocks are replaced, as by realloc, but their total rose from %s to %s in %s and did not fall back.",
            BYTES(trend->first_bytes), BYTES(trend->bytes), TIME(trend->end - trend->start));
        break;
    case HS_PATTERN_UNPROVEN:
        g_string_append_printf(text, "It grew until %s, but too briefly or too little to tell a leak from a warm-up.",
                               TIME(trend->end));
        break;
    case HS_PATTERN_RECENT:
        if (trend->thirds[0] > 0)
            g_string_append(text, "It grew early, paused, and grew again lately.");
        else
            g_string_append_printf(text, "It only began to grow at %s.", TIME(trend->start));
        break;
    case HS_PATTERN_STOPPED:
        g_string_append_printf(text, "It stopped growing at %s.", TIME(trend->end));
        break;
    case HS_PATTERN_SLOWING:
        g_string_append_printf(text, "Its growth is fading: %s, %s and %s in the thirds of its history.",
                               BYTES(trend->thirds[0]), BYTES(trend->thirds[1]), BYTES(trend->thirds[2]));
        break;
    case HS_PATTERN_SPIKE:
        g_string_append_printf(text, "It held this at %s, and %s at the end.", TIME(judged),
                               BYTES(suspect->last_bytes));
        break;
    case HS_PATTERN_TURNS_OVER:
        g_string_append_printf(text, "It allocated %s in all, and frees its older blocks.",
                               BYTES(suspect->turnover.bytes));
        break;
    case HS_PATTERN_NONE:
        break;
    }
}

char *hs_describe_evidence(const struct hs_timeline *timeline, const struct hs_suspect *suspect)
{
    const struct hs_trend *trend = &suspect->trend;
    double judged = hs_timeline_moment(timeline, trend->moment)->seconds;
    GString *text = g_string_new(NULL);
    describe_pattern(text, suspect, judged);
    if (judged < timeline->end && trend->pattern != HS_PATTERN_SPIKE && trend->pattern != HS_PATTERN_TURNS_OVER)
        g_string_append_printf(text, " This is as of %s; it was freed before the process ended.", TIME(judged));
    if (trend->pattern == HS_PATTERN_STOPPED && timeline->busy_until < 1.2 * trend->end)
        g_string_append(text, " The process has been idle since, so more work may make it grow again.");
    if (suspect->largest->backs_a_heap)
        g_string_append(text,
                        " These mappings hold an allocator's heap, so the caller may only have been next in line.");
    if (g_str_has_prefix(suspect->largest->site, "[contents of small"))
        g_string_append(text,
                        " Ruby before 3.3 hides who made them; `run --small-objects --sample-bytes 32K` shows it, "
                        "in the heap `ruby`.");
    return g_string_free(text, false);
}

char *hs_finding_name(const struct hs_finding *finding)
{
    g_autofree char *name = hs_shorten_name(finding->site), *place = hs_format_place(finding->file, finding->line);
    return *place ? g_strdup_printf("%s (%s)", name, place) : g_steal_pointer(&name);
}

static char *describe_leak(const struct hs_finding *leak)
{
    g_autofree char *name = hs_finding_name(leak);
    return g_strdup_printf("%s leaks %s an hour, and holds %s%s.", name, BYTES(leak->bytes_per_second * 3600),
                           BYTES(leak->bytes), g_str_equal(leak->heap, "mmap") ? " of direct mappings" : "");
}

char *hs_describe_verdict(const struct hs_verdict *verdict, double seconds)
{
    if (verdict->leak_count)
        return describe_leak(&verdict->findings[0]);
    if (!verdict->too_short)
        return g_strdup_printf("No leak found in %s of history%s.", TIME(seconds),
                               verdict->unseen ? ", in the memory that was sampled" : "");
    if (verdict->finding_count == 0 || verdict->findings[0].kind != HS_FINDING_TOO_SHORT)
        return g_strdup_printf("Too short to tell: %s of history cannot show a leak.", TIME(seconds));
    g_autofree char *name = hs_finding_name(&verdict->findings[0]);
    return g_strdup_printf("Too short to tell: %s grew to %s, but %s of history does not show whether that goes on.",
                           name, BYTES(verdict->findings[0].bytes), TIME(seconds));
}

char *hs_verdict_limit(const struct hs_verdict *verdict)
{
    if (verdict->seconds_to_limit < 0)
        return NULL;
    if (verdict->seconds_to_limit == 0)
        return g_strdup_printf("The memory limit of %s has been reached.", BYTES(verdict->memory_limit));
    return g_strdup_printf("At this rate the memory limit of %s %s %s after the last profile.",
                           BYTES(verdict->memory_limit), verdict->ended ? "would have been reached" : "will be reached",
                           TIME(verdict->seconds_to_limit));
}

static void add_line(GPtrArray *lines, char *line)
{
    if (line)
        g_ptr_array_add(lines, hs_printable(line));
    g_free(line);
}

char **hs_verdict_summary(const struct hs_verdict *verdict)
{
    GPtrArray *lines = g_ptr_array_new();
    add_line(lines, g_strdup(verdict->headline));
    for (uint32_t i = 1; i < MIN(verdict->leak_count, SUMMARY_LEAKS); i++)
        add_line(lines, describe_leak(&verdict->findings[i]));
    if (verdict->leak_count > SUMMARY_LEAKS)
        add_line(lines, g_strdup_printf("`heapsip leaks` lists %u more.", verdict->leak_count - SUMMARY_LEAKS));
    add_line(lines, hs_verdict_limit(verdict));
    add_line(lines, g_strdup(verdict->unseen));
    g_ptr_array_add(lines, NULL);
    return (char **)g_ptr_array_free(lines, false);
}
