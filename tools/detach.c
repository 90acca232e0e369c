#include "exporter/launch/attach/attach.h"
#include "tools/command.h"
#include "tools/recording_options.h"

static gboolean quiet;

static const GOptionEntry detach_options[] = {
    {"quiet", 'q', 0, G_OPTION_ARG_NONE, &quiet, "Print only faults", NULL},
    G_OPTION_ENTRY_NULL,
};

static int detach(int count G_GNUC_UNUSED, char **arguments, GError **error)
{
    pid_t pid;
    return !hs_read_pid(arguments[0], &pid, error) || !hs_detach(pid, quiet, error);
}

static const struct hs_command command = {
    .name = "detach",
    .arguments = "PID",
    .summary = "End the recording that `attach --stay` began",
    .details = "Its descendants are detached from too. It returns once the last profiles are written.\n\n"
               "Example:\n  sudo heapsip detach 4242\n  heapsip leaks heapsip-out\n",
    .options = {detach_options},
    .least_arguments = 1,
    .most_arguments = 1,
    .run = detach,
};
HS_REGISTER_COMMAND(command);
