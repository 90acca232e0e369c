#include "exporter/formats/folded.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "exporter/base/text.h"
#include "exporter/formats/format.h"
#include "exporter/formats/lines.h"
#include "exporter/formats/pprof.h"
#include "exporter/profile/merge.h"

/* Repeated lines are summed first, so that memory follows what the file says and not how often. */
struct row {
    char *stack;
    size_t line_number;
    int64_t repeats, count;
    double fraction;
};

struct reader {
    const char *name;
    GArray *rows;
    GHashTable *row_by_stack; /* -> index + 1 */
    GHashTable *locations;    /* frame -> index + 1 */
    struct hs_profile *profile;
};

struct count {
    int64_t whole;
    double fraction;
};

static char *last_word(char *text)
{
    char *word = text + strlen(text);
    while (word > text && !g_ascii_isspace(word[-1]))
        word--;
    return word;
}

static bool read_count(const char *word, struct count *count)
{
    if (word[strspn(word, "0123456789.eE+-")])
        return false;
    char *end;
    errno = 0;
    *count = (struct count){strtoll(word, &end, 10), 0};
    if (end > word && !*end)
        return errno == 0;
    double number = g_ascii_strtod(word, &end);
    if (end == word || *end || !(fabs(number) < 0x1p63))
        return false;
    *count = (struct count){(int64_t)number, number - trunc(number)};
    return true;
}

/* Reads the last word of `text` as a count, and cuts it off unless `peek`. */
static bool take_count(char *text, struct count *count, bool peek)
{
    char *word = last_word(text);
    if (word == text || !read_count(word, count))
        return false;
    if (!peek) {
        *word = '\0';
        g_strchomp(text);
    }
    return true;
}

static bool refuse_line(const struct reader *reader, const struct hs_lines *lines, char *line, GError **error)
{
    const char *word = last_word(line);
    if (word > line && g_ascii_isdigit(*word) && !word[strspn(word, "0123456789,.'")])
        return hs_fail(error, "%s: line %zu: the count `%.40s` is too large, or is not written like 1234 or 12.5",
                       reader->name, lines->number, word);
    if (reader->rows->len == 0)
        return hs_fail(error, "%s: is not a profile: not pprof, a heap dump or folded stacks (line %zu has no count)",
                       reader->name, lines->number);
    return hs_fail(error, "%s: line %zu has no count after its stack%s", reader->name, lines->number,
                   *lines->rest ? "" : "; the file seems to be cut short");
}

static bool read_rows(struct reader *reader, char *text, GError **error)
{
    struct hs_lines lines = {text, 0};
    for (char *line; (line = hs_next_line(&lines));) {
        struct count count;
        if (!take_count(line, &count, false)) {
            if (*line == '#')
                continue;
            return refuse_line(reader, &lines, line, error);
        }
        line += strspn(line, " \t");
        guint known = GPOINTER_TO_UINT(g_hash_table_lookup(reader->row_by_stack, line));
        if (!known) {
            g_array_append_vals(reader->rows, &(struct row){.stack = line, .line_number = lines.number}, 1);
            known = reader->rows->len;
            g_hash_table_insert(reader->row_by_stack, line, GUINT_TO_POINTER(known));
        }
        struct row *row = &g_array_index(reader->rows, struct row, known - 1);
        row->repeats++;
        row->fraction += count.fraction;
        if (__builtin_add_overflow(row->count, count.whole, &row->count))
            return hs_fail(error, "%s: line %zu: the counts of this stack are too large", reader->name, lines.number);
    }
    return reader->rows->len > 0 || hs_fail(error, "%s: is empty: it holds no stacks", reader->name);
}

static bool all_have_two_counts(const struct reader *reader)
{
    struct count count;
    for (guint i = 0; i < reader->rows->len; i++)
        if (!take_count(g_array_index(reader->rows, struct row, i).stack, &count, true))
            return false;
    return true;
}

static uint32_t find_location(struct reader *reader, char *frame)
{
    uint32_t known = GPOINTER_TO_UINT(g_hash_table_lookup(reader->locations, frame));
    if (!known) {
        known = hs_profile_named_location(reader->profile, frame, NULL, 0) + 1;
        g_hash_table_insert(reader->locations, frame, GUINT_TO_POINTER(known));
    }
    return known - 1;
}

static bool add_row(struct reader *reader, const struct row *row, uint32_t *stack, GError **error)
{
    struct hs_profile *profile = reader->profile;
    struct count before = {0};
    if (profile->type_count == 2)
        take_count(row->stack, &before, false);
    uint32_t *innermost = stack + HS_STACK_DEPTH_LIMIT;
    for (char *rest = row->stack, *frame; (frame = strsep(&rest, ";"));) {
        if (!*g_strstrip(frame))
            continue;
        if (innermost == stack)
            return hs_fail(error, "%s: line %zu: the stack is deeper than the limit of %d frames", reader->name,
                           row->line_number, HS_STACK_DEPTH_LIMIT);
        *--innermost = find_location(reader, frame);
    }
    uint32_t depth = stack + HS_STACK_DEPTH_LIMIT - innermost;
    struct hs_sample *sample = hs_profile_add_sample(profile, hs_profile_add_stack(profile, innermost, depth), depth);
    sample->values[0] =
        hs_add((int64_t)((uint64_t)before.whole * row->repeats), llround(before.fraction * (double)row->repeats));
    sample->values[profile->type_count - 1] = hs_add(row->count, llround(row->fraction));
    return true;
}

struct hs_profile *hs_folded_read(char *text, const char *name, GError **error)
{
    g_autoptr(hs_profile) profile = hs_profile_new();
    g_autoptr(GArray) rows = g_array_new(FALSE, FALSE, sizeof(struct row));
    g_autoptr(GHashTable) row_by_stack = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) locations = g_hash_table_new(g_str_hash, g_str_equal);
    struct reader reader = {name, rows, row_by_stack, locations, profile};
    if (!read_rows(&reader, text, error))
        return NULL;
    if (all_have_two_counts(&reader)) {
        hs_profile_add_type(profile, "before", "count");
        hs_profile_add_type(profile, "after", "count");
        hs_profile_add_fact(profile, "note", "Every line ends in two numbers, read as the types `before` and `after`.");
    } else {
        hs_profile_add_type(profile, "samples", "count");
    }
    uint32_t stack[HS_STACK_DEPTH_LIMIT];
    for (guint i = 0; i < rows->len; i++)
        if (!add_row(&reader, &g_array_index(rows, struct row, i), stack, error))
            return NULL;
    return g_steal_pointer(&profile);
}

static char *folded_name(const char *name)
{
    char *text = g_strstrip(g_strdelimit(hs_printable(name), ";", ','));
    struct count count;
    /* What a reader would take for nothing, a comment or a count. */
    if (!*text || (text[0] == '#' && (!text[1] || text[1] == ' ')) || take_count(text, &count, true)) {
        g_autofree char *bare = text;
        return g_strdup_printf("[%s]", *bare ? bare : "unknown");
    }
    return text;
}

static void fold_stack(const struct hs_profile *profile, const struct hs_sample *sample, const GPtrArray *names,
                       GString *line)
{
    g_string_truncate(line, 0);
    for (uint32_t i = sample->depth; i-- > 0;) {
        const struct hs_location *location = &profile->locations[sample->stack[i]];
        for (uint32_t inlined = location->line_count; inlined-- > 0;) {
            if (line->len)
                g_string_append_c(line, ';');
            g_string_append(line, names->pdata[location->lines[inlined].function]);
        }
    }
    if (!line->len)
        g_string_append(line, "[no stack]");
}

GBytes *hs_folded_write(const struct hs_profile *profile, uint32_t type)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_full(profile->function_count, g_free);
    for (uint32_t i = 0; i < profile->function_count; i++)
        g_ptr_array_add(names, folded_name(profile->functions[i].name));

    g_autoptr(GHashTable) totals = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_autoptr(GString) line = g_string_new(NULL);
    for (uint32_t i = 0; i < profile->sample_count; i++) {
        const struct hs_sample *sample = &profile->samples[i];
        if (sample->values[type] == 0)
            continue;
        fold_stack(profile, sample, names, line);
        int64_t *total = g_hash_table_lookup(totals, line->str);
        if (!total)
            g_hash_table_insert(totals, g_strdup(line->str), total = g_new0(int64_t, 1));
        *total = hs_add(*total, sample->values[type]);
    }

    GString *text = g_string_new(NULL);
    g_autoptr(GList) stacks = g_list_sort(g_hash_table_get_keys(totals), (GCompareFunc)strcmp);
    for (const GList *stack = stacks; stack; stack = stack->next) {
        const int64_t *total = g_hash_table_lookup(totals, stack->data);
        if (*total)
            g_string_append_printf(g_string_append(text, stack->data), " %" PRId64 "\n", *total);
    }
    return g_string_free_to_bytes(text);
}

static bool is_text(const struct hs_input *input)
{
    return input->text != NULL;
}

static struct hs_profile *read_folded(const struct hs_input *input, GError **error)
{
    return hs_folded_read(input->text, input->name, error);
}

const struct hs_format hs_folded_format = {
    .recognises = is_text, .read = read_folded, .extension = ".folded", .write = hs_folded_write};
