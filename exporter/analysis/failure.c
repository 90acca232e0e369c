#include "exporter/analysis/failure.h"

#include <string.h>

#include "exporter/analysis/site/frames.h"
#include "exporter/base/text.h"

static void name_site(struct hs_failure *failure, const struct hs_profile *profile)
{
    g_autoptr(hs_frames) frames = hs_frames_new(profile);
    struct hs_site site = {0};
    for (const struct hs_sample *row = profile->samples; row < profile->samples + profile->sample_count; row++)
        for (uint32_t i = 0; i < row->label_count; i++)
            if (strcmp(row->labels[i].key, "heapsip.failed") == 0)
                site = hs_frames_site(frames, row->stack, row->depth);
    failure->site = g_strdup(site.code ? site.code->name : "");
    failure->file = g_strdup(site.code ? site.code->file : "");
    failure->line = site.line;
}

struct hs_failure *hs_failure_of_profile(const struct hs_profile *profile)
{
    const char *size = hs_profile_fact(profile, "failed_size"); /* may be past INT64_MAX */
    if (!size)
        return NULL;
    struct hs_failure *failure = g_new0(struct hs_failure, 1);
    failure->bytes = (double)g_ascii_strtoull(size, NULL, 10);
    failure->seconds = (double)hs_profile_fact_number(profile, "elapsed", 0) / 1e9;
    name_site(failure, profile);
    return failure;
}

struct hs_failure *hs_failure_of_process(const struct hs_stored_process *process)
{
    const GArray *files = process->files[HS_VIEW_HEAPS];
    for (guint i = files->len; i-- > 0;) {
        const struct hs_history_file *file = &g_array_index(files, struct hs_history_file, i);
        g_autoptr(hs_profile) profile = file->reason == HS_REASON_FAILURE ? hs_history_load(file, NULL) : NULL;
        if (profile)
            return hs_failure_of_profile(profile);
    }
    return NULL;
}

void hs_failure_free(struct hs_failure *failure)
{
    if (!failure)
        return;
    g_free(failure->site);
    g_free(failure->file);
    g_free(failure);
}

char *hs_describe_failure(const struct hs_failure *failure)
{
    g_autofree char *name = hs_shorten_name(failure->site), *place = hs_format_place(failure->file, failure->line);
    return g_strdup_printf(*place ? "%s refused to %s (%s)" : "%s refused to %s%s",
                           hs_format_bytes(failure->bytes).text, *name ? name : "an unknown caller", place);
}

char *hs_describe_fate(const struct hs_stored_process *process, const struct hs_failure *failure)
{
    struct hs_short_text life = hs_format_seconds(hs_process_life(process));
    g_autofree char *end = hs_describe_end(&process->end);
    GString *text = g_string_new(NULL);
    if (process->has_ended)
        g_string_printf(text, "After %s, it %s.", life.text, end);
    else
        g_string_printf(text,
                        process->is_running ? "It has been running for %s." : "It was last seen running after %s.",
                        life.text);
    if (failure) {
        g_autofree char *refusal = hs_describe_failure(failure);
        g_string_append_printf(text, " An allocation failed at %s: %s.", hs_format_seconds(failure->seconds).text,
                               refusal);
    }
    return g_string_free(text, false);
}
