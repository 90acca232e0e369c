/* Transfers through the system's curl command, since a static program cannot load libcurl. Any user can read a
 * command's arguments, so curl gets its options on standard input. They are ones that curl 7.29 has. */
#include "exporter/http/transfer.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* curl's descriptors. The last is a pipe, so that we can end an answer at its limit. The others are files in memory. */
enum { OPTIONS, OUTCOME, COMPLAINT, SENT_BODY, RECEIVED_HEAD, RECEIVED_BODY, DESCRIPTORS };
/* From curl(1). Before 7.62, a certificate for another name had a status of its own. */
enum { EXIT_WRONG_NAME = 51, EXIT_UNTRUSTED = 60, EXIT_TOO_LARGE = 63 };
enum { TICK_MILLISECONDS = 250 };

bool hs_client_load(GError **error)
{
    g_autofree char *program = g_find_program_in_path("curl");
    return program || hs_fail(error, "this build of heapsip uses the system's libcurl through the command curl, which "
                                     "is not on the PATH; install the package curl");
}

static void add_text(GString *options, const char *name, const char *value)
{
    g_autoptr(GString) quoted = g_string_new(value);
    g_string_replace(quoted, "\\", "\\\\", 0);
    g_string_replace(quoted, "\"", "\\\"", 0);
    g_string_replace(quoted, "\n", "\\n", 0);
    g_string_append_printf(options, "%s \"%s\"\n", name, quoted->str);
}

static GString *options_for(const struct hs_transfer *transfer)
{
    const struct hs_request *request = transfer->request;
    GString *options = g_string_new("silent\nshow-error\ngloboff\n");
    add_text(options, "url", request->url);
    add_text(options, "user-agent", HS_USER_AGENT);
    add_text(options, "write-out", "%{http_code} %{content_type}");
    g_string_append_printf(options, "connect-timeout %d\nmax-time %ld\n", HS_CONNECT_SECONDS,
                           (long)request->seconds + 1);
    g_string_append_printf(options, "dump-header /proc/self/fd/%d\noutput /proc/self/fd/%d\n", RECEIVED_HEAD,
                           RECEIVED_BODY);
    for (guint i = 0; i < transfer->headers->len; i++)
        add_text(options, "header", transfer->headers->pdata[i]);
    if (transfer->direct)
        add_text(options, "noproxy", "*");
    if (transfer->ca_file) {
        add_text(options, "cacert", transfer->ca_file);
        add_text(options, "capath", "/dev/null"); /* or the system's folder is trusted too */
    }
    if (request->body)
        g_string_append_printf(options, "data-binary @/proc/self/fd/%d\n", SENT_BODY);
    else /* curl keeps the Authorization header from other hosts. */
        g_string_append_printf(options, "location\nmax-redirs %d\nproto-redir \"=%s\"\nmax-filesize %zu\n",
                               HS_MOST_REDIRECTS, transfer->secure ? "https" : "http,https",
                               request->most_answer_bytes);
    return options;
}

static bool fill(int file, const void *data, size_t size)
{
    return pwrite(file, data, size, 0) == (ssize_t)size;
}

static char *text_of(int file)
{
    size_t size = (size_t)MAX(lseek(file, 0, SEEK_END), 0);
    char *text = g_malloc0(size + 1);
    G_GNUC_UNUSED ssize_t got = pread(file, text, size, 0);
    return text;
}

/* Leaves our ends in `files`, also after an error. */
static bool start(const struct hs_transfer *transfer, int *files, GPid *child, GError **error)
{
    g_autoptr(GString) options = options_for(transfer);
    GBytes *body = transfer->request->body;
    bool ready = true;
    for (int i = 0; ready && i < RECEIVED_BODY; i++)
        ready = (files[i] = memfd_create("curl", MFD_CLOEXEC)) >= 0;
    int ends[2];
    if (!ready || !fill(files[OPTIONS], options->str, options->len) ||
        (body && !fill(files[SENT_BODY], g_bytes_get_data(body, NULL), g_bytes_get_size(body))) ||
        pipe2(ends, O_CLOEXEC) != 0)
        return hs_fail(error, "cannot start curl: %s", g_strerror(errno));
    files[RECEIVED_BODY] = ends[0];

    static const char *const command[] = {"curl", "-q", "--config", "-", NULL}; /* -q leaves out ~/.curlrc */
    const int sources[] = {files[SENT_BODY], files[RECEIVED_HEAD], ends[1]};
    const int targets[] = {SENT_BODY, RECEIVED_HEAD, RECEIVED_BODY};
    bool started = g_spawn_async_with_pipes_and_fds(
        NULL, command, NULL, G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD, NULL, NULL, files[OPTIONS],
        files[OUTCOME], files[COMPLAINT], sources, targets, G_N_ELEMENTS(targets), child, NULL, NULL, NULL, error);
    close(ends[1]);
    return started;
}

/* True once curl has ended. False if it is to be stopped. */
static bool receive(struct hs_transfer *transfer, int pipe_end)
{
    const struct hs_request *request = transfer->request;
    while (!transfer->too_large && !(request->cancelled && g_atomic_int_get(request->cancelled))) {
        if (poll(&(struct pollfd){pipe_end, POLLIN, 0}, 1, TICK_MILLISECONDS) <= 0)
            continue;
        char piece[16 << 10];
        ssize_t size = TEMP_FAILURE_RETRY(read(pipe_end, piece, sizeof piece));
        if (size <= 0)
            return size == 0;
        size_t room = request->most_answer_bytes - transfer->received->len;
        g_string_append_len(transfer->received, piece, (gssize)MIN((size_t)size, room));
        transfer->too_large = (size_t)size > room;
    }
    return false;
}

/* Only a number of seconds is understood, not a date. */
static double retry_after_seconds(const char *head)
{
    static const char name[] = "\nRetry-After:";
    const char *line = strcasestr(head, name);
    return line ? (double)g_ascii_strtoull(line + strlen(name), NULL, 10) : 0;
}

/* The exit status is taken from curl's complaint, because waitpid gives none where SIGCHLD is ignored. */
static bool read_outcome(const int *files, struct hs_transfer *transfer, struct hs_response *answer, GError **error)
{
    g_autofree char *outcome = text_of(files[OUTCOME]), *complaint = text_of(files[COMPLAINT]);
    g_autofree char *head = text_of(files[RECEIVED_HEAD]);
    char *type;
    answer->status = (int)strtol(outcome, &type, 10);
    answer->retry_after_seconds = retry_after_seconds(head);
    transfer->content_type = g_strdup(g_strchug(type));

    static const char prefix[] = "curl: (";
    char *cause = strstr(complaint, prefix);
    if (!cause)
        return answer->status || hs_fail(error, "curl ended without an answer%s%s", *complaint ? ": " : "",
                                         g_strdelimit(g_strchomp(complaint), "\n", ' '));
    long status = strtol(cause + strlen(prefix), &cause, 10);
    answer->untrusted = status == EXIT_UNTRUSTED || status == EXIT_WRONG_NAME;
    transfer->too_large |= status == EXIT_TOO_LARGE;
    cause += strspn(cause, ") ");
    return hs_fail(error, "%.*s", (int)strcspn(cause, "\n"), cause);
}

bool hs_transfer_perform(struct hs_transfer *transfer, struct hs_response *answer, GError **error)
{
    int files[DESCRIPTORS];
    memset(files, -1, sizeof files);
    GPid child = 0;
    bool complete = start(transfer, files, &child, error);
    if (complete) {
        /* While curl holds the pipe open, its id is not another process's. */
        if (!receive(transfer, files[RECEIVED_BODY]) && poll(&(struct pollfd){files[RECEIVED_BODY], 0, 0}, 1, 0) == 0)
            kill(child, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
        complete = read_outcome(files, transfer, answer, error);
    }
    for (int i = 0; i < DESCRIPTORS && files[i] >= 0; i++)
        close(files[i]);
    return complete;
}
