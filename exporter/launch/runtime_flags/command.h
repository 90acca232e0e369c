/* What a row of the table in runtime_flags.c is given. A new runtime is a file in this folder and one line there. */
#ifndef HS_LAUNCH_RUNTIME_FLAGS_COMMAND_H
#define HS_LAUNCH_RUNTIME_FLAGS_COMMAND_H

#include <stdbool.h>

struct hs_command {
    const char *path; /* the file that its first word names */
    const char *text; /* the command line and, if that file is a script, its start */
};

/* Whether a regular expression matches the command's text, or one of these variables. The list ends in NULL. */
bool hs_command_mentions(const struct hs_command *command, const char *pattern, const char *const *variables);

/* Puts `flags` in front of those that the variable has, so that the user's win. */
void hs_prepend_flags(const char *variable, const char *flags);

#endif
