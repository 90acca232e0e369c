#include "exporter/holders/live/hints.h"

#include <inttypes.h>
#include <string.h>

#include "exporter/analysis/site/describe.h"

enum { MOST_HINTS = 2, MOST_USES = 64 };
/* In bytes of code. */
enum { FARTHEST_CALL = 48, LONGEST_STUB = 8, FARTHEST_TEXT = 1024 };
enum { LONGEST_TEXT = 44, FEWEST_LETTERS = 6 };

struct hint {
    char *text;
    double weight;
};

struct inquiry {
    const struct hs_loaded *image;
    const GArray *uses;
    GArray *hints; /* struct hint */
};

typedef void hint_finder(struct inquiry *inquiry, const struct hs_data_use *use);

static void clear_hint(void *hint)
{
    g_free(((struct hint *)hint)->text);
}

/* Takes over `text`. */
static void vote(struct inquiry *inquiry, char *text, double weight)
{
    for (guint i = 0; i < inquiry->hints->len; i++) {
        struct hint *known = &g_array_index(inquiry->hints, struct hint, i);
        if (g_str_equal(known->text, text)) {
            known->weight += weight;
            g_free(text);
            return;
        }
    }
    struct hint hint = {text, weight};
    g_array_append_val(inquiry->hints, hint);
}

static void vote_for_function(struct inquiry *inquiry, const struct hs_loaded *image, uint64_t address)
{
    const char *name = hs_module_function_name(image->module, address);
    if (name)
        vote(inquiry, hs_shorten_name(name), 1);
}

static void find_user(struct inquiry *inquiry, const struct hs_data_use *use)
{
    vote_for_function(inquiry, inquiry->image, use->at + 1);
}

/* The first branch in so many bytes that stays in the image, or goes through one of its words. */
static bool next_branch(const struct hs_loaded *image, uint64_t address, size_t size, uint64_t *target,
                        bool *is_indirect)
{
    uint8_t code[FARTHEST_CALL + HS_LONGEST_PATTERN];
    if (!hs_images_read(image->images, address, code, size + HS_LONGEST_PATTERN))
        return false;
    for (size_t at = 0; at < size; at++)
        if (hs_code_branches(code + at, address + at, target, is_indirect) && hs_area_has(image->range, *target))
            return true;
    return false;
}

/* The functions of the languages' own libraries, such as `free`, take anything. */
static bool is_telling(const struct hs_loaded *image)
{
    return image && !image->is_of_glibc && !image->is_profiler && !g_str_has_prefix(image->name, "libstdc++");
}

static void find_callee(struct inquiry *inquiry, const struct hs_data_use *use)
{
    const struct hs_loaded *image = inquiry->image;
    uint64_t target, slot;
    bool is_indirect;
    if (!use->is_first_argument || !next_branch(image, use->at, FARTHEST_CALL, &target, &is_indirect))
        return;
    /* A call to another file goes through a stub, which jumps through a word that the loader fills. */
    if (is_indirect)
        slot = target;
    else if (!next_branch(image, target, LONGEST_STUB, &slot, &is_indirect))
        is_indirect = false;
    if (is_indirect && !hs_images_read(image->images, slot, &target, sizeof target))
        return;
    const struct hs_loaded *callee = hs_areas_find(image->images->all, target);
    const char *name = is_telling(callee) ? hs_module_function_name(callee->module, target) : NULL;
    if (name && !hs_loaded_symbol(image->images->libc, name).end && !g_str_has_prefix(name, "operator "))
        vote_for_function(inquiry, callee, target);
}

/* The start of its first line, in quotes; NULL unless there are words. Only what is read-only counts. */
static char *text_at(const struct hs_loaded *image, uint64_t address)
{
    char text[LONGEST_TEXT + 1];
    if (!hs_loaded_is_constant(image, address, sizeof text) ||
        !hs_images_read(image->images, address, text, sizeof text))
        return NULL;
    int length = 0, letters = 0;
    for (; length < LONGEST_TEXT && g_ascii_isprint(text[length]); length++)
        letters += g_ascii_isalpha(text[length]) && (length == 0 || text[length - 1] != '%');
    bool goes_on = g_ascii_isprint(text[length]);
    if (letters < FEWEST_LETTERS || (!goes_on && text[length] && !g_ascii_isspace(text[length])))
        return NULL;
    return g_strdup_printf("\"%.*s%s\"", length, text, goes_on ? "…" : "");
}

static uint64_t function_around(const struct inquiry *inquiry, const struct hs_data_use *use)
{
    return hs_module_find_code(inquiry->image->module, use->at + 1, HS_READ_SYMBOLS)->function_start;
}

static unsigned count_uses(const GArray *uses, uint64_t target)
{
    unsigned count = 0;
    for (guint i = 0; i < uses->len; i++)
        count += g_array_index(uses, struct hs_data_use, i).target == target;
    return count;
}

/* The nearest text on each side in the same function. One that is used all over, as a file's name is, counts less. */
static void find_texts(struct inquiry *inquiry, const struct hs_data_use *use)
{
    const struct hs_data_use *all = (const struct hs_data_use *)(void *)inquiry->uses->data;
    uint64_t function = function_around(inquiry, use);
    for (int step = -1; function && step <= 1; step += 2) {
        for (int64_t i = use - all + step; i >= 0 && i < inquiry->uses->len; i += step) {
            uint64_t distance = MAX(all[i].at, use->at) - MIN(all[i].at, use->at);
            if (distance > FARTHEST_TEXT || function_around(inquiry, &all[i]) != function)
                break;
            char *text = all[i].takes_address ? text_at(inquiry->image, all[i].target) : NULL;
            if (text) {
                vote(inquiry, text, 1 / (double)(distance + FARTHEST_CALL) / count_uses(inquiry->uses, all[i].target));
                break;
            }
        }
    }
}

static int heavier_first(const void *left, const void *right)
{
    const struct hint *one = left, *other = right;
    return (one->weight < other->weight) - (one->weight > other->weight);
}

char *hs_name_by_uses(const struct hs_loaded *image, const GArray *uses, uint64_t variable)
{
    static const struct {
        const char *words;
        hint_finder *find;
    } kinds[] = {{"used in", find_user}, {"passed to", find_callee}, {"used beside", find_texts}};
    g_autoptr(GArray) hints = g_array_new(false, false, sizeof(struct hint));
    g_array_set_clear_func(hints, clear_hint);
    struct inquiry inquiry = {image, uses, hints};
    GString *name = g_string_new(NULL);
    g_string_printf(name, "%s+0x%" PRIx64, image->name, variable - image->bias);
    for (size_t kind = 0; kind < G_N_ELEMENTS(kinds) && hints->len == 0; kind++) {
        for (guint i = 0, seen = 0; i < uses->len && seen < MOST_USES; i++) {
            if (g_array_index(uses, struct hs_data_use, i).target == variable) {
                kinds[kind].find(&inquiry, &g_array_index(uses, struct hs_data_use, i));
                seen++;
            }
        }
        g_array_sort(hints, heavier_first);
        for (guint i = 0; i < MIN(hints->len, MOST_HINTS); i++)
            g_string_append_printf(name, " %s%s %s", i ? "" : "(", i ? "and" : kinds[kind].words,
                                   g_array_index(hints, struct hint, i).text);
    }
    return g_string_free(g_string_append(name, hints->len ? ")" : ""), false);
}
