#include "exporter/holders/erlang/dump.h"

#include <string.h>

#include "exporter/holders/erlang/stream.h"

enum { LARGEST_HEAP_BINARY = 64, MAX_ENTRY_POINTS = 1024, LARGEST_BINARY_HEADER = 64 };
#define MAX_BYTES (UINT64_C(1) << 46)

struct reader {
    struct hs_crash_dump *dump;
    struct hs_dump_stream stream;
    const struct section *section;
    uint64_t word_bytes;
    GHashTable *processes; /* by their ids as text */
    struct hs_holder *holder, *literals;
    const char *subject; /* what follows the section's name */
    struct hs_binary *binary;
    uint64_t heap_bytes; /* of the process, by its lines that count words */

    /* Of the process whose terms are being read. Its heap lists what its stack reaches, then its mailbox, then its
     * dictionary, so the first term of a later place shows that this has begun. */
    GHashTable *entry_points[HS_ERLANG_PLACES];
    enum hs_erlang_place place;
    GHashTable *handles; /* the addresses of its Yc terms */
    GPtrArray *sliced;   /* the binaries that it reaches by a Ys term */
    uint64_t listed_bytes;
};

struct section {
    const char *name;
    bool terms;
    void (*begin)(struct reader *reader, const char *subject);
    void (*line)(struct reader *reader, const char *line);
    void (*end)(struct reader *reader);
};

static const char *after(const char *text, const char *prefix)
{
    return g_str_has_prefix(text, prefix) ? text + strlen(prefix) : NULL;
}

/* Reads hexadecimal digits and then `end`, and moves past both. */
static bool read_hex(const char **text, char end, uint64_t *number)
{
    char *rest;
    if (!g_ascii_isxdigit(**text))
        return false;
    *number = g_ascii_strtoull(*text, &rest, 16);
    *text = rest + (*rest != 0);
    return *rest == end;
}

static void add_field(struct reader *reader, const char *line, const char *name, uint64_t unit, uint64_t *sum)
{
    const char *text = after(line, name);
    guint64 number;
    if (text && g_ascii_string_to_unsigned(text, 10, 0, MAX_BYTES, &number, NULL))
        *sum += number * unit;
    else if (text)
        reader->dump->damaged_lines++;
}

static void preamble_line(struct reader *reader, const char *line)
{
    const char *slogan = after(line, "Slogan: ");
    if (slogan)
        reader->dump->result->slogan = hs_holders_text(reader->dump->result, "%s", slogan);
    if (after(line, "System version: ") && !strstr(line, "[64-bit]"))
        reader->word_bytes = 4;
}

static void memory_line(struct reader *reader, const char *line)
{
    add_field(reader, line, "total: ", 1, &reader->dump->result->memory.claimed);
    add_field(reader, line, "binary: ", 1, &reader->dump->result->binary_memory.claimed);
    add_field(reader, line, "atom: ", 1, &reader->dump->atom_bytes);
}

static void atom_table_line(struct reader *reader, const char *line)
{
    add_field(reader, line, "entries: ", 1, &reader->dump->atoms);
    add_field(reader, line, "limit: ", 1, &reader->dump->atom_limit);
}

static void begin_process(struct reader *reader, const char *id)
{
    reader->subject = hs_holders_text(reader->dump->result, "%s", id);
    reader->holder = g_hash_table_lookup(reader->processes, reader->subject);
    if (!reader->holder) {
        reader->holder = hs_holders_add(reader->dump->result, HS_HOLDER_PROCESS, id);
        g_hash_table_insert(reader->processes, (void *)reader->subject, reader->holder);
    }
}

static void process_line(struct reader *reader, const char *line)
{
    struct hs_holder *holder = reader->holder;
    const char *name = after(line, "Name: ") ?: holder->root == reader->subject ? after(line, "Spawned as: ") : NULL;
    if (name)
        holder->root = hs_holders_text(reader->dump->result, "%s %s", name, reader->subject);
    add_field(reader, line, "Memory: ", 1, &holder->erlang.own_bytes);
    add_field(reader, line, "BinVHeap: ", reader->word_bytes, &holder->erlang.virtual_heap);
    add_field(reader, line, "OldBinVHeap: ", reader->word_bytes, &holder->erlang.virtual_heap);
    holder->erlang.unlisted_bytes = holder->erlang.virtual_heap;
    static const char *const heaps[] = {"Stack+heap: ", "OldHeap: ", "Heap fragment data: "};
    for (size_t i = 0; i < G_N_ELEMENTS(heaps); i++)
        add_field(reader, line, heaps[i], reader->word_bytes, &reader->heap_bytes);
}

/* Releases before R16 write no `Memory:` line. */
static void end_process(struct reader *reader)
{
    if (!reader->holder->erlang.own_bytes && reader->heap_bytes) {
        reader->holder->erlang.own_bytes = reader->heap_bytes;
        reader->dump->unmeasured++;
    }
    reader->heap_bytes = 0;
}

static void begin_table(struct reader *reader, const char *owner_id)
{
    const char *id = hs_holders_text(reader->dump->result, "%s", owner_id);
    const struct hs_holder *owner = g_hash_table_lookup(reader->processes, id);
    reader->holder = hs_holders_add(reader->dump->result, HS_HOLDER_ETS, "ETS table");
    reader->holder->owner = owner ? owner->root : id;
}

static void table_line(struct reader *reader, const char *line)
{
    const char *name = after(line, "Name: ");
    if (name)
        reader->holder->root = hs_holders_text(reader->dump->result, "ETS table %s", name);
    add_field(reader, line, "Objects: ", 1, &reader->holder->blocks);
    add_field(reader, line, "Words: ", reader->word_bytes, &reader->holder->erlang.own_bytes);
}

static void add_entry_point(struct reader *reader, const char *line, enum hs_erlang_place place)
{
    if (line[0] == 'H' && g_hash_table_size(reader->entry_points[place]) < MAX_ENTRY_POINTS)
        g_hash_table_add(reader->entry_points[place], GSIZE_TO_POINTER(g_ascii_strtoull(line + 1, NULL, 16)));
}

static void mailbox_line(struct reader *reader, const char *line)
{
    add_entry_point(reader, line, HS_ERLANG_MAILBOX);
}

static void dictionary_line(struct reader *reader, const char *line)
{
    add_entry_point(reader, line, HS_ERLANG_DICTIONARY);
}

static struct hs_binary *binary_of(struct reader *reader, uint64_t id)
{
    struct hs_binary *binary = g_hash_table_lookup(reader->dump->by_id, &id);
    if (!binary) {
        binary = g_new(struct hs_binary, 1);
        *binary = (struct hs_binary){.id = id, .estimate = UINT64_MAX, .place = reader->place};
        g_hash_table_add(reader->dump->by_id, binary);
        g_ptr_array_add(reader->dump->binaries, binary);
    }
    return binary;
}

static void hold(struct reader *reader, struct hs_binary *binary, uint64_t offset, uint64_t size)
{
    binary->extent = MAX(binary->extent, offset + size);
    binary->used = MIN(binary->used + size, MAX_BYTES);
    if (binary->latest_holder == reader->holder)
        return;
    binary->latest_holder = reader->holder;
    if (binary->holder_count < HS_MAX_SHARERS)
        binary->holders[binary->holder_count] = reader->holder;
    binary->holder_count++;
}

static struct hs_handles *own_handles(const struct reader *reader, const struct hs_binary *binary)
{
    struct hs_handles *latest =
        binary->latest_handles ? &g_array_index(reader->dump->handles, struct hs_handles, binary->latest_handles - 1)
                               : NULL;
    return latest && latest->holder == reader->holder ? latest : NULL;
}

static void count_handle(struct reader *reader, struct hs_binary *binary, uint64_t size)
{
    if (!own_handles(reader, binary)) {
        g_array_append_vals(reader->dump->handles, &(struct hs_handles){.holder = reader->holder, .binary = binary}, 1);
        binary->latest_handles = reader->dump->handles->len;
    }
    struct hs_handles *handles = own_handles(reader, binary);
    handles->count++;
    handles->listed_bytes += size;
    reader->listed_bytes += size;
}

/* `Yc` is a handle of a binary: its id, an offset and a size, which from OTP 27 on are those of a slice. There, a
 * literal's bare reference has the address of the bytes for an offset. `Ys` is a sub-binary, whose first field is a
 * binary's id too, unless it is the address of a handle already listed or of a small binary on the heap. */
static void binary_term(struct reader *reader, uint64_t address, bool is_handle, const char *fields)
{
    uint64_t id, offset, size;
    bool is_whole = read_hex(&fields, ':', &id) && read_hex(&fields, ':', &offset) && read_hex(&fields, 0, &size);
    if (is_whole && is_handle && offset > id && offset - id <= LARGEST_BINARY_HEADER)
        offset = size = 0;
    if (!is_whole || offset > MAX_BYTES || size > MAX_BYTES) {
        reader->dump->damaged_lines++;
        return;
    }
    if (!is_handle && (g_hash_table_contains(reader->handles, GSIZE_TO_POINTER(id)) ||
                       (offset + size <= LARGEST_HEAP_BINARY && !g_hash_table_contains(reader->dump->by_id, &id))))
        return;
    struct hs_binary *binary = binary_of(reader, id);
    if (is_handle) {
        g_hash_table_add(reader->handles, GSIZE_TO_POINTER(address));
        count_handle(reader, binary, size);
    } else if (binary->latest_holder != reader->holder) {
        g_ptr_array_add(reader->sliced, binary);
    }
    hold(reader, binary, offset, size);
}

static void heap_line(struct reader *reader, const char *line)
{
    uint64_t address;
    if (!read_hex(&line, ':', &address))
        return;
    for (unsigned place = reader->place + 1; place < HS_ERLANG_PLACES; place++)
        if (g_hash_table_contains(reader->entry_points[place], GSIZE_TO_POINTER(address)))
            reader->place = place;
    if (line[0] == 'Y' && (line[1] == 'c' || line[1] == 's'))
        binary_term(reader, address, line[1] == 'c', line + 2);
}

/* The part of the virtual heap that no handle explains is the best measure of binaries known only by sub-binaries. */
static void end_heap(struct reader *reader)
{
    struct hs_erlang_holding *holding = &reader->holder->erlang;
    uint64_t surplus = holding->virtual_heap - MIN(holding->virtual_heap, reader->listed_bytes);
    for (guint i = reader->sliced->len; i-- > 0;)
        if (own_handles(reader, reader->sliced->pdata[i]))
            g_ptr_array_remove_index_fast(reader->sliced, i);
    for (guint i = 0; i < reader->sliced->len; i++) {
        struct hs_binary *binary = reader->sliced->pdata[i];
        binary->estimate = MIN(binary->estimate, surplus / reader->sliced->len);
    }
    holding->unlisted_bytes = reader->sliced->len ? 0 : surplus;

    g_ptr_array_set_size(reader->sliced, 0);
    g_hash_table_remove_all(reader->handles);
    for (int place = 0; place < HS_ERLANG_PLACES; place++)
        g_hash_table_remove_all(reader->entry_points[place]);
    reader->place = HS_ERLANG_STACK;
    reader->listed_bytes = 0;
}

static void begin_literals(struct reader *reader, G_GNUC_UNUSED const char *subject)
{
    if (!reader->literals)
        reader->literals = hs_holders_add(reader->dump->result, HS_HOLDER_LITERALS, "(persistent terms and literals)");
    reader->holder = reader->literals;
}

static void begin_binary(struct reader *reader, const char *subject)
{
    uint64_t id;
    reader->binary = read_hex(&subject, 0, &id) ? binary_of(reader, id) : NULL;
    reader->dump->damaged_lines += !reader->binary;
}

static void binary_line(struct reader *reader, const char *line)
{
    uint64_t size;
    if (reader->binary && read_hex(&line, ':', &size) && size <= MAX_BYTES) {
        reader->binary->size = size;
        reader->binary->sized = true;
    }
    reader->binary = NULL;
}

static const struct section sections[] = {
    {"=erl_crash_dump:", .line = preamble_line},
    {"=memory", .line = memory_line},
    {"=proc:", .begin = begin_process, .line = process_line, .end = end_process},
    {"=index_table:atom_tab", .line = atom_table_line},
    {"=ets:", .begin = begin_table, .line = table_line},
    {"=proc_messages:", .terms = true, .line = mailbox_line},
    {"=proc_dictionary:", .terms = true, .line = dictionary_line},
    {"=proc_stack:", .terms = true},
    {"=proc_heap:", .terms = true, .begin = begin_process, .line = heap_line, .end = end_heap},
    {"=persistent_terms", .terms = true},
    {"=literals", .terms = true, .begin = begin_literals, .line = heap_line, .end = end_heap},
    {"=binary:", .begin = begin_binary, .line = binary_line},
    {"", .terms = false},
};

static void enter_section(struct reader *reader, const char *line)
{
    if (reader->section && reader->section->end)
        reader->section->end(reader);
    reader->section = sections;
    while (!after(line, reader->section->name))
        reader->section++;
    if (reader->section->begin)
        reader->section->begin(reader, after(line, reader->section->name));
}

static bool read_sections(struct reader *reader, GError **error)
{
    struct hs_dump_stream *stream = &reader->stream;
    const char *first = "";
    while (!*first && hs_dump_stream_opens_with(stream, sections[0].name) && hs_dump_stream_next(stream, false))
        first = after(stream->line, "\xef\xbb\xbf") ?: stream->line;
    if (!after(first, sections[0].name))
        return hs_fail(error, "is not an Erlang crash dump: it does not start with `=erl_crash_dump:`");
    enter_section(reader, first);
    bool *cut = &reader->dump->result->cut;
    for (*cut = true; *cut && hs_dump_stream_next(stream, reader->section->terms);) {
        if (!stream->line[0])
            continue;
        /* Of a cut line, only a binary's size can be told to be complete. */
        if (strcmp(stream->line, "=end") == 0)
            *cut = false;
        else if (stream->line[0] == '=' && stream->whole)
            enter_section(reader, stream->line);
        else if (reader->section->line && (stream->whole || reader->section->line == binary_line))
            reader->section->line(reader, stream->line);
    }
    enter_section(reader, "");
    return true;
}

bool hs_crash_dump_read(struct hs_crash_dump *dump, const char *path, GError **error)
{
    g_autoptr(GHashTable) processes = g_hash_table_new(NULL, NULL), handles = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) sliced = g_ptr_array_new();
    struct reader reader = {
        .dump = dump, .word_bytes = 8, .processes = processes, .handles = handles, .sliced = sliced};
    for (int place = 0; place < HS_ERLANG_PLACES; place++)
        reader.entry_points[place] = g_hash_table_new(NULL, NULL);
    bool done = hs_dump_stream_open(&reader.stream, path, error) && read_sections(&reader, error);
    done = hs_dump_stream_close(&reader.stream, done ? error : NULL) && done;
    for (int place = 0; place < HS_ERLANG_PLACES; place++)
        g_hash_table_unref(reader.entry_points[place]);
    if (!done)
        g_prefix_error(error, "%s: ", path);
    return done;
}
