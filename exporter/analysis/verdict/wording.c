#include "exporter/analysis/verdict/wording.h"

#include <string.h>

#include "exporter/analysis/site/frames.h"
#include "exporter/analysis/verdict/held.h"
#include "exporter/base/text.h"

#define BYTES(value) hs_format_bytes((double)(value)).text
#define HOURLY(rate) BYTES(3600 * (rate))
#define TIME(value) hs_format_seconds(value).text

enum { FINDINGS_TOLD = 3 };

static const struct {
    const char *reason, *advice;
} doubts[] = {
    [HS_DOUBT_NONE] = {NULL, "Record for longer, or with a shorter --every."},
    [HS_DOUBT_BRIEF_LIVES] = {"each lived for under a second", "Record a process that lives longer."},
    [HS_DOUBT_BRIEF_WORK] = {"the work soon ended", "Record under a load that lasts."},
};

const char *hs_answer_name(enum hs_answer answer)
{
    static const char *const names[] = {"leak", "unexplained", "too-short", "no-leak"};
    return names[answer];
}

const char *hs_finding_kind_name(enum hs_finding_kind kind)
{
    static const char *const names[] = {"leak", "unexplained", "too-short", "warm-up", "spike", "steady", "harmless"};
    return names[kind];
}

char *hs_describe_processes(const struct hs_trial *trial, const struct hs_suspect *suspects, guint count)
{
    const struct hs_stored_process *first = trial->processes[suspects->process].stored;
    guint showing = 0, peers = 0, parents = 0;
    bool are_workers = true;
    for (guint i = 0; i < count; i++) {
        const struct hs_watched_process *process = &trial->processes[suspects[i].process];
        showing += i == 0 || suspects[i].process != suspects[i - 1].process;
        are_workers = are_workers && !process->is_parent && strcmp(process->stored->name, first->name) == 0;
    }
    for (guint i = 0; i < trial->count; i++)
        if (strcmp(trial->processes[i].stored->name, first->name) == 0)
            *(trial->processes[i].is_parent ? &parents : &peers) += 1;
    if (trial->count == 1)
        return g_strdup("");
    if (showing == 1 && parents + peers == 1)
        return g_strdup_printf("%s (pid %d)", first->name, first->pid);
    g_autofree char *share = are_workers && parents && peers > 1
                                 ? g_strdup_printf("%u of %u workers", showing, peers)
                                 : g_strdup_printf("%u of %u processes", showing, trial->count);
    return showing > 1 ? g_steal_pointer(&share) : g_strdup_printf("%s (%s, pid %d)", share, first->name, first->pid);
}

static double time_of(const struct hs_suspect *suspect, unsigned tick)
{
    return suspect->timeline->busy * tick / HS_TICKS;
}

static void describe_growth(GString *text, const struct hs_suspect *suspect)
{
    const struct hs_growth *growth = &suspect->growth;
    if (growth->pattern == HS_PATTERN_BUFFER) {
        g_string_append(text, "It is mostly one block, which is replaced by ever larger ones, as by realloc.");
        return;
    }
    if (suspect->is_pooled)
        g_string_append(text, "No process shows it alone, but together they do. In one of them: ");
    if (growth->age)
        g_string_append_printf(text, "The least that it holds in blocks older than %s",
                               TIME(time_of(suspect, growth->age * HS_AGE_STEP)));
    else
        g_string_append(text, "The least that it holds");
    g_string_append_printf(text, " rose by %s, %s and %s in the thirds of the time from %s to %s.",
                           BYTES(growth->windows[0]), BYTES(growth->windows[1]), BYTES(growth->windows[2]),
                           TIME(time_of(suspect, growth->start)), TIME(suspect->timeline->busy));
    if (suspect->largest && HS_MOST_OF * suspect->allocated <= suspect->bytes)
        g_string_append(text, " It frees little or nothing.");
}

static void describe_course(GString *text, const struct hs_suspect *suspect)
{
    if (suspect->is_youthful)
        g_string_append(text, "It grows in a young process, but an older one held as much there and stopped.");
    else if (suspect->is_passing)
        g_string_append(text, "It grew for as long as a short-lived process ran, and went with that process.");
    else if (suspect->past == HS_PAST_REPLACED)
        g_string_append(text, "It holds ever more new blocks, but the process does not grow with them: they take the "
                              "place of memory from before attaching.");
    else if (suspect->is_handover)
        g_string_append(text, "It holds ever more new blocks, but the heap does not grow with them: older ones go.");
    else if (suspect->doubt == HS_DOUBT_BRIEF_WORK)
        g_string_append_printf(text, "It grew for as long as the process worked, which was until %s.",
                               TIME(time_of(suspect, suspect->tick)));
    else if (suspect->growth.pattern)
        describe_growth(text, suspect);
    else if (!suspect->largest)
        g_string_append(text, "It grew, but does not grow steadily.");
    else if (suspect->kind == HS_FINDING_TOO_SHORT)
        g_string_append(text,
                        "It seems to grow, but has too few samples to tell; a smaller --sample-bytes gives more.");
    else if (suspect->kind == HS_FINDING_SPIKE)
        g_string_append_printf(text, "It held this at %s, and %s at the end.", TIME(time_of(suspect, suspect->tick)),
                               BYTES(suspect->last_bytes));
    else if (suspect->kind == HS_FINDING_WARM_UP)
        g_string_append_printf(text, "It had nearly all of this by %s, and does not grow steadily.",
                               TIME(time_of(suspect, suspect->tick)));
    else
        g_string_append_printf(text, "It allocated %s in all, and frees its older blocks.", BYTES(suspect->allocated));
}

/* NULL if there is none. */
static const char *past_caveat(enum hs_past past)
{
    switch (past) {
    case HS_PAST_PARTLY:
        return "It also replaces memory from before attaching, so its rate is that of the whole process.";
    case HS_PAST_DOUBTFUL:
        return "It may only be replacing memory from before attaching: the process grows by less than its sites do.";
    case HS_PAST_UNMEASURED:
        return "It may only be replacing memory from before attaching: the size of the process was not measured.";
    default:
        return NULL;
    }
}

static char *name_handler(const struct hs_code *handler)
{
    g_autofree char *name = hs_shorten_name(handler->name);
    return g_strdup_printf(*handler->file ? "%s (%s)" : "%s%s", name, hs_base_name(handler->file));
}

static void describe_handler(GString *text, struct hs_handler handler)
{
    g_autofree char *name = name_handler(handler.code);
    g_string_append_printf(text, " The library code that makes it also calls your %s", name);
    if (handler.rivals)
        g_string_append_printf(text, " and %u more", handler.rivals);
    g_string_append(text, ", which may be keeping what it is given.");
}

char *hs_describe_evidence(const struct hs_suspect *suspect, const struct hs_finding *finding)
{
    const struct hs_timeline *timeline = suspect->timeline;
    GString *text = g_string_new(NULL);
    describe_course(text, suspect);
    if (past_caveat(suspect->past))
        g_string_append_printf(text, " %s", past_caveat(suspect->past));
    if (suspect->site_count > 1)
        g_string_append_printf(text, " It is spread over %u small sites that this function calls.",
                               suspect->site_count);
    if (finding->handler.code)
        describe_handler(text, finding->handler);
    if (timeline->is_torn_down && suspect->kind != HS_FINDING_SPIKE && suspect->kind != HS_FINDING_STEADY)
        g_string_append_printf(text, " This is as of %s, before the process freed its memory on the way out.",
                               TIME(timeline->seconds));
    if (suspect->kind == HS_FINDING_LEAK && timeline->busy < HS_WAY_OUT * timeline->seconds)
        g_string_append(text, " The process has been idle since.");
    if (finding->resident_share < 1)
        g_string_append_printf(text, " These mappings are mostly untouched: at most %s is resident.",
                               BYTES(finding->resident_share * (double)finding->bytes));
    if (suspect->threads && suspect->growth.pattern)
        g_string_append(text, " These threads are stuck, or have ended and were neither joined nor detached.");
    if (suspect->largest && suspect->largest->backs_a_heap && !suspect->threads)
        g_string_append(text,
                        " These mappings hold an allocator's heap, so the caller may only have been next in line.");
    if (suspect->kind == HS_FINDING_LEAK && g_str_has_suffix(finding->file, ".py"))
        g_string_append(text, " In Python, objects in reference cycles look the same until a full collection, which is "
                              "rare in a large heap: see whether gc.collect() frees them.");
    if (g_str_has_prefix(finding->site, "[contents of small"))
        g_string_append(text,
                        " Ruby before 3.3 hides who made them; `run --small-objects --sample-bytes 32K` shows it, "
                        "in the heap `ruby`.");
    return g_string_free(text, false);
}

char *hs_finding_name(const struct hs_finding *finding)
{
    if (!finding->stack)
        return g_strdup(finding->site);
    g_autofree char *name = hs_shorten_name(finding->site), *place = hs_format_place(finding->file, finding->line);
    const struct hs_code *caller = finding->site == finding->stack->site ? hs_named_caller(finding->stack) : NULL;
    g_autofree char *caller_name = caller ? hs_shorten_name(caller->name) : NULL;
    return caller   ? g_strdup_printf("%s (under %s)", name, caller_name)
           : *place ? g_strdup_printf("%s (%s)", name, place)
                    : g_steal_pointer(&name);
}

/* A handler enters the leak's sentence if it is the only one, and the site is no function of the user's. */
static char *describe_way(const struct hs_finding *leak)
{
    if (!leak->handler.code || leak->handler.rivals || (leak->code && leak->code->rank <= HS_RANK_HOSTED))
        return g_strdup("");
    g_autofree char *name = name_handler(leak->handler.code);
    return g_strconcat(", in the calls that lead to ", name, NULL);
}

/* The end of a leak's sentence. */
static char *describe_holding(const struct hs_stored_owner *owner)
{
    if (!owner)
        return g_strdup("");
    g_autofree char *name = hs_describe_owner(owner, false);
    const char *degree = owner->share < HS_MOST_OF ? "partly " : "";
    if (owner->earlier_bytes < 0 || !*owner->path)
        return g_strdup_printf(", %sheld by %s", degree, name);
    return g_strdup_printf(", %sheld by %s, which also holds about %s from before heapsip attached", degree, name,
                           BYTES(owner->earlier_bytes));
}

char *hs_describe_finding(const struct hs_finding *finding, bool is_earlier)
{
    g_autofree char *name = hs_finding_name(finding);
    g_autofree char *who = *finding->who ? g_strconcat(", in ", finding->who, NULL) : g_strdup("");
    g_autofree char *what = finding->threads
                                ? g_strdup_printf(" in the stacks of %u threads", finding->threads)
                                : g_strdup(g_str_equal(finding->heap, "mmap") ? " of direct mappings" : "");
    g_autofree char *resident =
        g_strdup_printf(" (at most %s is resident)", BYTES(finding->resident_share * (double)finding->bytes));
    if (is_earlier)
        return g_strdup_printf("In an earlier run, %s %s %s an hour%s. A later run does not show that.", name,
                               finding->stack ? "leaked" : "grew by", HOURLY(finding->bytes_per_second), who);
    g_autofree char *holding = describe_holding(finding->held_by), *way = describe_way(finding);
    if (finding->stack)
        return g_strdup_printf("%s leaks %s an hour, and %s %s%s%s%s%s%s.", name, HOURLY(finding->bytes_per_second),
                               finding->held_by ? "has reached" : "holds", BYTES(finding->bytes), what,
                               finding->resident_share < 1 ? resident : "", who, way, holding);
    if (finding->kind == HS_FINDING_UNEXPLAINED)
        return g_strdup_printf("Memory grows by %s an hour%s, and no sampled site accounts for it: it lies in %s.",
                               HOURLY(finding->bytes_per_second), who, name);
    g_autofree char *course = finding->bytes_per_second > 0
                                  ? g_strdup_printf("and that grows by %s an hour", HOURLY(finding->bytes_per_second))
                                  : g_strdup("after growth that has levelled off");
    return g_strdup_printf("%s lies in %s%s, %s.%s", BYTES(finding->bytes), name, who, course,
                           finding->kind == HS_FINDING_HARMLESS ? " That is no leak." : "");
}

const struct hs_finding *hs_verdict_not_ruled_out(const struct hs_verdict *verdict)
{
    for (uint32_t i = 0; i < verdict->others.count; i++)
        if (verdict->others.items[i].past == HS_PAST_REPLACED)
            return &verdict->others.items[i];
    return NULL;
}

static char *describe_clean(const struct hs_verdict *verdict)
{
    GString *text = g_string_new(NULL);
    g_string_printf(text, "No leak found in %s of history", TIME(verdict->seconds));
    if (verdict->process_count > 1)
        g_string_append_printf(text, " of %u processes", verdict->process_count);
    if (verdict->is_attached)
        g_string_append(text, " since attaching");
    if (verdict->unseen)
        g_string_append(text, ", in the memory that was sampled");
    const struct hs_finding *open = hs_verdict_not_ruled_out(verdict);
    g_autofree char *name = open ? hs_finding_name(open) : NULL;
    if (open)
        g_string_append_printf(text, ", but one in %s cannot be ruled out", name);
    return g_string_free(g_string_append_c(text, '.'), false);
}

/* The growth that a `too-short` verdict speaks of, or NULL. */
static const struct hs_finding *doubtful_finding(const struct hs_verdict *verdict)
{
    const struct hs_findings lists[] = {verdict->others, verdict->resident};
    const struct hs_finding *found = NULL;
    for (size_t list = 0; list < G_N_ELEMENTS(lists); list++)
        for (uint32_t i = 0; i < lists[list].count && lists[list].items[i].kind == HS_FINDING_TOO_SHORT; i++)
            found = !found || (lists[list].items[i].doubt && !found->doubt) ? &lists[list].items[i] : found;
    return found;
}

char *hs_describe_verdict(const struct hs_verdict *verdict)
{
    if (hs_verdict_is_alarm(verdict))
        return hs_describe_finding((verdict->leaks.count ? verdict->leaks : verdict->unexplained).items, false);
    if (verdict->answer == HS_ANSWER_NO_LEAK)
        return describe_clean(verdict);
    const struct hs_finding *growth = doubtful_finding(verdict);
    g_autofree char *name = growth ? hs_finding_name(growth) : NULL;
    if (growth && growth->doubt && *growth->who)
        return g_strdup_printf("Too short to tell: %s grew like a leak, to %s in %s, but %s.", name,
                               BYTES(growth->bytes), growth->who, doubts[growth->doubt].reason);
    if (growth)
        return g_strdup_printf(
            "Too short to tell: %s grew to %s, but %s of history does not show whether that goes on.", name,
            BYTES(growth->bytes), TIME(verdict->seconds));
    if (verdict->smallest_visible > 0)
        return g_strdup_printf(
            "Too short to tell: no sampled site leaks in %s of history, but there are too few profiles "
            "to judge the rest of RSS.",
            TIME(verdict->seconds));
    return g_strdup_printf("Too short to tell: %s of history cannot show a leak.", TIME(verdict->seconds));
}

static char *describe_limit(const struct hs_verdict *verdict)
{
    if (verdict->seconds_to_limit == 0)
        return g_strdup_printf("The memory limit of %s has been reached.", BYTES(verdict->memory_limit));
    return g_strdup_printf(
        "At this rate the memory limit of %s %s %s after the last profile.", BYTES(verdict->memory_limit),
        verdict->principal->has_ended ? "would have been reached" : "will be reached", TIME(verdict->seconds_to_limit));
}

/* With the advice on each, from `first` on. The headline has told of the one before that. */
static void add_findings(GStrvBuilder *lines, struct hs_findings findings, uint32_t first, bool are_earlier)
{
    for (uint32_t i = 0; i < MIN(findings.count, FINDINGS_TOLD); i++) {
        g_autofree char *sentence = i >= first ? hs_describe_finding(&findings.items[i], are_earlier) : NULL;
        const char *advice = are_earlier ? NULL : findings.items[i].advice;
        g_autofree char *line = sentence && advice ? g_strjoin(" ", sentence, advice, NULL) : NULL;
        if (sentence || advice)
            g_strv_builder_add(lines, line ? line : sentence ? sentence : advice);
    }
}

static void add_line(GStrvBuilder *lines, char *line)
{
    g_strv_builder_add(lines, line);
    g_free(line);
}

/* A leak that fills memory which the allocator had kept free looks just like a cache, until that is used up. */
static void add_past(GStrvBuilder *lines, const struct hs_verdict *verdict)
{
    for (uint32_t i = 0; i < MIN(verdict->leaks.count, FINDINGS_TOLD); i++) {
        const struct hs_finding *leak = &verdict->leaks.items[i];
        g_autofree char *name = hs_finding_name(leak);
        if (past_caveat(leak->past))
            add_line(lines, g_strdup_printf("About %s: %s", name, past_caveat(leak->past)));
    }
    for (uint32_t i = 0, told = 0; i < verdict->others.count && told < FINDINGS_TOLD; i++) {
        const struct hs_finding *other = &verdict->others.items[i];
        if (other->past != HS_PAST_REPLACED)
            continue;
        g_autofree char *name = hs_finding_name(other);
        add_line(lines, g_strdup_printf("%s has gained %s since attaching, but the process did not grow with it. It "
                                        "replaces earlier entries, or fills memory that was free; a longer recording "
                                        "tells which.",
                                        name, BYTES(other->bytes)));
        told++;
    }
}

char **hs_verdict_remarks(const struct hs_verdict *verdict)
{
    g_autoptr(GStrvBuilder) lines = g_strv_builder_new();
    add_findings(lines, verdict->unexplained, verdict->answer == HS_ANSWER_UNEXPLAINED, false);
    add_past(lines, verdict);
    if (verdict->seconds_to_limit >= 0)
        add_line(lines, describe_limit(verdict));
    if (verdict->answer == HS_ANSWER_NO_LEAK && verdict->smallest_visible > 0)
        add_line(lines,
                 g_strdup_printf("It would have shown a leak of %s an hour, or a faster one%s.",
                                 HOURLY(verdict->smallest_visible),
                                 verdict->is_attached ? ", unless that fills memory which was free before" : ""));
    const struct hs_finding *growth = doubtful_finding(verdict);
    if (verdict->answer == HS_ANSWER_TOO_SHORT)
        g_strv_builder_add(lines, doubts[growth ? growth->doubt : HS_DOUBT_NONE].advice);
    add_findings(lines, verdict->earlier, 0, true);
    add_findings(lines, verdict->resident, 0, false);
    bool is_advised =
        verdict->resident.count && g_str_has_suffix(verdict->unseen ?: "", verdict->resident.items->advice);
    if (verdict->unseen && !is_advised)
        g_strv_builder_add(lines, verdict->unseen);
    return g_strv_builder_end(lines);
}

char **hs_verdict_summary(const struct hs_verdict *verdict)
{
    g_autoptr(GStrvBuilder) lines = g_strv_builder_new();
    g_strv_builder_add(lines, verdict->headline);
    add_findings(lines, verdict->leaks, 1, false);
    if (verdict->leaks.count > FINDINGS_TOLD)
        add_line(lines, g_strdup_printf("`heapsip leaks` lists %u more.", verdict->leaks.count - FINDINGS_TOLD));
    g_auto(GStrv) remarks = hs_verdict_remarks(verdict);
    g_strv_builder_addv(lines, (const char **)remarks);
    return g_strv_builder_end(lines);
}
