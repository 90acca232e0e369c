/* The lines of a crash dump. They may be gigabytes long, so only the start of each is kept. */
#ifndef HS_HOLDERS_ERLANG_STREAM_H
#define HS_HOLDERS_ERLANG_STREAM_H

#include <stdint.h>
#include <zlib.h>

#include "exporter/base/error.h"

struct hs_dump_stream {
    gzFile file;
    uint64_t file_size;
    char buffer[1 << 16];
    const char *next, *limit;
    char line[1200]; /* without its line end; the longest atom fits */
    bool whole;      /* the file did not end inside it */
};

/* Errors give the cause alone. Close the stream in any case. */
bool hs_dump_stream_open(struct hs_dump_stream *stream, const char *path, GError **error);
bool hs_dump_stream_close(struct hs_dump_stream *stream, GError **error);
/* Whether `text` is near the start of the file. This spares reading an endless first line of something else. */
bool hs_dump_stream_opens_with(struct hs_dump_stream *stream, const char *text);
/* In a line of `terms`, an atom is written raw after its length, and may hold line ends. False at the end. */
bool hs_dump_stream_next(struct hs_dump_stream *stream, bool terms);

#endif
