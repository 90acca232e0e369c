/* Erlang's JIT keeps frame pointers, and so gives callers, only while it writes a perf map. */
#include <glib.h>
#include <stdlib.h>
#include <string.h>

#include "exporter/launch/runtime_flags/command.h"
#include "exporter/proc/sandbox.h"

#define ERLANG_PROGRAMS "\\b(erl|escript|elixir|iex|mix|rebar3)\\b"
/* With these the user has already decided about perf maps, or about the JIT. */
#define ERLANG_DECISIONS "\\+JPperf\\b|-emu_flavor|-emu_type"

enum answer { UNKNOWN, NO, YES };

/* The map's name is "/tmp/perf-%i.map" up to OTP 27, and "%s/perf-%i.map" from 28. */
static enum answer emulator_has_jit(const char *path)
{
    static const char map_name[] = "/perf-%";
    g_autoptr(GMappedFile) file = g_mapped_file_new(path, false, NULL);
    size_t size = file ? g_mapped_file_get_length(file) : 0;
    return size > 0 && memmem(g_mapped_file_get_contents(file), size, map_name, strlen(map_name)) ? YES : NO;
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
        return emulator_has_jit(beside);
    enum answer answer = UNKNOWN;
    g_autoptr(GDir) entries = g_dir_open(root, 0, NULL);
    for (const char *name; entries && answer != NO && (name = g_dir_read_name(entries));) {
        g_autofree char *emulator = g_build_filename(root, name, "bin", "beam.smp", NULL);
        if (g_str_has_prefix(name, "erts-"))
            answer = emulator_has_jit(emulator);
    }
    return answer;
}

/* An emulator without the JIT refuses to start with +JPperf, so the flag is added only where the emulator is known.
 * With the flag, the JIT needs memory that is both writable and executable, and aborts if it gets none. The library
 * leaves a note wherever the flag is missing.
 * ERL_AFLAGS goes before all other flags, so those in a file of arguments still win. */
void hs_set_erlang_flags(const struct hs_command *command)
{
    static const char *const variables[] = {"ERL_AFLAGS", "ERL_FLAGS", "ERL_ZFLAGS", "ELIXIR_ERL_OPTIONS", NULL};
    enum answer has_jit = installation_has_jit(command->path);
    if (has_jit == UNKNOWN && hs_command_mentions(command, ERLANG_PROGRAMS, NULL)) {
        g_autofree char *usual = g_find_program_in_path("erl");
        has_jit = installation_has_jit(usual);
    }
    if (has_jit == YES && !hs_command_mentions(command, ERLANG_DECISIONS, variables) &&
        !hs_sandbox_forbids_writable_code())
        hs_prepend_flags("ERL_AFLAGS", "+JPperf map");
}
