/* Runs COMMAND as our child, so that it and whoever started us notice as little as can be.
 * It stays in our process group, where the terminal's signals reach it by themselves; the others are passed on. It gets
 * the signal mask, ignored signals and descriptors that we were given. */
#ifndef HS_LAUNCH_CHILD_H
#define HS_LAUNCH_CHILD_H

#include <signal.h>
#include <stdbool.h>

struct hs_child {
    int signals; /* call hs_child_attend when this is readable */
    pid_t pid;
    bool ended;
    int status; /* as from waitpid */

    sigset_t given_mask;
    struct sigaction given_child_action;
    bool stopped, asked_to_stop;
};

/* Call first: from here on signals wait in `signals`, and descriptors 0 to 2 are taken. */
void hs_child_prepare(struct hs_child *child);

/* Each says why COMMAND could not be executed, and gives the status that a shell would; hs_child_start gives 0 if it
 * could, and hs_child_become does not return then. */
int hs_child_start(struct hs_child *child, char **command);
int hs_child_become(const struct hs_child *child, char **command);

void hs_child_attend(struct hs_child *child);

/* After it has ended: the most urgent signal that has come since the last call. */
enum hs_plea { HS_PLEA_NONE, HS_PLEA_END, HS_PLEA_CTRL_C };
enum hs_plea hs_child_take_plea(const struct hs_child *child);

/* Gives the status that a shell reports for it. If SIGINT or SIGQUIT killed it, this process dies by that signal
 * instead: a shell takes a mere status to mean that the program handled the key, and goes on with its script. */
int hs_child_share_fate(const struct hs_child *child);

#endif
