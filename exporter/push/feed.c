#include "exporter/push/feed.h"

#include <math.h>
#include <string.h>

#include "exporter/formats/reshape.h"
#include "exporter/profile/merge.h"

enum { REQUEST_SECONDS = 30, MOST_ANSWER_BYTES = 64 << 10, LEAST_PROFILE_BYTES = 64 << 10, MILLISECOND = 1000000 };

#define FIRST_PAUSE_SECONDS 0.25
#define LONGEST_PAUSE_SECONDS 30.0
#define LONGEST_RETRY_AFTER_SECONDS 120.0

struct hs_feed {
    const struct hs_protocol *protocol;
    const struct hs_endpoint *server;
    GHashTable *labels;
    char *name, *base_url, *instance;
    const gint *cancelled;
    size_t most_bytes;
    GHashTable *accepted; /* series -> its last accepted profile, without inuse values */
    unsigned failures_in_a_row;
    double pause_seconds;
};

/* People give the server's address with or without the path of the endpoint. */
static char *base_url_of(GUri *url, const char *endpoint_path)
{
    g_autofree char *whole = g_uri_to_string(url);
    g_autoptr(GString) text = g_string_new(whole);
    while (g_str_has_suffix(text->str, "/"))
        g_string_truncate(text, text->len - 1);
    if (g_str_has_suffix(text->str, endpoint_path) && strlen(g_uri_get_path(url)) >= strlen(endpoint_path))
        g_string_truncate(text, text->len - strlen(endpoint_path));
    return g_strdup(text->str);
}

struct hs_feed *hs_feed_new(const struct hs_net_settings *settings, enum hs_server_kind kind, const char *instance,
                            const gint *cancelled)
{
    const struct hs_protocol *protocol = hs_servers[kind].protocol;
    struct hs_feed *feed = g_new(struct hs_feed, 1);
    *feed = (struct hs_feed){
        .protocol = protocol,
        .server = &settings->servers[kind],
        .labels = settings->labels,
        .base_url = base_url_of(settings->servers[kind].url, protocol->path),
        .instance = g_strdup(instance),
        .cancelled = cancelled,
        .most_bytes = protocol->most_bytes,
        .accepted = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)hs_profile_free),
    };
    feed->name = g_strdup_printf("%s at %s", hs_servers[kind].name, feed->base_url);
    return feed;
}

void hs_feed_free(struct hs_feed *feed)
{
    g_hash_table_unref(feed->accepted);
    g_free(feed->name);
    g_free(feed->base_url);
    g_free(feed->instance);
    g_free(feed);
}

const char *hs_feed_name(const struct hs_feed *feed)
{
    return feed->name;
}

/* Facts come from a file, so they are reduced to what every server takes. */
static void add_own_label(GTree *labels, const char *name, const char *value)
{
    enum { MOST_BYTES = 255 };
    if (value && *value)
        g_tree_insert(labels, (gpointer)name,
                      g_strcanon(g_strndup(value, MOST_BYTES), G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_.-", '_'));
}

static void add_user_label(gpointer name, gpointer value, gpointer labels)
{
    g_tree_insert(labels, name, g_strdup(value));
}

static gint compare_names(gconstpointer left, gconstpointer right, G_GNUC_UNUSED gpointer context)
{
    return strcmp(left, right);
}

static GTree *labels_of(const struct hs_feed *feed, const struct hs_profile *profile)
{
    GTree *labels = g_tree_new_full(compare_names, NULL, NULL, g_free);
    add_own_label(labels, feed->protocol->program_label, "unknown");
    add_own_label(labels, feed->protocol->program_label, hs_profile_fact(profile, "name"));
    add_own_label(labels, "pid", hs_profile_fact(profile, "pid"));
    add_own_label(labels, "instance", feed->instance);
    g_hash_table_foreach(feed->labels, add_user_label, labels);
    return labels;
}

/* What the server wants for `profile`, given what it has. */
static struct hs_profile *shape(const struct hs_feed *feed, const char *series, const struct hs_profile *profile)
{
    const struct hs_profile *before = g_hash_table_lookup(feed->accepted, series);
    struct hs_profile *shaped = hs_profile_merge_rows(profile);
    if (before) {
        g_autoptr(hs_profile) now = shaped;
        shaped = hs_allocations_since(now, before);
    }
    /* Of two profiles with the same labels and millisecond, Pyroscope shows one. */
    shaped->time = before ? MAX(profile->time, hs_add(before->time, MILLISECOND)) : profile->time;
    int64_t duration = before ? hs_subtract(shaped->time, before->time) : hs_profile_fact_number(profile, "elapsed", 0);
    /* With a duration, Parca would take levels for deltas. */
    shaped->duration = feed->protocol->wants_deltas ? CLAMP(duration, 0, MAX(shaped->time, 0)) : 0;
    return shaped;
}

static enum hs_push_outcome judge(struct hs_feed *feed, int status)
{
    if (status == 413 && feed->most_bytes > LEAST_PROFILE_BYTES) {
        feed->most_bytes /= 2; /* a proxy's limit */
        return HS_PUSH_UNAVAILABLE;
    }
    if (status == 0 || status == 408 || status == 429 || status >= 500)
        return HS_PUSH_UNAVAILABLE;
    /* Pyroscope answers 422 both for a bad profile and when its storage fails. */
    return status == 422 ? HS_PUSH_DOUBTFUL : HS_PUSH_REFUSED;
}

enum hs_push_outcome hs_feed_send(struct hs_feed *feed, const char *series, const struct hs_profile *profile,
                                  GError **error)
{
    g_autoptr(hs_profile) shaped = shape(feed, series, profile);
    g_autoptr(GTree) labels = labels_of(feed, profile);
    g_autoptr(GBytes) packed = hs_write_within(shaped, feed->protocol->most_rows, feed->most_bytes);
    g_autoptr(GString) url = g_string_append(g_string_new(feed->base_url), feed->protocol->path);
    g_autoptr(GBytes) body = feed->protocol->wrap(&(struct hs_push_message){labels, shaped, packed}, url);
    struct hs_request request = {url->str,          body,           feed->protocol->content_type, REQUEST_SECONDS,
                                 MOST_ANSWER_BYTES, feed->cancelled};
    struct hs_response answer;
    g_autoptr(GError) cause = NULL;
    if (hs_client_request(feed->server, &request, &answer, &cause))
        g_bytes_unref(answer.body);

    /* The status decides, even if the rest of the answer was cut. */
    bool is_success = answer.status >= 200 && answer.status < 300;
    if (is_success && answer.is_page) {
        /* Parca answers every unknown path with its front page, and a proxy may answer with a login form. */
        g_clear_error(&cause);
        (void)hs_fail(&cause, "it answered with a web page, so it did not take the profile; check the URL's path");
    } else if (is_success) {
        hs_feed_assume_sent(feed, series, profile);
        feed->failures_in_a_row = 0;
        feed->pause_seconds = 0;
        return HS_PUSH_ACCEPTED;
    }
    g_set_error(error, HS_ERROR, HS_ERROR_FAILED, "%s: %s", feed->name, cause->message);
    double back_off = fmin(ldexp(FIRST_PAUSE_SECONDS, (int)feed->failures_in_a_row++), LONGEST_PAUSE_SECONDS);
    /* The jitter keeps a fleet from coming back all at once. */
    feed->pause_seconds =
        fmax(back_off * g_random_double_range(0.75, 1), fmin(answer.retry_after_seconds, LONGEST_RETRY_AFTER_SECONDS));
    return answer.untrusted ? HS_PUSH_REFUSED : judge(feed, answer.status);
}

void hs_feed_assume_sent(struct hs_feed *feed, const char *series, const struct hs_profile *profile)
{
    if (!feed->protocol->wants_deltas)
        return;
    struct hs_profile *accepted = hs_profile_merge_rows(profile);
    hs_forget_live_values(accepted);
    g_hash_table_insert(feed->accepted, g_strdup(series), accepted);
}

void hs_feed_forget(struct hs_feed *feed, const char *series)
{
    g_hash_table_remove(feed->accepted, series);
}

double hs_feed_pause_seconds(const struct hs_feed *feed)
{
    return feed->pause_seconds;
}
