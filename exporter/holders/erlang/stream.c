#include "exporter/holders/erlang/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "exporter/base/text.h"

enum { MAX_ATOM_DIGITS = 3 };

bool hs_dump_stream_open(struct hs_dump_stream *stream, const char *path, GError **error)
{
    int descriptor = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (descriptor < 0 || fstat(descriptor, &status) != 0)
        return hs_fail(error, "%s", g_strerror(errno));
    stream->file_size = (uint64_t)status.st_size;
    stream->file = gzdopen(descriptor, "r");
    return !S_ISDIR(status.st_mode) || hs_fail(error, "is a folder; give a process id or an Erlang crash dump");
}

bool hs_dump_stream_close(struct hs_dump_stream *stream, GError **error)
{
    if (!stream->file)
        return true;
    hs_progress("Reading", 1, 1);
    int code;
    const char *message = gzerror(stream->file, &code), *cause = strstr(message, ": ");
    /* Z_BUF_ERROR is a cut file. */
    bool sound = code == Z_OK || code == Z_BUF_ERROR || hs_fail(error, "%s", cause ? cause + 2 : message);
    gzclose(stream->file);
    return sound;
}

static bool has_more(struct hs_dump_stream *stream)
{
    if (stream->next != stream->limit)
        return true;
    int got = gzread(stream->file, stream->buffer, sizeof stream->buffer);
    stream->next = stream->buffer;
    stream->limit = stream->buffer + MAX(got, 0);
    hs_progress("Reading", (uint64_t)gzoffset(stream->file), stream->file_size);
    return got > 0;
}

bool hs_dump_stream_opens_with(struct hs_dump_stream *stream, const char *text)
{
    return has_more(stream) && memmem(stream->next, (size_t)(stream->limit - stream->next), text, strlen(text));
}

static size_t read_plain_line(struct hs_dump_stream *stream)
{
    size_t length = 0;
    while (!stream->whole && has_more(stream)) {
        const char *end = memchr(stream->next, '\n', (size_t)(stream->limit - stream->next));
        size_t kept = MIN((size_t)((end ?: stream->limit) - stream->next), sizeof stream->line - 1 - length);
        memcpy(stream->line + length, stream->next, kept);
        length += kept;
        stream->whole = end != NULL;
        stream->next = end ? end + 1 : stream->limit;
    }
    return length;
}

/* An atom is `A`, its length in hexadecimal, a colon and its bytes, where a term can begin. A heap line begins with
 * an address, which has more digits than any atom's length. */
static size_t read_term_line(struct hs_dump_stream *stream)
{
    size_t length = 0, atom_bytes = 0, raw_bytes = 0;
    int digits = -1;
    for (char previous = ':'; has_more(stream);) {
        char byte = *stream->next++;
        if (byte == '\n' && !raw_bytes) {
            stream->whole = true;
            break;
        }
        if (length < sizeof stream->line - 1)
            stream->line[length++] = byte;
        if (raw_bytes) {
            raw_bytes--;
            byte = 0;
        } else if (digits >= 0 && digits < MAX_ATOM_DIGITS && g_ascii_isxdigit(byte)) {
            atom_bytes = atom_bytes * 16 + (size_t)g_ascii_xdigit_value(byte);
            digits++;
        } else {
            raw_bytes = digits > 0 && byte == ':' ? atom_bytes : 0;
            digits = byte == 'A' && (previous == ':' || previous == ',' || previous == '|' || previous == 'l') ? 0 : -1;
            atom_bytes = 0;
        }
        previous = byte;
    }
    return length;
}

bool hs_dump_stream_next(struct hs_dump_stream *stream, bool terms)
{
    if (!has_more(stream))
        return false;
    stream->whole = false;
    stream->line[terms ? read_term_line(stream) : read_plain_line(stream)] = 0;
    g_strchomp(stream->line);
    return true;
}
