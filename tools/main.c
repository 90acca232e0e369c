/* Picks the subcommand, reads its options and reports its error. */
#include <errno.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "exporter/base/text.h"
#include "tools/command.h"

/* The linker defines these around the section that HS_REGISTER_COMMAND fills. */
extern const struct hs_command *const __start_hs_commands[] __attribute__((weak));
extern const struct hs_command *const __stop_hs_commands[] __attribute__((weak));

static void print_usage(FILE *stream)
{
    fputs("heapsip: a sampling heap profiler\n\nUsage: heapsip COMMAND [OPTIONS]\n\n", stream);
    for (const struct hs_command *const *command = __start_hs_commands; command < __stop_hs_commands; command++)
        fprintf(stream, "  %-11s %s\n", (*command)->name, (*command)->summary);
    fputs("\nExample:\n  heapsip run -- ./server\n  heapsip leaks heapsip-out\n\n"
          "`heapsip COMMAND --help` tells more.\n",
          stream);
}

static const struct hs_command *find_command(const char *name)
{
    for (const struct hs_command *const *command = __start_hs_commands; command < __stop_hs_commands; command++)
        if (strcmp((*command)->name, name) == 0)
            return *command;
    return NULL;
}

/* Leaves the command's name and its arguments in `words`. */
static bool read_options(const struct hs_command *command, int *count, char ***words, GError **error)
{
    g_autofree char *name = g_strconcat("heapsip ", command->name, NULL);
    g_set_prgname(name);
    g_autoptr(GOptionContext) context = g_option_context_new(command->arguments);
    g_option_context_set_summary(context, command->summary);
    g_option_context_set_description(context, command->details);
    g_option_context_set_strict_posix(context, command->options_end_at_first_argument);
    for (size_t i = 0; i < G_N_ELEMENTS(command->options) && command->options[i]; i++)
        g_option_context_add_main_entries(context, command->options[i], NULL);

    g_autoptr(GError) cause = NULL;
    if (!g_option_context_parse(context, count, words, &cause))
        return hs_fail_usage(error, "%s; see `%s --help`", cause->message, name);
    /* GLib keeps a "--" that has a word with a dash somewhere after it. */
    for (int i = 1; i < *count && (i == 1 || !command->options_end_at_first_argument); i++) {
        if (strcmp((*words)[i], "--") == 0) {
            memmove(*words + i, *words + i + 1, (size_t)(--*count - i) * sizeof **words);
            break;
        }
    }
    (*words)[*count] = NULL;
    if (*count - 1 < command->least_arguments || *count - 1 > command->most_arguments)
        return hs_fail_usage(error, "usage: %s [OPTIONS] %s; see `%s --help`", name, command->arguments, name);
    return true;
}

int main(int count, char **words)
{
    setlocale(LC_CTYPE, "C.UTF-8"); /* all our text is UTF-8, whatever the user's locale */
    if (count < 2) {
        print_usage(stderr);
        return HS_ERROR_USAGE;
    }
    if (strcmp(words[1], "--help") == 0 || strcmp(words[1], "-h") == 0 || strcmp(words[1], "help") == 0) {
        print_usage(stdout);
        return 0;
    }
    const struct hs_command *command = find_command(words[1]);
    if (!command) {
        hs_say("there is no command `%s`; see `heapsip --help`", words[1]);
        return HS_ERROR_USAGE;
    }

    g_autoptr(GError) error = NULL;
    count--;
    words++;
    int status = read_options(command, &count, &words, &error) ? command->run(count - 1, words + 1, &error) : 0;
    if (!error && (fflush(stdout) != 0 || ferror(stdout)))
        g_set_error(&error, HS_ERROR, HS_ERROR_FAILED, "standard output: %s", g_strerror(errno));
    if (!error)
        return status;
    hs_say("%s", error->message);
    return g_error_matches(error, HS_ERROR, HS_ERROR_USAGE) ? HS_ERROR_USAGE : HS_ERROR_FAILED;
}
