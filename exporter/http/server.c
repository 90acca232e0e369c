#include "exporter/http/server.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>

#include "exporter/base/text.h"
#include "exporter/base/thread.h"
#include "exporter/http/microhttpd.h"
#include "exporter/http/worker.h"

static struct hs_microhttpd mhd;

enum {
    MOST_CLIENTS = 128,
    MOST_WAITING = 8, /* each holds a profile */
    MOST_HEADER_BYTES = 32 << 10,
    MOST_BODY_BYTES = 256 << 10,
    MOST_UNREAD_BYTES = 64 << 20,
    REQUEST_SECONDS = 10,
    REPLY_SECONDS = 60,
    TICK_MILLISECONDS = 250,
};

/* While ANSWERING or WAITING, the connection is suspended, so it cannot close under the worker. */
enum phase { READING, ANSWERING, WAITING, WRITING, DISMISSED };

/* One connection, which carries one request. Only the thread that moves bytes touches it, but for `exchange`. */
struct client {
    struct MHD_Connection *connection;
    int descriptor;
    enum phase phase;
    gint64 phase_began;
    gint64 answer_began; /* set by the worker */
    bool replied;
    struct hs_exchange exchange;
};

struct hs_http {
    struct hs_http_handlers handlers;
    struct MHD_Daemon *daemon;
    GThread *thread;
    struct hs_worker *worker;
    GAsyncQueue *answered; /* clients on their way back from the worker */
    int wake_up;
    gint stopping;
    GPtrArray *clients; /* the oldest first */
};

bool hs_http_load(GError **error)
{
    return hs_microhttpd_load(&mhd, error);
}

void hs_reply(struct hs_exchange *exchange, const char *content_type, GBytes *reply)
{
    exchange->status = MHD_HTTP_OK;
    exchange->content_type = content_type;
    exchange->reply = reply;
}

void hs_reply_text(struct hs_exchange *exchange, const char *content_type, GString *reply)
{
    hs_reply(exchange, content_type, g_string_free_to_bytes(reply));
}

void hs_reply_error(struct hs_exchange *exchange, unsigned status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *line = hs_printable(message);
    hs_reply_text(exchange, "text/plain; charset=utf-8", g_string_append_c(g_string_new(line), '\n'));
    exchange->status = status;
}

static void enter(struct client *client, enum phase phase)
{
    client->phase = phase;
    client->phase_began = g_get_monotonic_time();
}

static void free_client(gpointer data)
{
    struct hs_exchange *exchange = &((struct client *)data)->exchange;
    g_free(exchange->method);
    g_free(exchange->path);
    g_free(exchange->host);
    g_free(exchange->authorization);
    g_free(exchange->file_name);
    g_hash_table_unref(exchange->parameters);
    g_string_free(exchange->body, true);
    if (exchange->state)
        exchange->free_state(exchange->state);
    g_bytes_unref(exchange->reply);
    g_free(data);
}

static void note_connection(void *context, struct MHD_Connection *connection, void **client_slot,
                            enum MHD_ConnectionNotificationCode event)
{
    struct hs_http *http = context;
    if (event == MHD_CONNECTION_NOTIFY_CLOSED) {
        g_ptr_array_remove(http->clients, *client_slot);
        return;
    }
    struct client *client = *client_slot = g_new0(struct client, 1);
    client->connection = connection;
    client->descriptor = mhd.MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    client->exchange.parameters = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    client->exchange.body = g_string_new(NULL);
    enter(client, READING);
    g_ptr_array_add(http->clients, client);
}

static enum MHD_Result add_parameter(void *parameters, G_GNUC_UNUSED enum MHD_ValueKind kind, const char *name,
                                     const char *value)
{
    g_hash_table_insert(parameters, g_strdup(name), value && *value ? g_strdup(value) : NULL);
    return MHD_YES;
}

static enum MHD_Result send_reply(struct client *client)
{
    const struct hs_exchange *exchange = &client->exchange;
    struct MHD_Response *response = mhd.MHD_create_response_from_buffer(
        g_bytes_get_size(exchange->reply), (void *)g_bytes_get_data(exchange->reply, NULL), MHD_RESPMEM_PERSISTENT);
    if (!response)
        return MHD_NO;
    mhd.MHD_add_response_header(response, "Content-Type", exchange->content_type);
    mhd.MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    mhd.MHD_add_response_header(response, "Cache-Control", "no-store");
    mhd.MHD_add_response_header(response, "Connection", "close");
    if (exchange->status == MHD_HTTP_OK && exchange->file_name) {
        g_autofree char *disposition = g_strdup_printf("attachment; filename=\"%s\"", exchange->file_name);
        mhd.MHD_add_response_header(response, "Content-Disposition", disposition);
    }
    if (exchange->status != MHD_HTTP_OK)
        mhd.MHD_add_response_header(response, "X-Go-Pprof", "1");
    if (exchange->status == MHD_HTTP_UNAUTHORIZED) {
        mhd.MHD_add_response_header(response, "WWW-Authenticate", "Bearer realm=\"heapsip\"");
        mhd.MHD_add_response_header(response, "WWW-Authenticate", "Basic realm=\"heapsip\"");
    }
    enum MHD_Result result = mhd.MHD_queue_response(client->connection, exchange->status, response);
    mhd.MHD_destroy_response(response);
    client->replied = true;
    enter(client, WRITING);
    return result;
}

static void read_head(struct hs_http *http, struct client *client, const char *method, const char *path)
{
    struct hs_exchange *exchange = &client->exchange;
    exchange->method = g_strdup(method);
    exchange->path = g_strdup(path);
    exchange->host = g_strdup(mhd.MHD_lookup_connection_value(client->connection, MHD_HEADER_KIND, "Host"));
    exchange->authorization =
        g_strdup(mhd.MHD_lookup_connection_value(client->connection, MHD_HEADER_KIND, "Authorization"));
    mhd.MHD_get_connection_values(client->connection, MHD_GET_ARGUMENT_KIND, add_parameter, exchange->parameters);
    http->handlers.screen(http->handlers.context, exchange);
}

/* Called for the head, for each piece of the body, at its end, and again when a suspended connection resumes. */
static enum MHD_Result handle(void *context, struct MHD_Connection *connection, const char *path, const char *method,
                              G_GNUC_UNUSED const char *version, const char *piece, size_t *piece_size,
                              G_GNUC_UNUSED void **request_slot)
{
    struct hs_http *http = context;
    struct client *client = mhd.MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    struct hs_exchange *exchange = &client->exchange;
    if (client->phase == DISMISSED || client->replied)
        return MHD_NO;
    if (!exchange->method) {
        read_head(http, client, method, path);
    } else if (*piece_size) {
        if (!exchange->status && exchange->body->len + *piece_size > MOST_BODY_BYTES)
            hs_reply_error(exchange, 413, "a request may hold %d bytes", MOST_BODY_BYTES);
        if (!exchange->status)
            g_string_append_len(exchange->body, piece, (gssize)*piece_size);
        *piece_size = 0;
    } else if (exchange->status) {
        return send_reply(client);
    } else {
        mhd.MHD_suspend_connection(connection);
        enter(client, ANSWERING);
        hs_worker_add(http->worker, client, 0);
    }
    return MHD_YES;
}

/* Runs on the worker. */
static void answer(void *job, void *context)
{
    struct hs_http *http = context;
    struct client *client = job;
    client->answer_began = g_get_monotonic_time();
    http->handlers.answer(http->handlers.context, &client->exchange);
    g_async_queue_push(http->answered, client);
    eventfd_write(http->wake_up, 1);
}

static bool is_suspended(const struct client *client)
{
    return client->phase == ANSWERING || client->phase == WAITING;
}

/* libmicrohttpd then sees the end of the stream, and closes the connection. */
static void dismiss(struct client *client)
{
    if (is_suspended(client))
        mhd.MHD_resume_connection(client->connection);
    shutdown(client->descriptor, SHUT_RDWR);
    enter(client, DISMISSED);
}

static bool ask_the_same(const struct hs_exchange *first, const struct hs_exchange *second)
{
    bool same = strcmp(first->path, second->path) == 0 && g_string_equal(first->body, second->body) &&
                g_hash_table_size(first->parameters) == g_hash_table_size(second->parameters);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, first->parameters);
    for (gpointer name, value, other; same && g_hash_table_iter_next(&iterator, &name, &value);)
        same = g_hash_table_lookup_extended(second->parameters, name, NULL, &other) && g_strcmp0(value, other) == 0;
    return same;
}

/* A reply is as good for all who had asked the same before work on it began, so a crowd costs little more than one. */
static void share_reply(struct hs_http *http, const struct client *served)
{
    for (guint i = 0; i < http->clients->len; i++) {
        struct client *client = http->clients->pdata[i];
        if (client->phase == ANSWERING && client->phase_began <= served->answer_began &&
            ask_the_same(&client->exchange, &served->exchange) && hs_worker_cancel(http->worker, client)) {
            hs_reply(&client->exchange, served->exchange.content_type, g_bytes_ref(served->exchange.reply));
            enter(client, WRITING);
            mhd.MHD_resume_connection(client->connection);
        }
    }
}

static void take_back(struct hs_http *http, struct client *client)
{
    unsigned waiting = 0;
    for (guint i = 0; i < http->clients->len; i++)
        waiting += ((struct client *)http->clients->pdata[i])->phase == WAITING;
    if (!client->exchange.status && waiting >= MOST_WAITING)
        hs_reply_error(&client->exchange, MHD_HTTP_TOO_MANY_REQUESTS, "%u requests are waiting already", waiting);
    if (client->exchange.status) {
        enter(client, WRITING);
        mhd.MHD_resume_connection(client->connection);
        if (client->exchange.status == MHD_HTTP_OK && !client->exchange.wait_seconds)
            share_reply(http, client);
    } else {
        enter(client, WAITING);
        hs_worker_add(http->worker, client, client->exchange.wait_seconds);
    }
}

/* A client that has only stopped sending still wants its reply, unless that is a long way off. */
static bool has_left(const struct client *client)
{
    struct pollfd watch = {client->descriptor, client->phase == WAITING ? POLLRDHUP : 0, 0};
    return poll(&watch, 1, 0) > 0;
}

/* libmicrohttpd's own time-out starts again with each byte, so a client could hold its place for ever. */
static void enforce_limits(struct hs_http *http)
{
    bool crowded = http->clients->len >= MOST_CLIENTS;
    size_t unread = 0;
    g_autoptr(GHashTable) kept_replies = g_hash_table_new(NULL, NULL);
    for (guint i = http->clients->len; i-- > 0;) {
        struct client *client = http->clients->pdata[i];
        double seconds = (double)(g_get_monotonic_time() - client->phase_began) / G_USEC_PER_SEC;
        bool must_go = false;
        if (client->phase == READING) {
            must_go = seconds > (crowded ? TICK_MILLISECONDS / 1000.0 : REQUEST_SECONDS);
        } else if (client->phase == WRITING) {
            GBytes *reply = client->exchange.reply;
            must_go = seconds > (crowded ? 1 : REPLY_SECONDS) ||
                      (unread > MOST_UNREAD_BYTES && !g_hash_table_contains(kept_replies, reply));
            if (!must_go && g_hash_table_add(kept_replies, reply))
                unread += g_bytes_get_size(reply);
        } else if (is_suspended(client)) {
            must_go = has_left(client) && hs_worker_cancel(http->worker, client);
        }
        if (must_go)
            dismiss(client);
    }
}

static gpointer move_bytes(gpointer context)
{
    struct hs_http *http = context;
    struct pollfd watches[] = {{mhd.MHD_get_daemon_info(http->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd, POLLIN, 0},
                               {http->wake_up, POLLIN, 0}};
    while (!g_atomic_int_get(&http->stopping)) {
        eventfd_t count;
        eventfd_read(http->wake_up, &count);
        for (struct client *client; (client = g_async_queue_try_pop(http->answered));)
            take_back(http, client);
        enforce_limits(http);
        bool was_full = http->clients->len >= MOST_CLIENTS;
        mhd.MHD_run(http->daemon);

        MHD_UNSIGNED_LONG_LONG wanted = TICK_MILLISECONDS;
        mhd.MHD_get_timeout(http->daemon, &wanted);
        if (was_full && http->clients->len < MOST_CLIENTS)
            wanted = 0; /* only the next run takes up accepting again */
        bool idle = !http->clients->len && wanted > 0;
        if (!g_atomic_int_get(&http->stopping))
            poll(watches, G_N_ELEMENTS(watches), idle ? -1 : (int)MIN(wanted, TICK_MILLISECONDS));
    }
    return NULL;
}

static bool start(struct hs_http *http, int descriptor, GError **error)
{
    http->wake_up = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    int copy = http->wake_up < 0 ? -1 : fcntl(descriptor, F_DUPFD_CLOEXEC, 0); /* libmicrohttpd closes it */
    if (copy >= 0)
        http->daemon = mhd.MHD_start_daemon(
            MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL, handle, http, MHD_OPTION_LISTEN_SOCKET, copy,
            MHD_OPTION_CONNECTION_LIMIT, (unsigned)MOST_CLIENTS, MHD_OPTION_CONNECTION_MEMORY_LIMIT,
            (size_t)MOST_HEADER_BYTES, MHD_OPTION_NOTIFY_CONNECTION, note_connection, http, MHD_OPTION_END);
    if (!http->daemon)
        return hs_fail(error, "--listen: cannot start the server: %s", g_strerror(errno));
    http->worker = hs_worker_start(answer, http, error);
    http->thread = http->worker ? hs_thread_start("heapsip-listen", move_bytes, http, error) : NULL;
    return http->thread;
}

struct hs_http *hs_http_start(int descriptor, struct hs_http_handlers handlers, GError **error)
{
    if (!hs_http_load(error))
        return NULL;
    struct hs_http *http = g_new(struct hs_http, 1);
    *http = (struct hs_http){
        .handlers = handlers, .answered = g_async_queue_new(), .clients = g_ptr_array_new_with_free_func(free_client)};
    if (!start(http, descriptor, error))
        g_clear_pointer(&http, hs_http_stop);
    return http;
}

void hs_http_stop(struct hs_http *http)
{
    g_atomic_int_set(&http->stopping, true);
    if (http->thread) {
        eventfd_write(http->wake_up, 1);
        g_thread_join(http->thread);
    }
    if (http->worker)
        hs_worker_stop(http->worker);
    for (guint i = 0; i < http->clients->len; i++)
        dismiss(http->clients->pdata[i]);
    if (http->daemon)
        mhd.MHD_stop_daemon(http->daemon);
    if (http->wake_up >= 0)
        close(http->wake_up);
    g_ptr_array_unref(http->clients);
    g_async_queue_unref(http->answered);
    g_free(http);
}
