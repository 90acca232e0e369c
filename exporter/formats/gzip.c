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

GBytes *hs_gzip(const void *data, size_t size)
{
    z_stream stream = {.next_in = data, .avail_in = (uInt)size};
    if (size > G_MAXINT32 ||
        deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
        g_error("no memory to compress %zu bytes", size);
    stream.avail_out = (uInt)deflateBound(&stream, size);
    uint8_t *packed = stream.next_out = g_malloc(stream.avail_out);
    deflate(&stream, Z_FINISH);
    deflateEnd(&stream);
    return g_bytes_new_take(g_realloc(packed, stream.total_out), stream.total_out);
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

/* The trailer's size is right for a whole file of one member. Any other file takes a second pass. */
static size_t guess_inflated_size(const uint8_t *data, size_t size, size_t limit)
{
    uint32_t stated = 0;
    if (size >= sizeof stated)
        memcpy(&stated, data + size - sizeof stated, sizeof stated);
    return GUINT32_FROM_LE(stated) <= limit ? GUINT32_FROM_LE(stated) : 0;
}

GBytes *hs_gunzip(const void *data, size_t size, size_t limit, GError **error)
{
    if (size > G_MAXINT32) {
        (void)hs_fail(error, "is larger than the limit of %zu MiB", limit >> 20);
        return NULL;
    }
    for (size_t capacity = guess_inflated_size(data, size, limit), total;; capacity = total) {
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
