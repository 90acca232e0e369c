#include "exporter/base/exhaustion.h"

#include <errno.h>
#include <jansson.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "exporter/base/error.h"

static const char *last_words;

static void exit_if_exhausted(void)
{
    if (errno != ENOMEM)
        return;
    G_GNUC_UNUSED ssize_t written = write(STDERR_FILENO, last_words, strlen(last_words));
    _exit(HS_ERROR_FAILED);
}

static void on_message(const char *domain, GLogLevelFlags level, const char *message, gpointer context)
{
    if (level & G_LOG_LEVEL_ERROR)
        exit_if_exhausted();
    g_log_default_handler(domain, level, message, context);
}

/* GLib aborts where it cannot even format its message. */
static void on_abort(int number)
{
    exit_if_exhausted();
    raise(number);
}

void hs_exit_on_exhaustion(const char *line)
{
    last_words = line;
    g_log_set_default_handler(on_message, NULL);
    /* Jansson would leave out what it has no memory for. */
    json_set_alloc_funcs(g_malloc, g_free);
    /* `run` hands an ignored signal on to its command. */
    struct sigaction given;
    if (sigaction(SIGABRT, NULL, &given) == 0 && given.sa_handler == SIG_DFL)
        sigaction(SIGABRT, &(struct sigaction){.sa_handler = on_abort, .sa_flags = SA_RESETHAND}, NULL);
}
