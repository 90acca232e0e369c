/* The text that Java's heap sampler serves as /heapz: attributes, rows of `BYTES BLOCKS @ STACK`, then the frames. */
#include <string.h>

#include "exporter/formats/dump_rows.h"

/* The file does not state it. This is the JVM's default, which pprof assumes too. */
enum { PERIOD = 512 * 1024 };

static bool is_heapz(const struct hs_input *input)
{
    const char *line = input->first_line;
    return hs_take_text(&line, "--- heapz 1 ---");
}

static bool read_attribute(struct hs_dump *dump, const char *line, GError **error)
{
    const char *wanted = hs_take_text(&line, "format") ? "java" : hs_take_text(&line, "resolution") ? "bytes" : NULL;
    return (wanted && hs_take_text(&line, "=") && hs_take_text(&line, wanted) && !*line) ||
           hs_dump_refuse_line(dump, "a known attribute, a row or a frame", error);
}

static bool read_row(struct hs_dump *dump, const char *line, GError **error)
{
    struct hs_amount amount;
    if (!hs_take_number(&line, 10, &amount.bytes) || !hs_take_number(&line, 10, &amount.objects) ||
        !hs_take_text(&line, "@"))
        return hs_dump_refuse_line(dump, "a row", error);
    return hs_dump_read_stack(dump, line, error) && hs_dump_add_row(dump, "java", &amount, error);
}

/* `METHOD (FILE:LINE)`, `FUNCTION (LIBRARY)`, or a state of the VM such as `GC`. */
static struct hs_line read_frame(struct hs_profile *profile, const char *text)
{
    g_autofree char *name = g_strstrip(g_strdup(text));
    char *file = g_str_has_suffix(name, ")") ? g_strrstr(name, " (") : NULL;
    gint64 line = 0;
    if (file) {
        name[strlen(name) - 1] = '\0';
        *file = '\0';
        file += strlen(" (");
        char *slash = strrchr(file, '/');
        char *colon = strrchr(file, ':');
        if (colon && g_ascii_string_to_signed(colon + 1, 10, G_MININT64, G_MAXINT64, &line, NULL))
            *colon = '\0';
        else if (slash)
            file = slash + 1;
    } else if (strstr(name, "generated stub/JIT")) {
        g_strlcpy(name, "STUB", sizeof "STUB");
    }
    return (struct hs_line){
        hs_profile_add_function(profile, (struct hs_function){.name = g_strchomp(name), .file = file}), MAX(line, 0)};
}

/* The numbers in a stack are not addresses, so they are kept only where the file gives no frame for one. */
static bool add_locations(struct hs_dump *dump, GHashTable *frames, GError **error)
{
    if (dump->addresses->len && g_hash_table_size(frames) == 0)
        return hs_fail(error, "%s: is cut short: no frames follow its rows", dump->name);
    for (guint i = 0; i < dump->addresses->len; i++) {
        uint64_t number = g_array_index(dump->addresses, uint64_t, i);
        const char *text = g_hash_table_lookup(frames, GSIZE_TO_POINTER(number));
        struct hs_line line = text ? read_frame(dump->profile, text) : (struct hs_line){0};
        hs_profile_add_location(dump->profile, (struct hs_location){text ? 0 : number, HS_NONE, text != NULL, &line});
    }
    return true;
}

static struct hs_profile *read_heapz(const struct hs_input *input, GError **error)
{
    g_auto(hs_dump) dump = hs_dump_start(input, "Java");
    g_autoptr(GHashTable) frames = g_hash_table_new(NULL, NULL); /* number -> text */
    hs_profile_add_type(dump.profile, "inuse_objects", "count");
    hs_profile_add_type(dump.profile, "inuse_space", "bytes");
    hs_dump_set_period(&dump, PERIOD);
    hs_next_line(&dump.lines);
    for (const char *line; (line = hs_next_line(&dump.lines));) {
        uint64_t number;
        line += strspn(line, " \t");
        if (g_ascii_strncasecmp(line, "0x", 2) == 0 && hs_take_number(&line, 16, &number) && *line)
            g_hash_table_insert(frames, GSIZE_TO_POINTER(number), (gpointer)line);
        else if (!(g_ascii_isdigit(*line) ? read_row : read_attribute)(&dump, line, error))
            return NULL;
    }
    return add_locations(&dump, frames, error) ? g_steal_pointer(&dump.profile) : NULL;
}

const struct hs_format hs_heapz_format = {.recognises = is_heapz, .read = read_heapz};
