#include "exporter/profile/end.h"

#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "exporter/base/text.h"

const char *hs_end_kind_name(enum hs_end_kind kind)
{
    static const char *const names[] = {"unknown", "exit", "signal", "oom", "exec", "detach"};
    return names[kind];
}

struct hs_end hs_end_of_status(int status)
{
    if (WIFSIGNALED(status))
        return (struct hs_end){.kind = HS_END_SIGNAL, .signal = WTERMSIG(status)};
    return (struct hs_end){.kind = HS_END_EXIT, .status = WEXITSTATUS(status)};
}

void hs_end_add_facts(struct hs_profile *profile, const struct hs_end *end)
{
    hs_profile_add_fact(profile, "end", "%s", hs_end_kind_name(end->kind));
    if (end->kind == HS_END_EXIT)
        hs_profile_add_fact(profile, "exit_status", "%d", end->status);
    if (end->signal)
        hs_profile_add_fact(profile, "signal", "%d", end->signal);
    if (*end->program)
        hs_profile_add_fact(profile, "executed", "%s", end->program);
}

static int small_fact(const struct hs_profile *profile, const char *key)
{
    return (int)CLAMP(hs_profile_fact_number(profile, key, 0), 0, UINT8_MAX);
}

struct hs_end hs_end_of_profile(const struct hs_profile *final)
{
    const char *name = hs_profile_fact(final, "end");
    struct hs_end end = {.status = small_fact(final, "exit_status"), .signal = small_fact(final, "signal")};
    g_strlcpy(end.program, hs_profile_fact(final, "executed") ?: "", sizeof end.program);
    for (enum hs_end_kind kind = 0; kind < HS_END_KIND_COUNT; kind++)
        if (g_strcmp0(name, hs_end_kind_name(kind)) == 0)
            end.kind = kind;
    /* Profiles of the first release have only the count. */
    if (!name && hs_profile_fact_number(final, "oom_kills", 0) > 0)
        end.kind = HS_END_OOM;
    if (end.kind == HS_END_OOM)
        end.memory_limit = MAX(0, hs_profile_fact_number(final, "memory_limit", 0));
    return end;
}

static char *describe_oom_kill(const struct hs_end *end)
{
    const char *limit = end->memory_limit ? ", at the limit of " : "";
    struct hs_short_text bytes = hs_format_bytes((double)end->memory_limit);
    return g_strdup_printf("was %skilled by the out-of-memory (OOM) killer%s%s", end->signal ? "" : "probably ", limit,
                           *limit ? bytes.text : "");
}

char *hs_describe_end(const struct hs_end *end)
{
    switch (end->kind) {
    case HS_END_EXIT:
        return g_strdup_printf("exited with status %d", end->status);
    case HS_END_SIGNAL:
        return sigabbrev_np(end->signal)
                   ? g_strdup_printf("was killed by SIG%s (signal %d)", sigabbrev_np(end->signal), end->signal)
                   : g_strdup_printf("was killed by signal %d", end->signal);
    case HS_END_OOM:
        return describe_oom_kill(end);
    case HS_END_EXEC:
        return g_strdup_printf("replaced itself with %s (exec)", *end->program ? end->program : "another program");
    case HS_END_DETACH:
        return g_strdup("was still running when its recording ended");
    default:
        return g_strdup("ended in a way that heapsip did not see");
    }
}

char *hs_end_label(const struct hs_end *end)
{
    switch (end->kind) {
    case HS_END_EXIT:
        return g_strdup_printf("exit %d", end->status);
    case HS_END_SIGNAL:
        return sigabbrev_np(end->signal) ? g_strconcat("SIG", sigabbrev_np(end->signal), NULL)
                                         : g_strdup_printf("signal %d", end->signal);
    case HS_END_OOM:
        return g_strdup(end->signal ? "out of memory" : "probably out of memory");
    case HS_END_EXEC:
        return g_strdup("exec");
    case HS_END_DETACH:
        return g_strdup("recording ended");
    default:
        return g_strdup("process ended");
    }
}
