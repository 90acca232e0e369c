#include "exporter/serve/routes.h"

#include <inttypes.h>
#include <string.h>

#include "exporter/base/text.h"
#include "exporter/formats/pprof.h"
#include "exporter/formats/reshape.h"
#include "exporter/http/socket.h"
#include "exporter/ledger/command.h"
#include "exporter/profile/filter.h"
#include "exporter/profile/merge.h"
#include "exporter/render/flamegraph.h"
#include "exporter/store/history.h"

#define PLAIN_TEXT "text/plain; charset=utf-8"
#define HTML "text/html; charset=utf-8"

enum { LONGEST_DELTA_SECONDS = 3600 };

static const char *parameter(const struct hs_exchange *exchange, const char *name)
{
    return g_hash_table_lookup(exchange->parameters, name);
}

static bool picks_process(const struct hs_exchange *exchange)
{
    return parameter(exchange, "pid") || parameter(exchange, "process");
}

/* The process that `?pid=` or `?process=` names, or else the oldest. Replies if there is none. */
static const struct hs_live_process *pick_process(const GArray *processes, struct hs_exchange *exchange)
{
    struct hs_pick pick;
    if (!hs_pick_read(exchange, &pick))
        return NULL;
    for (guint i = 0; i < processes->len; i++) {
        const struct hs_live_process *process = &g_array_index(processes, struct hs_live_process, i);
        if (hs_pick_takes(&pick, process->id, process->pid))
            return process;
    }
    hs_reply_error(exchange, 404, "no process %.40s%sis being profiled; / lists those that are", pick.given ?: "",
                   pick.given ? " " : "");
    return NULL;
}

static struct hs_profile *profile_of_picked(struct hs_routes *routes, struct hs_exchange *exchange, bool mappings)
{
    g_autoptr(GArray) processes = hs_census_list(routes->census);
    const struct hs_live_process *process = pick_process(processes, exchange);
    struct hs_profile *profile = process ? hs_census_profile(routes->census, process->id, mappings) : NULL;
    if (process && !profile)
        hs_reply_error(exchange, 404, "process %d %s", process->pid, mappings ? "has no direct mappings" : "has ended");
    return profile;
}

/* Of the process that is asked for, or of all. Replies if there is none. */
static struct hs_profile *current_profile(struct hs_routes *routes, struct hs_exchange *exchange)
{
    const struct hs_filter filter = {.heap = parameter(exchange, "heap")};
    bool mappings = hs_filter_wants_mappings(&filter);
    struct hs_profile *profile = picks_process(exchange) ? profile_of_picked(routes, exchange, mappings)
                                                         : hs_census_sum(routes->census, mappings);
    if (profile) {
        hs_profile_filter(profile, &filter);
        profile->duration = 0; /* with one, Parca would take levels for deltas */
    }
    return profile;
}

static struct hs_profile *change_between(const struct hs_profile *start, const struct hs_profile *end)
{
    const struct hs_term terms[] = {{end, "end", false}, {start, "start", true}};
    struct hs_profile *change = hs_profile_sum(terms, G_N_ELEMENTS(terms), NULL);
    change->duration = end->time - start->time;
    return change;
}

static void serve_profile(struct hs_routes *routes, struct hs_exchange *exchange)
{
    const char *seconds_text = parameter(exchange, "seconds"), *debug = parameter(exchange, "debug");
    bool as_text = debug && g_ascii_strtoll(debug, NULL, 10) != 0;
    guint64 seconds = 0;
    if (seconds_text &&
        (as_text || !g_ascii_string_to_unsigned(seconds_text, 10, 1, LONGEST_DELTA_SECONDS, &seconds, NULL))) {
        hs_reply_error(exchange, 400, "`seconds` must be a whole number from 1 to %d, and excludes `debug`",
                       LONGEST_DELTA_SECONDS);
        return;
    }
    g_autoptr(hs_profile) now = current_profile(routes, exchange);
    if (!now)
        return;
    if (seconds && !exchange->state) {
        exchange->state = g_steal_pointer(&now);
        exchange->free_state = (GDestroyNotify)hs_profile_free;
        exchange->wait_seconds = (double)seconds;
        return;
    }
    g_autoptr(hs_profile) shown = seconds ? change_between(exchange->state, now) : g_steal_pointer(&now);
    g_clear_pointer(&exchange->state, hs_profile_free);
    shown->default_type = g_str_has_suffix(exchange->path, "/allocs") ? HS_ALLOC_SPACE : HS_INUSE_SPACE;
    if (as_text)
        hs_reply_text(exchange, PLAIN_TEXT, hs_legacy_heap_text(shown));
    else
        hs_reply_profile(exchange, shown, hs_pprof_write(shown, HS_PPROF_SCRAPE), strrchr(exchange->path, '/') + 1);
}

static void serve_command_line(struct hs_routes *routes, struct hs_exchange *exchange)
{
    g_autoptr(GArray) processes = hs_census_list(routes->census);
    const struct hs_live_process *process = pick_process(processes, exchange);
    if (!process)
        return;
    char *words = hs_mask_arguments(process->command_line);
    size_t size = strlen(words);
    hs_reply(exchange, PLAIN_TEXT, g_bytes_new_take(g_strdelimit(words, "\x1f", '\0'), size));
}

static void append_symbols(GString *text, const struct hs_profile *profile, const char *addresses)
{
    g_autoptr(GHashTable) locations = g_hash_table_new(g_int64_hash, g_int64_equal);
    for (uint32_t i = 0; i < profile->location_count; i++)
        if (profile->locations[i].address)
            g_hash_table_insert(locations, &profile->locations[i].address, &profile->locations[i]);
    g_auto(GStrv) words = g_strsplit_set(addresses, "+ \r\n", -1);
    g_autoptr(GHashTable) answered = g_hash_table_new(NULL, NULL); /* or a short request could have a huge reply */
    for (char **word = words; *word; word++) {
        uint64_t address = g_ascii_strtoull(*word, NULL, 0), inside_call = address - 1;
        const struct hs_location *location = g_hash_table_lookup(locations, &address);
        if (!location)
            location = g_hash_table_lookup(locations, &inside_call);
        if (location && g_hash_table_add(answered, GSIZE_TO_POINTER(address))) {
            g_autofree char *name =
                hs_printable(profile->functions[location->lines[location->line_count - 1].function].name);
            g_string_append_printf(text, "0x%" PRIx64 " %s\n", address, name);
        }
    }
}

/* A GET has its addresses as the query. */
static void serve_symbols(struct hs_routes *routes, struct hs_exchange *exchange)
{
    g_autoptr(GString) addresses = g_string_new(exchange->body->str);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, exchange->parameters);
    for (gpointer name; g_hash_table_iter_next(&iterator, &name, NULL);)
        g_string_append_printf(addresses, "+%s", (char *)name);
    g_autoptr(hs_profile) profile = current_profile(routes, exchange);
    if (!profile)
        return;
    GString *text = g_string_new("num_symbols: 1\n"); /* clients ask only whether it is 0 */
    append_symbols(text, profile, addresses->str);
    hs_reply_text(exchange, PLAIN_TEXT, text);
}

static void serve_metrics(struct hs_routes *routes, struct hs_exchange *exchange)
{
    struct hs_collector_counts counts = routes->count(routes->counter);
    hs_reply_text(exchange, "text/plain; version=0.0.4; charset=utf-8", hs_metrics_page(routes->metrics, &counts));
}

static void serve_flame_graph(struct hs_routes *routes, struct hs_exchange *exchange)
{
    g_autoptr(hs_profile) profile = current_profile(routes, exchange);
    const struct hs_filter filter = {.heap = parameter(exchange, "heap")};
    if (profile)
        hs_reply_text(exchange, HTML, hs_flamegraph(profile, &(struct hs_flamegraph_options){.filter = &filter}));
}

static void serve_report(struct hs_routes *routes, struct hs_exchange *exchange)
{
    hs_serve_report(routes->census, exchange);
}

static void serve_download(struct hs_routes *routes, struct hs_exchange *exchange)
{
    hs_serve_download(routes->census, exchange);
}

/* Links are relative, so that they work behind a proxy's prefix. */
static void serve_index(struct hs_routes *routes, struct hs_exchange *exchange)
{
    const char *root = strcmp(exchange->path, "/") == 0 ? "" : g_str_has_suffix(exchange->path, "/") ? "../../" : "../";
    hs_serve_front(&routes->front, routes->census, exchange, root);
}

static const struct route {
    const char *path;
    void (*serve)(struct hs_routes *routes, struct hs_exchange *exchange);
    bool takes_post;
} table[] = {
    {"/", serve_index, false},
    {"/report", serve_report, false},
    {"/download", serve_download, false},
    {"/flamegraph", serve_flame_graph, false},
    {"/metrics", serve_metrics, false},
    {"/debug/pprof", serve_index, false},
    {"/debug/pprof/", serve_index, false},
    {"/debug/pprof/heap", serve_profile, false},
    {"/debug/pprof/allocs", serve_profile, false},
    {"/debug/pprof/cmdline", serve_command_line, false},
    {"/debug/pprof/symbol", serve_symbols, true},
};

static const struct route *find_route(const char *path)
{
    for (size_t i = 0; i < G_N_ELEMENTS(table); i++)
        if (strcmp(table[i].path, path) == 0)
            return &table[i];
    return NULL;
}

/* A browser and `go tool pprof` cannot send a bearer token, so it also counts as the password of any user. */
static char *presented_token(const char *authorization)
{
    g_auto(GStrv) parts = g_strsplit(authorization ? authorization : "", " ", 2);
    if (g_strv_length(parts) != 2)
        return NULL;
    if (g_ascii_strcasecmp(parts[0], "Bearer") == 0)
        return g_strdup(g_strstrip(parts[1]));
    gsize size = 0;
    g_autofree guchar *pair = g_ascii_strcasecmp(parts[0], "Basic") == 0 ? g_base64_decode(parts[1], &size) : NULL;
    const char *colon = pair ? memchr(pair, ':', size) : NULL;
    return colon ? g_strndup(colon + 1, size - (gsize)(colon + 1 - (char *)pair)) : NULL;
}

/* Compares digests, so that the time taken tells nothing about the token. */
static bool is_token(const char *presented, const char *token)
{
    g_autofree char *first = g_compute_checksum_for_string(G_CHECKSUM_SHA256, presented, -1);
    g_autofree char *second = g_compute_checksum_for_string(G_CHECKSUM_SHA256, token, -1);
    return strcmp(first, second) == 0;
}

static void screen(void *context, struct hs_exchange *exchange)
{
    const struct hs_routes *routes = context;
    const struct route *route = find_route(exchange->path);
    g_autofree char *presented = presented_token(exchange->authorization);
    g_autofree char *token = NULL;
    /* A web page can make its own name resolve to 127.0.0.1, but not change the Host that the browser sends. */
    if (routes->loopback_name && exchange->host && !hs_host_is_loopback(exchange->host, routes->loopback_name))
        hs_reply_error(exchange, 403, "this server listens on loopback, and answers only to localhost");
    else if (!hs_secret_read(routes->token, &token, NULL))
        hs_reply_error(exchange, 503, "the server cannot read its token file");
    else if (token && !(presented && is_token(presented, token)))
        hs_reply_error(exchange, 401, "send the token as a bearer token, or as the password of any user");
    else if (!route)
        hs_reply_error(exchange, 404, "heapsip serves /debug/pprof/heap, /debug/pprof/allocs, /metrics and /");
    else if (!g_strv_contains((const char *[]){"GET", "HEAD", route->takes_post ? "POST" : NULL, NULL},
                              exchange->method))
        hs_reply_error(exchange, 405, "use GET");
}

static void answer(void *context, struct hs_exchange *exchange)
{
    struct hs_routes *routes = context;
    find_route(exchange->path)->serve(routes, exchange);
    /* A sum that lacks a process would pass for a smaller heap. */
    g_autoptr(GError) fault = hs_census_take_fault(routes->census);
    if (fault) {
        g_clear_pointer(&exchange->reply, g_bytes_unref);
        hs_reply_error(exchange, 503, "%s", fault->message);
    }
}

struct hs_http_handlers hs_routes_handlers(struct hs_routes *routes)
{
    return (struct hs_http_handlers){routes, screen, answer};
}
