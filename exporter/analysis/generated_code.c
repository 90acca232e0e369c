#include "exporter/analysis/generated_code.h"

#include "exporter/ledger/managers.h"
#include "exporter/profile/unnamed.h"

/* Below this share of the bytes in use, names would not change the answer. */
#define NOTABLE_SHARE 0.1

/* `run` adds none of these: V8's leave a log in the working folder and a file that grows for ever, and the JVM's can be
 * passed only by a variable that it announces on stderr. */
static const struct advice {
    const char *runtime;     /* as in managers.c */
    const char *interpreter; /* a frame that stands for any function that is not yet compiled, or NULL */
    const char *text;
} table[] = {
    {"v8", "Builtins_InterpreterEntryTrampoline",
     "JavaScript functions have no names here. Start Node with `--perf-basic-prof --interpreted-frames-native-stack`, "
     "on its command line or in NODE_OPTIONS."},
    {"jvm", NULL,
     "Java methods have no names here. Start Java with `-XX:+PreserveFramePointer -XX:+UnlockDiagnosticVMOptions "
     "-XX:+DumpPerfMapAtExit`. Names then come when it exits, or at once with `jcmd PID Compiler.perfmap`."},
};

/* An address without a name, or generated code that ends the stack because it kept no frame pointer. */
static bool hides_a_caller(const struct hs_profile *profile, const struct hs_sample *row, const struct advice *advice)
{
    bool in_generated_code = false;
    for (uint32_t i = 0; i < row->depth; i++) {
        const struct hs_location *location = &profile->locations[row->stack[i]];
        const char *name = profile->functions[location->lines->function].name;
        if (g_strcmp0(name, advice->interpreter) == 0 ||
            (in_generated_code && i + 1 == row->depth && !location->address))
            return true;
        in_generated_code = location->mapping == HS_NONE && location->address;
        if (in_generated_code && hs_is_unnamed(name))
            return true;
    }
    return false;
}

const char *hs_generated_code_advice(const struct hs_profile *profile)
{
    const struct hs_manager *runtime = hs_managers_of(profile).runtime;
    const struct advice *advice = table;
    while (advice < table + G_N_ELEMENTS(table) && !(runtime && g_str_equal(runtime->name, advice->runtime)))
        advice++;
    if (advice == table + G_N_ELEMENTS(table))
        return NULL;
    double hidden = 0, total = 0;
    for (const struct hs_sample *row = profile->samples; row < profile->samples + profile->sample_count; row++) {
        double value = (double)row->values[profile->default_type];
        total += value;
        hidden += value > 0 && hides_a_caller(profile, row, advice) ? value : 0;
    }
    return hidden > total * NOTABLE_SHARE ? advice->text : NULL;
}
