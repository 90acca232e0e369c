/* Picks the subcommand, reads its options and reports its error. The manual page and the shell completions are derived
 * from the help that this prints. */
#include <errno.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "exporter/base/exhaustion.h"
#include "exporter/base/text.h"
#include "exporter/http/url.h"
#include "tools/reading.h"
#include "tools/suggest.h"

/* The linker defines these around the section that HS_REGISTER_COMMAND fills. */
extern const struct hs_command *const __start_hs_commands[] __attribute__((weak));
extern const struct hs_command *const __stop_hs_commands[] __attribute__((weak));

/* The order in which people come to need them. Any other command follows. */
static const char *const help_order[] = {"run",    "top",     "leaks", "attach", "detach",  "flamegraph", "diff",
                                         "report", "holders", "ps",    "dump",   "convert", "collect",    "push"};

static const struct hs_command *find_command(const char *name)
{
    for (const struct hs_command *const *command = __start_hs_commands; command < __stop_hs_commands; command++)
        if (strcmp((*command)->name, name) == 0)
            return *command;
    return NULL;
}

static GPtrArray *command_names(void)
{
    GPtrArray *names = g_ptr_array_new();
    for (size_t i = 0; i < G_N_ELEMENTS(help_order); i++)
        if (find_command(help_order[i]))
            g_ptr_array_add(names, (gpointer)help_order[i]);
    for (const struct hs_command *const *command = __start_hs_commands; command < __stop_hs_commands; command++)
        if (!g_ptr_array_find_with_equal_func(names, (*command)->name, g_str_equal, NULL))
            g_ptr_array_add(names, (gpointer)(*command)->name);
    return names;
}

static bool wants_style(FILE *stream)
{
    const char *no_color = getenv("NO_COLOR");
    return isatty(fileno(stream)) && !(no_color && *no_color) && g_strcmp0(getenv("TERM"), "dumb") != 0;
}

static void print_usage(FILE *stream)
{
    bool styled = wants_style(stream);
    g_autoptr(GPtrArray) names = command_names();
    fputs("heapsip: a sampling heap profiler\n\nUsage: heapsip COMMAND [OPTIONS]\n\nCommands:\n", stream);
    for (guint i = 0; i < names->len; i++) {
        const struct hs_command *command = find_command(names->pdata[i]);
        fprintf(stream, styled ? "  \033[1m%-11s\033[0m %s\n" : "  %-11s %s\n", command->name, command->summary);
    }
    fputs("\nExample:\n  heapsip run -- ./server\n  heapsip leaks heapsip-out\n\n"
          "`heapsip COMMAND --help` tells more, and `heapsip --version` which release this is.\n",
          stream);
}

static bool refuse_command(const char *word, GError **error)
{
    g_autoptr(GPtrArray) names = command_names();
    if (*word == '-') {
        g_ptr_array_add(names, "--help");
        g_ptr_array_add(names, "--version");
    }
    const char *meant = hs_suggest(word, names);
    if (meant)
        return hs_fail_usage(error, "there is no command `%s`; did you mean `%s`?", word, meant);
    if (*word == '-')
        return hs_fail_usage(error, "`%s` needs a command before it; see `heapsip --help`", word);
    if (strchr(word, '/') && g_file_test(word, G_FILE_TEST_IS_EXECUTABLE) && !g_file_test(word, G_FILE_TEST_IS_DIR))
        return hs_fail_usage(error, "there is no command `%s`; did you mean `heapsip run -- %s`?", word, word);
    return hs_fail_usage(error, "there is no command `%s`; see `heapsip --help`", word);
}

/* GLib names the unknown option only in its message. */
static const char *option_meant(const struct hs_command *command, const GError *cause)
{
    const char *dash = strchr(cause->message, '-');
    if (!g_error_matches(cause, G_OPTION_ERROR, G_OPTION_ERROR_UNKNOWN_OPTION) || !dash)
        return NULL;
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (size_t i = 0; i < G_N_ELEMENTS(command->options) && command->options[i]; i++)
        for (const GOptionEntry *option = command->options[i]; option->long_name; option++)
            if (!(option->flags & G_OPTION_FLAG_HIDDEN))
                g_ptr_array_add(names, (gpointer)option->long_name);
    g_ptr_array_add(names, "help");
    dash += strspn(dash, "-");
    g_autofree char *typed = g_strndup(dash, strcspn(dash, "="));
    return strlen(typed) > 1 ? hs_suggest(typed, names) : NULL;
}

/* GLib takes `--switch=off` for `--switch`. The options are the `given` words that are not `left`. */
static bool check_switches(const struct hs_command *command, char **given, char **left, int left_count, GError **error)
{
    for (int kept = 0; *given; given++) {
        if (kept < left_count && *given == left[kept]) {
            kept++;
            continue;
        }
        for (size_t i = 0; i < G_N_ELEMENTS(command->options) && command->options[i]; i++) {
            for (const GOptionEntry *option = command->options[i]; option->long_name; option++) {
                g_autofree char *with_value = g_strconcat("--", option->long_name, "=", NULL);
                if (option->arg == G_OPTION_ARG_NONE && g_str_has_prefix(*given, with_value))
                    return hs_fail_usage(error, "--%s takes no value", option->long_name);
            }
        }
    }
    return true;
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

    g_autofree char **given = g_memdup2(*words, (size_t)(*count + 1) * sizeof **words);
    g_autoptr(GError) cause = NULL;
    if (!g_option_context_parse(context, count, words, &cause)) {
        const char *meant = option_meant(command, cause);
        return meant ? hs_fail_usage(error, "%s; did you mean --%s?", cause->message, meant)
                     : hs_fail_usage(error, "%s; see `%s --help`", cause->message, name);
    }
    if (!check_switches(command, given, *words, *count, error))
        return false;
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

/* `ps` shows the original words, so a URL with credentials moves to a copy that lasts as long as the process. */
static void hide_credentials_from_ps(char **words)
{
    static GSList *copies;
    for (; *words; words++) {
        if (!strchr(*words, '@') || !strstr(*words, "://"))
            continue;
        char *shown = *words;
        g_autofree char *hidden = hs_hide_credentials(shown);
        *words = g_strdup(shown);
        copies = g_slist_prepend(copies, *words);
        strncpy(shown, hidden, strlen(*words));
    }
}

static bool is_one_of(const char *word, const char *const *spellings)
{
    return g_strv_contains(spellings, word);
}

/* `words` begins with the command's name. */
static int dispatch(int count, char **words, GError **error)
{
    if (is_one_of(words[0], (const char *[]){"--version", "-V", "version", NULL})) {
        puts("heapsip " HS_VERSION);
        return 0;
    }
    if (is_one_of(words[0], (const char *[]){"--help", "-h", "help", NULL})) {
        if (count == 1 || *words[1] == '-') {
            print_usage(stdout);
            return 0;
        }
        words[0] = words[1];
        words[1] = "--help";
    }
    const struct hs_command *command = find_command(words[0]);
    g_auto(GStrv) given = g_strdupv(words);
    bool ready = command ? read_options(command, &count, &words, error) && hs_reading_start(command, given, error)
                         : refuse_command(words[0], error);
    return ready && command ? command->run(count - 1, words + 1, error) : HS_ERROR_USAGE;
}

int main(int count, char **words)
{
    hs_exit_on_exhaustion("heapsip: out of memory: the input needs more than this process may take (see ulimit -v)\n");
    hide_credentials_from_ps(words);
    setlocale(LC_CTYPE, "C.UTF-8"); /* all our text is UTF-8, whatever the user's locale */
    if (count < 2) {
        print_usage(stderr);
        return HS_ERROR_USAGE;
    }
    g_autoptr(GError) error = NULL;
    int status = dispatch(count - 1, words + 1, &error);
    if (!error && (fflush(stdout) != 0 || ferror(stdout)))
        g_set_error(&error, HS_ERROR, HS_ERROR_FAILED, "standard output: %s", g_strerror(errno));
    if (!error)
        return status;
    g_autofree char *message = hs_hide_credentials(error->message);
    hs_say("%s", message);
    return g_error_matches(error, HS_ERROR, HS_ERROR_USAGE) ? HS_ERROR_USAGE : HS_ERROR_FAILED;
}
