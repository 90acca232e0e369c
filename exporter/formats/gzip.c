#include "exporter/formats/gzip.h"

#include <stdint.h>
#include <string.h>
#define ZLIB_CONST
#include <zlib.h>

enum { GZIP_WINDOW_BITS = 16 + MAX_WBITS, MEMORY_LEVEL = 8, SCRATCH_BYTES = 64 * 1024 };

bool hs_is_gzip(const void *data, size_t size)
{
    return size >= 2 && memcmp(data, "\x1f\x8b", 2) == 0;
}

struct hs_packer {
    z_stream stream;
    GString *packed;
    /* zlib is slow on parts of a few bytes. */
    size_t waiting;
    uint8_t input[SCRATCH_BYTES], output[SCRATCH_BYTES];
};

struct hs_packer *hs_packer_new(void)
{
    struct hs_packer *packer = g_new0(struct hs_packer, 1);
    packer->packed = g_string_new(NULL);
    if (deflateInit2(&packer->stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, MEMORY_LEVEL, Z_DEFAULT_STRATEGY) !=
        Z_OK)
        g_error("no memory to compress");
    return packer;
}

static void deflate_waiting(struct hs_packer *packer, int flush)
{
    z_stream *stream = &packer->stream;
    stream->next_in = packer->input;
    stream->avail_in = (uInt)packer->waiting;
    packer->waiting = 0;
    do {
        stream->next_out = packer->output;
        stream->avail_out = SCRATCH_BYTES;
        deflate(stream, flush);
        g_string_append_len(packer->packed, (const char *)packer->output, SCRATCH_BYTES - stream->avail_out);
    } while (stream->avail_out == 0);
}

void hs_packer_add(struct hs_packer *packer, const void *data, size_t size)
{
    for (size_t done = 0, part; done < size; done += part) {
        part = MIN(size - done, SCRATCH_BYTES - packer->waiting);
        memcpy(packer->input + packer->waiting, (const uint8_t *)data + done, part);
        packer->waiting += part;
        if (packer->waiting == SCRATCH_BYTES)
            deflate_waiting(packer, Z_NO_FLUSH);
    }
}

GBytes *hs_packer_finish(struct hs_packer *packer)
{
    deflate_waiting(packer, Z_FINISH);
    deflateEnd(&packer->stream);
    size_t size = packer->packed->len;
    GBytes *bytes = g_bytes_new_take(g_realloc(g_string_free(packer->packed, false), size), size);
    g_free(packer);
    return bytes;
}

GBytes *hs_gzip(const void *data, size_t size)
{
    struct hs_packer *packer = hs_packer_new();
    hs_packer_add(packer, data, size);
    return hs_packer_finish(packer);
}

/* Fills `buffer`, and only counts what does not fit. */
static bool inflate_members(z_stream *stream, uint8_t *buffer, size_t capacity, size_t limit, size_t *total,
                            GError **error)
{
    uint8_t scratch[SCRATCH_BYTES];
    for (*total = 0;;) {
        uInt room = *total < capacity ? (uInt)(capacity - *total) : sizeof scratch;
        stream->next_out = *total < capacity ? buffer + *total : scratch;
        stream->avail_out = room;
        int status = inflate(stream, Z_NO_FLUSH);
        *total += room - stream->avail_out;
        if (*total > limit)
            return hs_fail(error, "inflates to more than the limit of %zu MiB", limit >> 20);
        if (status == Z_BUF_ERROR)
            return hs_fail(error, "is cut short: its gzip data ends early");
        if (status != Z_OK && status != Z_STREAM_END)
            return hs_fail(error, "has damaged gzip data: %s", stream->msg ? stream->msg : zError(status));
        if (status == Z_STREAM_END) {
            if (stream->avail_in == 0)
                return true;
            if (!hs_is_gzip(stream->next_in, stream->avail_in))
                return hs_fail(error, "has %u stray bytes after its gzip data", stream->avail_in);
            inflateReset(stream);
        }
    }
}

size_t hs_inflated_size(const void *data, size_t size)
{
    uint32_t stated = 0;
    if (size >= sizeof stated)
        memcpy(&stated, (const uint8_t *)data + size - sizeof stated, sizeof stated);
    return GUINT32_FROM_LE(stated);
}

GBytes *hs_gunzip(const void *data, size_t size, size_t limit, GError **error)
{
    if (size > G_MAXINT32) {
        (void)hs_fail(error, "is larger than the limit of %zu MiB", limit >> 20);
        return NULL;
    }
    /* Where the stated size is wrong, there is a second pass. */
    size_t stated = hs_inflated_size(data, size);
    for (size_t capacity = stated <= limit ? stated : 0, total;; capacity = total) {
        z_stream stream = {.next_in = data, .avail_in = (uInt)size};
        if (inflateInit2(&stream, GZIP_WINDOW_BITS) != Z_OK)
            g_error("no memory to inflate");
        g_autofree uint8_t *buffer = g_malloc(capacity + 1);
        bool whole = inflate_members(&stream, buffer, capacity, limit, &total, error);
        inflateEnd(&stream);
        if (!whole)
            return NULL;
        if (total <= capacity) {
            buffer[total] = '\0';
            return g_bytes_new_take(g_steal_pointer(&buffer), total);
        }
    }
}
