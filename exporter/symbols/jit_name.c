#include "exporter/symbols/jit_name.h"

enum { SCRIPT, METHOD, STUB, FORMS };

static const char *const patterns[FORMS] = {
    /* V8: "JS:*handle /app/a.js:2:20", with a mark for the tier. The name may be empty, or start with "get ". */
    [SCRIPT] = ("^(?:JS|LazyCompile|Function|InterpretedFunction|Script|Eval):[~^+*']*((?:[gs]et |async |bound )*\\S*) "
                "(?:file://)?(.*?)(?::(\\d{1,9}):\\d+)?$"),
    /* The JVM: "void com.example.Shop.add(int, boolean)". */
    [METHOD] = "^[^ (]+ ([^ (]+\\.[^ (.]+)\\([^()]*\\)$",
    /* The JVM's own code that calls or is called by methods. */
    [STUB] = "^(?:Interpreter|StubRoutines.*|.* Runtime1 stub|.* adapters|\\w+Blob|_\\w+_Java|[CO]\\w+ Runtime .*)$",
};

static gpointer compile(G_GNUC_UNUSED gpointer context)
{
    static GRegex *forms[FORMS];
    for (size_t form = 0; form < FORMS; form++)
        forms[form] = g_regex_new(patterns[form], G_REGEX_RAW, 0, NULL);
    return forms;
}

static struct hs_line line_of(struct hs_profile *profile, struct hs_function function)
{
    return (struct hs_line){hs_profile_add_function(profile, function), function.start_line};
}

struct hs_line hs_jit_line(struct hs_profile *profile, const char *text)
{
    static GOnce once = G_ONCE_INIT;
    GRegex **forms = g_once(&once, compile, NULL);
    g_autoptr(GMatchInfo) script = NULL;
    if (g_regex_match(forms[SCRIPT], text, 0, &script)) {
        g_auto(GStrv) parts = g_match_info_fetch_all(script);
        return line_of(profile, (struct hs_function){.name = *parts[1] ? parts[1] : "(anonymous)",
                                                     .file = parts[2],
                                                     .start_line = parts[3] ? g_ascii_strtoll(parts[3], NULL, 10) : 0});
    }
    g_autoptr(GMatchInfo) method = NULL;
    if (g_regex_match(forms[METHOD], text, 0, &method)) {
        g_autofree char *name = g_match_info_fetch(method, 1);
        return line_of(profile, (struct hs_function){.name = name, .system_name = text});
    }
    g_autofree char *mark = g_regex_match(forms[STUB], text, 0, NULL) ? g_strdup_printf("[%s]", text) : NULL;
    return line_of(profile, (struct hs_function){.name = mark ? mark : text});
}
