/* Reads the numbers of unwind tables within bounds. After an overrun all reads give 0, and `failed` stays set. */
#ifndef HS_UNWIND_READER_H
#define HS_UNWIND_READER_H

#include <string.h>

#include "profiler/arch/compiler.h"

struct hs_reader {
    const uint8_t *at, *end;
    bool failed;
};

/* Splits off the next `size` bytes. */
HS_INLINE struct hs_reader hs_read_part(struct hs_reader *reader, uint64_t size)
{
    if (size > (uint64_t)(reader->end - reader->at)) {
        reader->at = reader->end;
        reader->failed = true;
        return *reader;
    }
    reader->at += size;
    return (struct hs_reader){reader->at - size, reader->at, reader->failed};
}

HS_INLINE uint64_t hs_read_fixed(struct hs_reader *reader, size_t size)
{
    uint64_t value = 0;
    struct hs_reader part = hs_read_part(reader, size);
    if (!part.failed)
        memcpy(&value, part.at, size);
    return value;
}

static inline uint64_t hs_read_varying(struct hs_reader *reader, bool is_signed)
{
    uint64_t value = 0, byte;
    unsigned shift = 0;
    do {
        byte = hs_read_fixed(reader, 1);
        value |= (byte & 0x7f) << shift;
        shift += 7;
    } while ((byte & 0x80) && shift < 64);
    return is_signed && (byte & 0x40) && shift < 64 ? value | UINT64_MAX << shift : value;
}

HS_INLINE uint64_t hs_read_unsigned(struct hs_reader *reader)
{
    if (HS_LIKELY(reader->at < reader->end && *reader->at < 0x80))
        return *reader->at++;
    struct hs_reader rest = *reader; /* so that the caller's can stay in registers */
    uint64_t value = hs_read_varying(&rest, false);
    *reader = rest;
    return value;
}

HS_INLINE int64_t hs_read_signed(struct hs_reader *reader)
{
    return (int64_t)hs_read_varying(reader, true);
}

#endif
