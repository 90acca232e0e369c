#include "exporter/holders/live/crystal.h"

#include <string.h>
#include <unistd.h>

#include "exporter/holders/live/code.h"

enum { LARGEST_NUMBER = 1 << 20, LARGEST_OBJECT = 1 << 16, MOST_PLACES = 16, LARGEST_SOURCE = 4 << 20 };
/* Other objects may be made between an allocation and its store, for the instance variables. */
enum { RECENT_ALLOCATIONS = 8, FARTHEST_ALLOCATION = 2048 };
enum { GRANULE = 16, STRING_NUMBER = 1, STRING_HEADER = 12 };

struct allocation {
    uint64_t address, callee;
    uint32_t size;
};

/* A store of a number that may be a class's. */
struct store {
    uint64_t address;
    struct allocation recent[RECENT_ALLOCATIONS];
};

struct numbered {
    GArray *stores;
    struct store found; /* the one that gave the class its name */
    struct hs_crystal_class class;
};

struct hs_crystal {
    const struct hs_heap *heap;
    struct hs_holders *strings;
    const struct hs_loaded *image;
    GHashTable *by_number; /* struct numbered */
    struct hs_crystal_class string;
    /* Most allocations are of objects that may hold pointers, so that function is called most often. */
    GHashTable *calls;
    uint64_t usual_callee;
    struct store next;
};

static void free_numbered(void *element)
{
    g_clear_pointer(&((struct numbered *)element)->stores, g_array_unref);
    g_free(element);
}

static size_t calls_of(const struct hs_crystal *crystal, uint64_t callee)
{
    return GPOINTER_TO_SIZE(g_hash_table_lookup(crystal->calls, GSIZE_TO_POINTER(callee)));
}

static void add_store(struct hs_crystal *crystal, uint64_t address, uint32_t number)
{
    struct numbered *numbered = g_hash_table_lookup(crystal->by_number, GUINT_TO_POINTER(number));
    if (!numbered) {
        numbered = g_new0(struct numbered, 1);
        numbered->stores = g_array_new(false, false, sizeof(struct store));
        g_hash_table_insert(crystal->by_number, GUINT_TO_POINTER(number), numbered);
    }
    crystal->next.address = address;
    if (numbered->stores->len < MOST_PLACES)
        g_array_append_val(numbered->stores, crystal->next);
    uint64_t callee = crystal->next.recent[0].callee;
    g_hash_table_insert(crystal->calls, GSIZE_TO_POINTER(callee), GSIZE_TO_POINTER(calls_of(crystal, callee) + 1));
    if (calls_of(crystal, callee) > calls_of(crystal, crystal->usual_callee))
        crystal->usual_callee = callee;
}

static void find_stores(void *context, uint64_t address, const uint8_t *code, size_t size)
{
    struct hs_crystal *crystal = context;
    struct allocation *recent = crystal->next.recent;
    for (size_t at = 0; at < size; at++) {
        uint32_t value;
        int64_t callee;
        if (hs_code_calls_with_constant(code + at, &value, &callee) && value >= sizeof value &&
            value <= LARGEST_OBJECT) {
            memmove(recent + 1, recent, (RECENT_ALLOCATIONS - 1) * sizeof *recent);
            recent[0] = (struct allocation){address + at, address + at + (uint64_t)callee, value};
        } else if (hs_code_stores_constant(code + at, &value) && value > STRING_NUMBER && value <= LARGEST_NUMBER &&
                   address + at - recent[0].address <= FARTHEST_ALLOCATION) {
            add_store(crystal, address + at, value);
        }
    }
}

struct hs_crystal *hs_crystal_new(const struct hs_heap *heap, struct hs_holders *strings)
{
    const struct hs_loaded *image = heap->gc_image ? hs_images_defining(heap->images, "__crystal_main") : NULL;
    if (!image)
        return NULL;
    struct hs_crystal *crystal = g_new(struct hs_crystal, 1);
    *crystal = (struct hs_crystal){.heap = heap,
                                   .strings = strings,
                                   .image = image,
                                   .by_number = g_hash_table_new_full(NULL, NULL, NULL, free_numbered),
                                   .string = {.name = "String", .image = image},
                                   .calls = g_hash_table_new(NULL, NULL)};
    hs_code_read(image, find_stores, crystal);
    return crystal;
}

void hs_crystal_free(struct hs_crystal *crystal)
{
    g_hash_table_unref(crystal->by_number);
    g_hash_table_unref(crystal->calls);
    g_free(crystal);
}

static char **source_lines(const char *path)
{
    struct stat status;
    int descriptor = hs_open_regular_file(path, 0, &status);
    if (descriptor < 0)
        return NULL;
    g_autofree char *text = status.st_size <= LARGEST_SOURCE ? g_malloc0((size_t)status.st_size + 1) : NULL;
    bool is_read = text && read(descriptor, text, (size_t)status.st_size) == status.st_size;
    close(descriptor);
    return is_read ? g_strsplit(text, "\n", -1) : NULL;
}

/* The class around a line that defines it or its constructor, going by indentation; NULL if the source is not there, or
 * has something else on that line. */
static char *class_in_source(const char *path, int line)
{
    g_auto(GStrv) lines = source_lines(path);
    if (!lines || line < 1 || (guint)line > g_strv_length(lines) ||
        !g_regex_match_simple("\\b(def initialize|class [A-Z])", lines[line - 1], G_REGEX_RAW, 0))
        return NULL;
    g_autoptr(GRegex) opening =
        g_regex_new("^ *(?:private |abstract )*(?:class|struct|module) ([A-Z][\\w:]*)", G_REGEX_RAW, 0, NULL);
    GString *name = g_string_new(NULL);
    for (size_t inside = SIZE_MAX; line-- > 0 && inside > 0;) {
        size_t indent = strspn(lines[line], " ");
        if (indent >= inside || !g_ascii_isalpha(lines[line][indent]))
            continue;
        inside = indent;
        g_autoptr(GMatchInfo) match = NULL;
        g_autofree char *part = g_regex_match(opening, lines[line], 0, &match) ? g_match_info_fetch(match, 1) : NULL;
        if (part)
            g_string_prepend(g_string_prepend(name, name->len ? "::" : ""), part);
    }
    return g_string_free(name, name->len == 0);
}

/* A symbol reads `Hash(Int32, String)@Hash(K, V)::new:…`, with or without a star before it. */
static char *class_in_symbol(const char *symbol)
{
    const char *end = symbol ? strstr(symbol, "::new") : NULL;
    if (!end || !strchr(":<", end[strlen("::new")]))
        return NULL;
    symbol += *symbol == '*';
    return g_strndup(symbol, MIN((size_t)(end - symbol), strcspn(symbol, "@")));
}

/* Where `new` was inlined, all that is left of it is its line. `is_whole` says that no other store can tell more. */
static char *class_at(const struct hs_crystal *crystal, uint64_t address, bool *is_whole)
{
    const struct hs_code_frames *code =
        hs_module_find_code(crystal->image->module, address, hs_loaded_effort(crystal->image));
    for (const struct hs_source_frame *frame = code->frames; frame < code->frames + code->count; frame++) {
        *is_whole = frame + 1 == code->frames + code->count;
        if (*is_whole)
            return class_in_symbol(frame->system_name ?: frame->name);
        if (g_strcmp0(frame->name, "new") != 0 || !frame->file)
            return NULL;
        if (g_str_has_suffix(frame->file, "/primitives.cr")) /* `allocate`, called by the next */
            continue;
        g_autofree char *file = g_path_get_basename(frame->file);
        int line = frame->start_line ?: frame->line;
        return class_in_source(frame->file, line) ?: g_strdup_printf("(class at %s:%d)", file, line);
    }
    return NULL;
}

static void name_class(struct hs_crystal *crystal, struct numbered *numbered)
{
    g_autoptr(GArray) stores = g_steal_pointer(&numbered->stores);
    for (guint i = 0; i < stores->len; i++) {
        const struct store *store = &g_array_index(stores, struct store, i);
        bool is_whole = false;
        g_autofree char *name = class_at(crystal, store->address, &is_whole);
        if (!name || (numbered->class.name && !is_whole))
            continue;
        numbered->found = *store;
        numbered->class = (struct hs_crystal_class){hs_holders_text(crystal->strings, "%s", name), crystal->image, 0};
        if (is_whole)
            return;
    }
}

/* libgc adds a byte, and another for the first objects of a thread. It rounds larger sizes up by as much as a third. */
static bool was_allocated_by(const struct hs_crystal *crystal, const struct hs_block *block,
                             const struct allocation *allocation)
{
    return block->size >= allocation->size &&
           block->size <= allocation->size + MAX(2 * GRANULE, allocation->size / 3) &&
           !(block->flags & HS_BLOCK_POINTER_FREE) == (allocation->callee == crystal->usual_callee);
}

/* A string has its number, its size in bytes and in characters, its bytes and a zero. */
static bool is_string(const struct hs_crystal *crystal, const struct hs_block *block, uint64_t first_word)
{
    uint64_t size = first_word >> 32, end = block->start + STRING_HEADER + size;
    struct hs_snapshot *snapshot = crystal->heap->snapshot;
    return block->flags & HS_BLOCK_POINTER_FREE && size > 0 && STRING_HEADER + size < block->size &&
           (uint32_t)hs_snapshot_word(snapshot, block->start + HS_WORD) <= size &&
           (uint8_t)(hs_snapshot_word(snapshot, end - end % HS_WORD) >> end % HS_WORD * 8) == 0;
}

struct hs_crystal_class *hs_crystal_class_of(struct hs_crystal *crystal, const struct hs_block *block,
                                             uint64_t first_word)
{
    uint32_t number = (uint32_t)first_word;
    if (!(block->flags & HS_BLOCK_COLLECTED))
        return NULL;
    if (number == STRING_NUMBER)
        return is_string(crystal, block, first_word) ? &crystal->string : NULL;
    struct numbered *numbered = g_hash_table_lookup(crystal->by_number, GUINT_TO_POINTER(number));
    if (numbered && numbered->stores)
        name_class(crystal, numbered);
    for (size_t i = 0; numbered && numbered->class.name && i < RECENT_ALLOCATIONS; i++)
        if (was_allocated_by(crystal, block, &numbered->found.recent[i]))
            return &numbered->class;
    return NULL;
}
