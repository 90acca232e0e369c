/* A heap dump with its names before it, as `jeprof --raw` writes it: `--- symbol`, a line for each address, `---`,
 * `--- heap`, and the dump. */
#include <string.h>

#include "exporter/formats/heap_dump.h"
#include "exporter/formats/pprof.h"
#include "exporter/profile/allocators.h"
#include "exporter/symbols/demangle.h"

enum { MOST_INLINED = 256 };

static bool is_marker(const char *line, const char *word)
{
    return line && hs_take_text(&line, "---") && hs_take_text(&line, word) && !*line;
}

static bool is_symbolized(const struct hs_input *input)
{
    return is_marker(input->first_line, "symbol");
}

/* Stops after the marker of the dump. */
static bool read_symbols(struct hs_dump *dump, GHashTable *names, GError **error)
{
    hs_next_line(&dump->lines);
    for (const char *line; !is_marker(line = hs_next_line(&dump->lines), "");) {
        uint64_t address;
        if (line && hs_take_text(&line, "0x") && hs_take_number(&line, 16, &address))
            g_hash_table_insert(names, GSIZE_TO_POINTER(address), (gpointer)(line + strspn(line, " \t")));
        else if (!line || !strchr(line, '=')) /* such as `binary=server` */
            return hs_dump_refuse_line(dump, "a symbol", error);
    }
    const char *marker = hs_next_line(&dump->lines);
    return is_marker(marker, "heap") || is_marker(marker, "growth") ||
           hs_dump_refuse_line(dump, "the `--- heap`", error);
}

/* The names of inlined calls are joined by `--`, which C++ also has as an operator. */
static size_t name_length(const char *names)
{
    const char *end = names;
    while ((end = strstr(end, "--")) && end - names >= 8 && strncmp(end - 8, "operator", 8) == 0)
        end += 2;
    return end ? (size_t)(end - names) : strlen(names);
}

/* Our own names have no parameter list. */
static void cut_parameters(char *name)
{
    char *end = strrchr(name, ')');
    if (!end || (end[1] && strcmp(end, ") const") != 0))
        return;
    for (int open = 0; end > name; end--) {
        open += (*end == ')') - (*end == '(');
        if (open == 0) {
            *end = g_str_has_suffix(name, "operator()") ? '(' : '\0';
            return;
        }
    }
}

/* The outermost function comes first in `names`. */
static void name_location(struct hs_profile *profile, struct hs_location *location, const char *names)
{
    struct hs_line lines[MOST_INLINED], *innermost = lines + MOST_INLINED;
    while (*names && innermost > lines) {
        g_autofree char *symbol = g_strndup(names, name_length(names));
        names += strlen(symbol);
        names += *names ? strlen("--") : 0;
        g_autofree char *name = hs_demangle(symbol);
        cut_parameters(name);
        if (*name)
            *--innermost = (struct hs_line){hs_profile_add_function(profile, (struct hs_function){.name = name}), 0};
    }
    uint32_t count = lines + MOST_INLINED - innermost;
    if (count == 0)
        return;
    location->lines = memcpy(hs_profile_allocate(profile, count * sizeof *lines), innermost, count * sizeof *lines);
    location->line_count = count;
}

static bool check_depths(const struct hs_dump *dump, GError **error)
{
    const struct hs_profile *profile = dump->profile;
    for (const struct hs_sample *sample = profile->samples; sample < profile->samples + profile->sample_count;
         sample++) {
        size_t frames = 0;
        for (uint32_t i = 0; i < sample->depth; i++)
            frames += profile->locations[sample->stack[i]].line_count;
        if (frames > HS_STACK_DEPTH_LIMIT)
            return hs_fail(error, "%s: a stack is deeper than the limit of %d frames", dump->name,
                           HS_STACK_DEPTH_LIMIT);
    }
    return true;
}

static struct hs_profile *read_symbolized(const struct hs_input *input, GError **error)
{
    g_auto(hs_dump) dump = hs_dump_start(input, "symbolized");
    g_autoptr(GHashTable) names = g_hash_table_new(NULL, NULL); /* address -> text */
    if (!read_symbols(&dump, names, error) || !hs_heap_dump_read(&dump, NULL, error))
        return NULL;
    for (guint i = 0; i < dump.addresses->len; i++) {
        /* jeprof lists a caller's address less one, and the innermost address as it is. */
        uint64_t address = g_array_index(dump.addresses, uint64_t, i);
        const char *found = g_hash_table_lookup(names, GSIZE_TO_POINTER(address - 1))
                                ?: g_hash_table_lookup(names, GSIZE_TO_POINTER(address));
        if (found)
            name_location(dump.profile, &dump.profile->locations[i], found);
    }
    hs_drop_allocator_frames(dump.profile);
    return check_depths(&dump, error) ? g_steal_pointer(&dump.profile) : NULL;
}

const struct hs_format hs_symbolized_dump_format = {.recognises = is_symbolized, .read = read_symbolized};
