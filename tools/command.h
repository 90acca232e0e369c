/* What every subcommand shares. A subcommand is one file that reads its arguments, calls the exporter and prints. */
#ifndef HS_TOOLS_COMMAND_H
#define HS_TOOLS_COMMAND_H

#include "exporter/base/error.h"

struct hs_command {
    const char *name;
    const char *arguments; /* "OLD NEW" */
    const char *summary;   /* one line */
    const char *details;   /* the end of --help, with an example */
    /* Up to four NULL-terminated tables. Use G_OPTION_ARG_FILENAME for text, which leaves its bytes alone. */
    const GOptionEntry *options[5];
    int least_arguments, most_arguments;
    bool options_end_at_first_argument; /* for `run`, whose arguments are another command */
    /* Gets the arguments that are not options. Returns the exit status; with `error` set, that is printed and decides.
     */
    int (*run)(int count, char **arguments, GError **error);
};

/* Makes a `static const struct hs_command` known to main. */
#define HS_REGISTER_COMMAND(command) \
    __attribute__((used, section("hs_commands"))) static const struct hs_command *const registered = &(command)

#endif
