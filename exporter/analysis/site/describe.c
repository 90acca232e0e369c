#include "exporter/analysis/site/describe.h"

#include <inttypes.h>
#include <string.h>

#include "exporter/symbols/demangle.h"

static char *with_line(const char *place, int64_t line)
{
    return *place && line > 0 ? g_strdup_printf("%s:%" PRId64, place, line) : g_strdup(place);
}

char *hs_format_place(const char *file, int64_t line)
{
    return with_line(hs_base_name(file), line);
}

/* NULL unless the code has overloads, and its symbol tells its parameters. */
static char *overload_signature(const struct hs_code *code)
{
    return code->is_overloaded ? hs_demangle_signature(code->symbol) : NULL;
}

/* `place` may be NULL. */
static char *format_label(const struct hs_code *code, const char *place)
{
    g_autofree char *signature = overload_signature(code);
    g_autofree char *detail = code->is_overloaded && !signature
                                  ? with_line(place ?: hs_base_name(code->file), code->start_line)
                                  : g_strdup(place ?: "");
    return g_strdup_printf(*detail ? "%s (%s)" : "%s%s", signature ?: code->name, detail);
}

char *hs_code_title(const struct hs_code *code)
{
    return format_label(code, NULL);
}

char *hs_codes_label(const struct hs_codes *codes, const struct hs_code *code)
{
    return format_label(code, hs_codes_distinct_place(codes, code));
}

char *hs_describe_code(const struct hs_codes *codes, const struct hs_code *code, int64_t line,
                       const struct hs_code *named_caller)
{
    g_autofree char *signature = overload_signature(code), *name = hs_shorten_name(code->name);
    bool has_parameters = signature && g_str_has_prefix(signature, code->name);
    g_autofree char *place = with_line(hs_codes_distinct_place(codes, code) ?: hs_base_name(code->file), line);
    g_autofree char *caller = named_caller ? hs_shorten_name(named_caller->name) : NULL;
    return g_strconcat(name, has_parameters ? signature + strlen(code->name) : "", *place ? "  " : "", place,
                       caller ? "  under " : "", caller, NULL);
}
