#include "exporter/collector/inquirer.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "exporter/base/clock.h"

#define SKIPPED "--holders skipped a round"
#define FAILED SKIPPED ", for lack of memory or of room on the disk"

enum { REST_FACTOR = 19 };

static int64_t nanoseconds(struct timeval time)
{
    return time.tv_sec * (int64_t)HS_SECOND + time.tv_usec * 1000;
}

static bool has_scanned(int status)
{
    return WIFEXITED(status) && WEXITSTATUS(status) == HS_INQUIRY_SCANNED;
}

static void reap(struct hs_inquirer *inquirer, struct hs_output *output)
{
    int status = 0;
    struct rusage used = {0};
    if (wait4(inquirer->child, &status, WNOHANG, &used) == 0)
        return;
    inquirer->child = 0;
    /* Scans are rare by their own rule, and one for a warm-up must not keep the real leak waiting. */
    if (has_scanned(status))
        return;
    inquirer->not_before = hs_now() + REST_FACTOR * (nanoseconds(used.ru_utime) + nanoseconds(used.ru_stime));
    if (status != 0)
        hs_output_say_once(output, FAILED);
}

bool hs_inquirer_is_busy(struct hs_inquirer *inquirer, struct hs_output *output)
{
    if (inquirer->child)
        reap(inquirer, output);
    return inquirer->child;
}

bool hs_inquirer_is_due(struct hs_inquirer *inquirer, struct hs_output *output)
{
    return !hs_inquirer_is_busy(inquirer, output) && inquirer->has_news && hs_now() >= inquirer->not_before;
}

int64_t hs_inquirer_next_look(const struct hs_inquirer *inquirer)
{
    if (inquirer->child)
        return hs_now() + (int64_t)HS_SECOND / 20;
    return inquirer->has_news ? inquirer->not_before : INT64_MAX;
}

static void unblock_signals(gpointer unused G_GNUC_UNUSED)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

/* Gives the child, or 0. */
static GPid start_round(const char *out, const GArray *candidates, GError **error)
{
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_add_many(builder, "/proc/self/exe", "heapsip", "collect", "--out", out, NULL);
    for (guint i = 0; i < candidates->len; i++) {
        g_autofree char *word = hs_candidate_word(g_array_index(candidates, struct hs_candidate, i));
        g_strv_builder_add_many(builder, "--inquire", word, NULL);
    }
    g_auto(GStrv) arguments = g_strv_builder_end(builder);
    GSpawnFlags flags = G_SPAWN_FILE_AND_ARGV_ZERO | G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_STDOUT_TO_DEV_NULL |
                        G_SPAWN_STDERR_TO_DEV_NULL;
    GPid child = 0;
    if (candidates->len && !g_spawn_async(NULL, arguments, NULL, flags, unblock_signals, NULL, &child, error))
        g_prefix_error(error, SKIPPED ": ");
    return child;
}

void hs_inquirer_start(struct hs_inquirer *inquirer, struct hs_output *output, const GArray *candidates)
{
    g_autoptr(GError) error = NULL;
    inquirer->has_news = false;
    inquirer->child = start_round(output->path, candidates, &error);
    if (error)
        hs_output_say_once(output, error->message);
}

void hs_inquire_now(const char *out, const GArray *candidates)
{
    g_autoptr(GError) error = NULL;
    int status = 0;
    GPid child = start_round(out, candidates, &error);
    if (child)
        waitpid(child, &status, 0);
    if (error || (status != 0 && !has_scanned(status)))
        hs_say("%s", error ? error->message : FAILED);
}
