#include "exporter/render/caption.h"

#include "exporter/base/text.h"

char *hs_caption_time(int64_t time)
{
    g_autoptr(GDateTime) date = time > 0 ? g_date_time_new_from_unix_utc(time / 1000000000) : NULL;
    return date ? g_date_time_format(date, "%Y-%m-%d %H:%M:%S UTC") : g_strdup("");
}

char *hs_caption_profile(const struct hs_profile *profile)
{
    GString *caption = g_string_new(NULL);
    const char *process = hs_profile_fact(profile, "pid"), *reason = hs_profile_fact(profile, "reason");
    int64_t elapsed = hs_profile_fact_number(profile, "elapsed", -1);
    g_autofree char *time = hs_caption_time(profile->time);
    if (process)
        g_string_append_printf(caption, ", process %s", process);
    if (reason && elapsed >= 0)
        g_string_append_printf(caption, ", %s profile after %s", reason, hs_format_seconds((double)elapsed / 1e9).text);
    if (*time)
        g_string_append_printf(caption, ", %s", time);
    return g_string_free(g_string_erase(caption, 0, MIN(caption->len, 2)), false);
}
