#include "exporter/launch/runtime_flags.h"

#include <glib.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define ERLANG_PROGRAMS "\\b(erl|escript|elixir|iex|mix|rebar3)\\b"
/* With these the user has already decided about perf maps, or about the JIT. */
#define ERLANG_DECISIONS "\\+JPperf|-emu_flavor|-emu_type"

enum { MAX_SCRIPT_BYTES = 64 * 1024 };

enum answer { UNKNOWN, NO, YES };

static bool matches(const char *pattern, const char *text)
{
    return g_regex_match_simple(pattern, text, G_REGEX_RAW, 0);
}

static bool contains(const char *path, const char *text)
{
    g_autoptr(GMappedFile) file = g_mapped_file_new(path, false, NULL);
    return file && g_mapped_file_get_length(file) > 0 &&
           memmem(g_mapped_file_get_contents(file), g_mapped_file_get_length(file), text, strlen(text));
}

/* For a program in ROOT/bin of an installation or a release, or in ROOT/erts-VERSION/bin: whether all emulators there
 * can write perf maps. */
static enum answer installation_has_jit(const char *program)
{
    g_autofree char *real = program ? realpath(program, NULL) : NULL;
    if (!real)
        return UNKNOWN;
    g_autofree char *bin = g_path_get_dirname(real), *root = g_path_get_dirname(bin);
    g_autofree char *beside = g_build_filename(bin, "beam.smp", NULL);
    if (g_file_test(beside, G_FILE_TEST_EXISTS))
        return contains(beside, "/tmp/perf-") ? YES : NO;
    enum answer answer = UNKNOWN;
    g_autoptr(GDir) entries = g_dir_open(root, 0, NULL);
    for (const char *name; entries && answer != NO && (name = g_dir_read_name(entries));) {
        g_autofree char *emulator = g_build_filename(root, name, "bin", "beam.smp", NULL);
        if (g_str_has_prefix(name, "erts-"))
            answer = contains(emulator, "/tmp/perf-") ? YES : NO;
    }
    return answer;
}

/* The command line and, if COMMAND is a script, its start. */
static char *describe_command(const char *path, char **command)
{
    g_autofree char *words = g_strjoinv(" ", command);
    g_autoptr(GMappedFile) file = g_mapped_file_new(path, false, NULL);
    size_t size = file ? MIN(g_mapped_file_get_length(file), MAX_SCRIPT_BYTES) : 0;
    bool is_script = size > 2 && memcmp(g_mapped_file_get_contents(file), "#!", 2) == 0;
    return g_strdup_printf("%s\n%.*s", words, is_script ? (int)size : 0,
                           is_script ? g_mapped_file_get_contents(file) : "");
}

/* An emulator without the JIT refuses to start with +JPperf, so the flag is added only where the emulator is known.
 * ERL_AFLAGS goes before all other flags, so those in a file of arguments still win. */
static void set_erlang_flags(const char *path, char **command)
{
    g_autofree char *description = describe_command(path, command);
    enum answer has_jit = installation_has_jit(path);
    if (has_jit == UNKNOWN && matches(ERLANG_PROGRAMS, description)) {
        g_autofree char *usual = g_find_program_in_path("erl");
        has_jit = installation_has_jit(usual);
    }
    if (has_jit != YES || matches(ERLANG_DECISIONS, description))
        return;
    static const char *const variables[] = {"ERL_AFLAGS", "ERL_FLAGS", "ERL_ZFLAGS", "ELIXIR_ERL_OPTIONS"};
    for (size_t i = 0; i < G_N_ELEMENTS(variables); i++)
        if (g_getenv(variables[i]) && matches(ERLANG_DECISIONS, g_getenv(variables[i])))
            return;
    g_autofree char *flags = g_strjoin(" ", "+JPperf map", g_getenv("ERL_AFLAGS"), NULL);
    g_setenv("ERL_AFLAGS", flags, true);
}

void hs_set_runtime_flags(const char *path, char **command)
{
    set_erlang_flags(path, command);
}
