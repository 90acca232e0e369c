#include "exporter/serve/pages.h"

#include <string.h>

#include "exporter/base/hash.h"
#include "exporter/formats/pprof.h"
#include "exporter/proc/confined.h"
#include "exporter/render/report.h"
#include "exporter/store/source.h"

#define HTML "text/html; charset=utf-8"
#define NO_SUCH_PROCESS "there is no such process; the front page lists those that are or were profiled"
#define NO_PROCESS "No process is being profiled, and the output folder has no profiles."

/* A front page that took this long is kept for so many times as long, since scrapes wait while one is made. */
enum { SLOW_MICROSECONDS = 3 * G_USEC_PER_SEC, KEPT_TIMES = 10, LONGEST_FILE_NAME = 64 };

struct request {
    const char *out;
    struct hs_pick pick;
    struct hs_filter filter;
    struct hs_scope scope;
    const char *root;
    bool only_lists;
};

void hs_front_page_clear(struct hs_front_page *kept)
{
    g_clear_pointer(&kept->page, g_bytes_unref);
}

bool hs_pick_read(struct hs_exchange *exchange, struct hs_pick *pick)
{
    const char *id = g_hash_table_lookup(exchange->parameters, "process");
    *pick = (struct hs_pick){id ?: g_hash_table_lookup(exchange->parameters, "pid"), .is_id = id != NULL};
    if (!pick->given || g_ascii_string_to_unsigned(pick->given, id ? 16 : 10, 0, G_MAXUINT64, &pick->number, NULL))
        return true;
    hs_reply_error(exchange, 400, "`%.40s` is not a process id", pick->given);
    return false;
}

static void clear_present(gpointer data)
{
    struct hs_present *present = data;
    g_free(present->folder);
    for (enum hs_view view = 0; view < HS_VIEW_COUNT; view++)
        g_clear_pointer(&present->profiles[view], g_bytes_unref);
}

static GArray *take_present(struct hs_census *census)
{
    GArray *all = g_array_new(false, false, sizeof(struct hs_present));
    g_array_set_clear_func(all, clear_present);
    g_autoptr(GArray) processes = hs_census_list(census);
    for (guint i = 0; i < processes->len; i++) {
        const struct hs_live_process *process = &g_array_index(processes, struct hs_live_process, i);
        struct hs_present present = {.folder = g_strdup(process->folder)};
        for (enum hs_view view = 0; view < HS_VIEW_COUNT; view++) {
            g_autoptr(hs_profile) profile = hs_census_snapshot(census, process->id, view == HS_VIEW_MAPPINGS);
            present.profiles[view] = profile ? hs_pprof_write(profile, HS_PPROF_WHOLE) : NULL;
        }
        g_array_append_val(all, present);
    }
    return all;
}

/* Of several with that pid, the latest. */
static const struct hs_stored_process *find_picked(const GPtrArray *service, const struct hs_pick *pick, GError **error)
{
    for (guint i = service ? service->len : 0; i-- > 0;) {
        const struct hs_stored_process *process = service->pdata[i];
        if (hs_pick_takes(pick, process->id, process->pid))
            return process;
    }
    (void)hs_fail(error, NO_SUCH_PROCESS);
    return NULL;
}

static GBytes *make_page(void *context, GError **error)
{
    const struct request *request = context;
    g_autoptr(GPtrArray) service = hs_service_read(request->out, &request->scope, NULL);
    struct hs_report_options options = {request->out,  &request->filter,    &request->scope,
                                        request->root, request->only_lists, NULL};
    if (request->pick.given && !(options.only = find_picked(service, &request->pick, error)))
        return NULL;
    if (!service)
        return g_string_free_to_bytes(hs_report_absence(request->root, NO_PROCESS));
    g_autoptr(hs_trial) trial = hs_trial_new(service, &request->filter, 0);
    g_autoptr(hs_verdict) verdict = hs_trial_read(trial, request->out, true, error) ? hs_verdict_of_trial(trial) : NULL;
    GString *page = verdict ? hs_report(verdict, &options, error) : NULL;
    return page ? g_string_free_to_bytes(page) : NULL;
}

static void reply_with_fault(struct hs_exchange *exchange, const GError *error)
{
    unsigned status = strcmp(error->message, HS_CONFINED_NO_ROOM) == 0 ? 503
                      : strcmp(error->message, NO_SUCH_PROCESS) == 0   ? 404
                                                                       : 500;
    hs_reply_error(exchange, status, status == 404 ? "%s" : "cannot make that: %s", error->message);
}

static void reply_with_page(struct hs_census *census, struct hs_exchange *exchange, struct request *request)
{
    g_autoptr(GArray) present = take_present(census);
    request->out = hs_census_out(census);
    request->scope.present = present;
    g_autoptr(GError) error = NULL;
    GBytes *page = hs_call_confined(make_page, request, &error);
    if (page)
        hs_reply(exchange, HTML, page);
    else
        reply_with_fault(exchange, error);
}

static uint64_t hash_living(struct hs_census *census)
{
    g_autoptr(GArray) processes = hs_census_list(census);
    uint64_t hash = 0;
    for (guint i = 0; i < processes->len; i++)
        hash = hs_mix(hash, g_array_index(processes, struct hs_live_process, i).id);
    return hash;
}

void hs_serve_front(struct hs_front_page *kept, struct hs_census *census, struct hs_exchange *exchange,
                    const char *root)
{
    gint64 began = g_get_monotonic_time();
    uint64_t living = hash_living(census);
    if (began >= kept->good_until || living != kept->living)
        hs_front_page_clear(kept);
    if (kept->page && !*root) {
        hs_reply(exchange, HTML, g_bytes_ref(kept->page));
        return;
    }
    reply_with_page(census, exchange, &(struct request){.root = root, .only_lists = true});
    gint64 took = g_get_monotonic_time() - began;
    if (!*root && exchange->status == 200 && took >= SLOW_MICROSECONDS)
        *kept = (struct hs_front_page){g_bytes_ref(exchange->reply), began + KEPT_TIMES * took, living};
}

void hs_serve_report(struct hs_census *census, struct hs_exchange *exchange)
{
    struct request request = {.filter.heap = g_hash_table_lookup(exchange->parameters, "heap"), .root = ""};
    if (hs_pick_read(exchange, &request.pick))
        reply_with_page(census, exchange, &request);
}

static void name_download(struct hs_exchange *exchange, const char *name, int64_t pid)
{
    g_autofree char *plain =
        g_strcanon(g_strndup(name, LONGEST_FILE_NAME), G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_-", '_');
    g_free(exchange->file_name);
    exchange->file_name =
        pid ? g_strdup_printf("%s.%" G_GINT64_FORMAT ".pb.gz", plain, pid) : g_strconcat(plain, ".pb.gz", NULL);
}

void hs_reply_profile(struct hs_exchange *exchange, const struct hs_profile *profile, GBytes *bytes, const char *other)
{
    name_download(exchange, hs_profile_fact(profile, "name") ?: other, hs_profile_fact_number(profile, "pid", 0));
    hs_reply(exchange, "application/octet-stream", bytes);
}

/* Gives "PID NAME", a NUL, and the profile that `top` would take from the picked process's folder. */
static GBytes *load_stored_profile(void *context, GError **error)
{
    const struct request *request = context;
    g_autoptr(GPtrArray) service = hs_service_read(request->out, NULL, NULL);
    const struct hs_stored_process *process = find_picked(service, &request->pick, error);
    g_autoptr(hs_profile) profile = process ? hs_source_read_process(process->folder, false, NULL, error) : NULL;
    if (!profile)
        return NULL;
    g_autoptr(GBytes) file = hs_pprof_write(profile, HS_PPROF_WHOLE);
    GString *reply = g_string_new(NULL);
    g_string_printf(reply, "%d %s%c", process->pid, process->name, '\0');
    return g_string_free_to_bytes(
        g_string_append_len(reply, g_bytes_get_data(file, NULL), (gssize)g_bytes_get_size(file)));
}

static void reply_with_stored_profile(struct hs_exchange *exchange, struct request *request)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GBytes) answer = hs_call_confined(load_stored_profile, request, &error);
    if (!answer) {
        reply_with_fault(exchange, error);
        return;
    }
    const char *heading = g_bytes_get_data(answer, NULL);
    size_t skipped = strlen(heading) + 1;
    name_download(exchange, strchr(heading, ' ') + 1, g_ascii_strtoll(heading, NULL, 10));
    hs_reply(exchange, "application/octet-stream",
             g_bytes_new_from_bytes(answer, skipped, g_bytes_get_size(answer) - skipped));
}

void hs_serve_download(struct hs_census *census, struct hs_exchange *exchange)
{
    struct request request = {.out = hs_census_out(census)};
    if (!hs_pick_read(exchange, &request.pick))
        return;
    g_autoptr(GArray) processes = hs_census_list(census);
    for (guint i = 0; i < processes->len; i++) {
        const struct hs_live_process *process = &g_array_index(processes, struct hs_live_process, i);
        g_autoptr(hs_profile) now = hs_pick_takes(&request.pick, process->id, process->pid)
                                        ? hs_census_snapshot(census, process->id, false)
                                        : NULL;
        if (now) {
            hs_reply_profile(exchange, now, hs_pprof_write(now, HS_PPROF_WHOLE), "heap");
            return;
        }
    }
    reply_with_stored_profile(exchange, &request);
}
