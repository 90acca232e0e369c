#include "profiler/runtime/python/layout.h"

#include "profiler/ledger/names.h"
#include "profiler/unwind/reader.h"

static const struct hs_python_layout layouts[] = {
    {8, 0, {176, 24, -1}, {32, 24, 104, 0}, {176, 112, 104, 40, 120}, {48, 72, 2}, {0, 0}},
    {9, 0, {176, 24, -1}, {32, 24, 104, 0}, {176, 112, 104, 40, 120}, {48, 72, 2}, {0, 0}},
    {10, 0, {176, 24, -1}, {32, 24, 96, 0}, {176, 112, 104, 40, 120}, {48, 72, 2}, {0, 0}},
    {11, 0, {152, 56, 8}, {32, 48, 56, 68}, {184, 128, 112, 72, 136}, {48, 72, 2}, {0, 0}},
    {12, 0, {136, 56, 0}, {0, 8, 56, 70}, {192, 128, 112, 68, 136}, {40, 56, 2}, {0, 0}},
    {13, 0, {152, 72, -1}, {0, 8, 56, 70}, {200, 128, 112, 68, 136}, {40, 56, 2}, {0, 0}},
    {14, 0, {152, 72, -1}, {0, 8, 56, 74}, {208, 128, 112, 68, 136}, {40, 56, 2}, {0, 0}},
    {15, 0, {176, 72, -1}, {0, 8, 56, 74}, {208, 128, 112, 68, 136}, {40, 56, 2}, {0, 0}},
    {13, 16, {152, 72, -1}, {0, 8, 56, 70}, {216, 144, 128, 84, 152}, {56, 72, 2}, {0, 0}},
    {14, 16, {152, 72, -1}, {0, 8, 56, 78}, {232, 144, 128, 84, 152}, {56, 72, 8}, {224, 72}},
    {15, 16, {176, 72, -1}, {0, 8, 56, 78}, {232, 144, 128, 84, 152}, {56, 72, 8}, {224, 72}},
};

/* These offsets are past the longer header. */
enum { OBJECT_LENGTH = 16, BYTES_CONTENTS = 32, STRING_STATE = 32, TYPE_SIZE = 32, TYPE_MEMBERS = 240 };
enum { STRING_WIDTH = 7, STRING_IS_COMPACT = 1 << 3, STRING_IS_ASCII = 1 << 4, CODE_UNIT = 2 };

struct member {
    const char *name;
    int type;
    intptr_t offset;
    int flags;
    const char *description;
};

static bool has_member(uintptr_t type, const char *name, intptr_t offset)
{
    for (const struct member *member = (const struct member *)HS_POINTER(type, TYPE_MEMBERS); member && member->name;
         member++)
        if (strcmp(member->name, name) == 0)
            return member->offset == offset;
    return false;
}

/* Builds that trace references have longer object headers, and fail the first test. */
static bool agrees(const struct hs_python_layout *layout, uintptr_t type)
{
    type += layout->header;
    return HS_POINTER(type, TYPE_SIZE) == layout->code.size &&
           has_member(type, layout->minor >= 11 ? "co_qualname" : "co_name", layout->code.name) &&
           has_member(type, "co_filename", layout->code.file) &&
           has_member(type, "co_firstlineno", layout->code.first_line);
}

const struct hs_python_layout *hs_python_layout(const char *version, bool is_free_threaded, uintptr_t code_type)
{
    if (strncmp(version, "3.", 2) != 0)
        return NULL;
    unsigned minor = 0;
    for (version += 2; *version >= '0' && *version <= '9'; version++)
        minor = minor * 10 + (unsigned)(*version - '0');
    version += strspn(version, ".0123456789");
    if (*version == 'a' || *version == 'b') /* layouts change until the first release candidate */
        return NULL;
    for (const struct hs_python_layout *layout = layouts; layout < layouts + HS_COUNT(layouts); layout++)
        if (layout->minor == minor && (layout->header > 0) == is_free_threaded)
            return agrees(layout, code_type) ? layout : NULL;
    return NULL;
}

/* Up to 3.9: pairs of steps, in bytes of code and in lines, that lead to the start of each line. */
static int64_t lines_by_starts(struct hs_reader table, int64_t offset)
{
    int64_t lines = 0;
    for (; table.end - table.at >= 2 && (offset -= table.at[0]) >= 0; table.at += 2)
        lines += (int8_t)table.at[1];
    return lines;
}

/* 3.10: pairs of a run's length and its step in lines. */
static int64_t lines_by_runs(struct hs_reader table, int64_t offset)
{
    int64_t lines = 0;
    for (; table.end - table.at >= 2 && offset >= 0; table.at += 2) {
        offset -= table.at[0];
        lines += (int8_t)table.at[1] == INT8_MIN ? 0 : (int8_t)table.at[1];
    }
    return lines;
}

/* Six bits a byte, the lowest first, with the sign in the lowest of all. */
static int64_t signed_step(struct hs_reader table)
{
    uint64_t value = 0, byte = 0x40;
    for (unsigned shift = 0; shift < 36 && (byte & 0x40); shift += 6) {
        byte = hs_read_fixed(&table, 1);
        value |= (byte & 0x3f) << shift;
    }
    return value & 1 ? -(int64_t)(value >> 1) : (int64_t)(value >> 1);
}

/* From 3.11: an entry starts at each byte with the top bit set, which also holds its form and its length. */
static int64_t lines_by_locations(struct hs_reader table, int64_t offset)
{
    enum { SAME_LINE = 10, NO_COLUMNS = 13, LONG = 14 };
    int64_t lines = 0;
    while (table.at < table.end && offset >= 0) {
        uint8_t byte = *table.at++, form = byte >> 3 & 15;
        offset -= CODE_UNIT * ((byte & 7) + 1);
        if (form == NO_COLUMNS || form == LONG)
            lines += signed_step(table);
        else if (form > SAME_LINE && form < NO_COLUMNS)
            lines += form - SAME_LINE;
        while (table.at < table.end && !(*table.at & 0x80))
            table.at++;
    }
    return lines;
}

/* Outer frames stay where they are from sample to sample, and a table is read from its start. An entry is one word: the
 * lines below 48 bits of a hash. A table is known by its place, its length and both its ends, since it may be freed. */
static int64_t remembered_lines(struct hs_reader table, int64_t offset)
{
    enum { CACHE_BITS = 9 };
    static HS_LARGE uint64_t cache[1 << CACHE_BITS];
    uint64_t first, last, length = (uint64_t)(table.end - table.at);
    if (length < 2 * sizeof first)
        return lines_by_locations(table, offset);
    memcpy(&first, table.at, sizeof first);
    memcpy(&last, table.end - sizeof last, sizeof last);
    uint64_t hash =
        hs_mix(hs_mix(hs_mix(hs_mix(0, (uintptr_t)table.at), length << 32 ^ (uint64_t)offset), first), last);
    uint64_t *place = &cache[hash >> (64 - CACHE_BITS)], entry = HS_LOAD(*place);
    if ((entry ^ hash) <= UINT16_MAX)
        return (int16_t)entry;
    int64_t lines = lines_by_locations(table, offset);
    if (lines == (int16_t)lines)
        HS_STORE(*place, (hash & ~(uint64_t)UINT16_MAX) | (uint16_t)lines);
    return lines;
}

/* From 3.14, each thread of a free-threaded build runs a copy of the byte code. */
static uintptr_t first_instruction(const struct hs_python_layout *layout, uintptr_t frame, uintptr_t code)
{
    enum { FIRST_COPY = 8 };
    int32_t copy = layout->copies.in_frame ? HS_FIELD(int32_t, frame, layout->copies.in_frame) : 0;
    if (copy <= 0)
        return code + layout->code.size;
    return HS_POINTER(HS_POINTER(code, layout->copies.in_code), FIRST_COPY + (size_t)copy * sizeof code);
}

static int64_t lines_past_first(const struct hs_python_layout *layout, uintptr_t frame, uintptr_t code)
{
    uintptr_t bytes = HS_POINTER(code, layout->code.lines);
    if (!hs_may_be_pointer(bytes))
        return 0;
    bytes += layout->header;
    const uint8_t *start = (const uint8_t *)bytes + BYTES_CONTENTS;
    struct hs_reader table = {start, start + HS_POINTER(bytes, OBJECT_LENGTH), false};
    if (layout->minor >= 11)
        return remembered_lines(
            table, (int64_t)(HS_POINTER(frame, layout->frame.position) - first_instruction(layout, frame, code)));
    int64_t position = HS_FIELD(int32_t, frame, layout->frame.position);
    return layout->minor == 10 ? lines_by_runs(table, position * CODE_UNIT) : lines_by_starts(table, position);
}

/* As UTF-8. The buffer is needed unless the string is ASCII. */
static const char *text_of(const struct hs_python_layout *layout, uintptr_t string, char *buffer, size_t capacity)
{
    uint32_t state = hs_may_be_pointer(string) ? HS_FIELD(uint32_t, string, layout->header + STRING_STATE) : 0;
    state >>= layout->string.width_shift;
    size_t width = state & STRING_WIDTH;
    if (!(state & STRING_IS_COMPACT) || width > sizeof(uint32_t))
        return "?";
    if (state & STRING_IS_ASCII)
        return (const char *)string + layout->string.ascii_letters;
    if (!buffer)
        return NULL;
    char *end = buffer;
    size_t length = HS_POINTER(string, layout->header + OBJECT_LENGTH);
    for (size_t i = 0; i < length && end + HS_LONGEST_LETTER < buffer + capacity; i++) {
        uint32_t letter = 0;
        memcpy(&letter, (const char *)string + layout->string.other_letters + i * width, width);
        end = hs_script_put_letter(end, letter);
    }
    *end = '\0';
    return buffer;
}

static HS_COLD uint64_t frame_beyond_ascii(const struct hs_python_layout *layout, uintptr_t code, uint32_t line)
{
    char name[160], file[400];
    return hs_script_frame(text_of(layout, HS_POINTER(code, layout->code.name), name, sizeof name),
                           text_of(layout, HS_POINTER(code, layout->code.file), file, sizeof file), line);
}

uint64_t hs_python_frame(const struct hs_python_layout *layout, uintptr_t frame, uintptr_t code)
{
    int64_t signed_line = HS_FIELD(int32_t, code, layout->code.first_line) + lines_past_first(layout, frame, code);
    uint32_t line = (uint32_t)HS_MAX(signed_line, 0);
    const char *name = text_of(layout, HS_POINTER(code, layout->code.name), NULL, 0);
    const char *file = text_of(layout, HS_POINTER(code, layout->code.file), NULL, 0);
    return name && file ? hs_script_frame(name, file, line) : frame_beyond_ascii(layout, code, line);
}
