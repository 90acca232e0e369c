#include "tools/scope.h"

#include <string.h>

#include "profiler/ledger/settings.h"

/* A bare number from here on is a date in Unix time, since no history lasts 31 years. */
#define EARLIEST_DATE 1e9

struct hs_scope hs_scope;

static gboolean read_pid(const char *option, const char *value, gpointer unused G_GNUC_UNUSED, GError **error)
{
    guint64 pid;
    if (!g_ascii_string_to_unsigned(value, 10, 1, G_MAXINT, &pid, NULL))
        return hs_fail_usage(error, "%s %s: expected a process id", option, value);
    hs_scope.pid = (int)pid;
    return true;
}

/* ISO 8601, of which the time of day or its seconds may be left out. It is local time unless it names a zone,
 * or ends in " UTC" as the dates on our pages do. */
static GDateTime *parse_date(const char *text)
{
    static const char *const endings[] = {"", ":00", "T00:00:00"};
    bool is_utc = g_str_has_suffix(text, " UTC");
    g_autofree char *start = g_strndup(text, strlen(text) - (is_utc ? strlen(" UTC") : 0));
    g_autoptr(GTimeZone) zone = is_utc ? g_time_zone_new_utc() : g_time_zone_new_local();
    GDateTime *date = NULL;
    for (size_t i = 0; !date && i < G_N_ELEMENTS(endings); i++) {
        g_autofree char *whole = g_strconcat(start, endings[i], NULL);
        date = g_date_time_new_from_iso8601(whole, zone);
    }
    return date;
}

static gboolean read_since(const char *option, const char *value, gpointer unused G_GNUC_UNUSED, GError **error)
{
    uint64_t nanoseconds;
    g_autoptr(GDateTime) date = strpbrk(value, "-T") ? parse_date(value) : NULL;
    if (date)
        hs_scope.since = (double)g_date_time_to_unix(date) + g_date_time_get_microsecond(date) / 1e6;
    else if (hs_parse_time(value + (*value == '@'), &nanoseconds))
        hs_scope.since = (double)nanoseconds / 1e9;
    else
        return hs_fail_usage(error, "%s %s: expected a time ago, such as 2h, or a date, such as 2026-03-01T14:30",
                             option, value);
    if (!date && hs_scope.since < EARLIEST_DATE)
        hs_scope.since = (double)g_get_real_time() / 1e6 - hs_scope.since;
    return true;
}

const GOptionEntry hs_scope_options[] = {
    {"pid", 0, 0, G_OPTION_ARG_CALLBACK, read_pid, "Judge only the process with this id", "N"},
    {"since", 0, 0, G_OPTION_ARG_CALLBACK, read_since, "Judge only what came after a date, or a time ago such as 2h",
     "TIME"},
    {0},
};
