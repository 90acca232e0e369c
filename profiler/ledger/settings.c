#include "profiler/ledger/settings.h"

#include <string.h>

#define KIB (UINT64_C(1) << 10)
#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)
#define TIB (UINT64_C(1) << 40)
#define MILLISECOND (HS_SECOND / 1000)
#define PERCENT UINT64_C(10000)
#define BLANKS " \t\r\n"

/* `words` are the spellings, each followed by a space; a list of units ends with NULL. */
struct unit {
    const char *words;
    uint64_t factor;
};

static const struct unit size_units[] = {{" b byte bytes ", 1}, {"k kb ki kib ", KIB}, {"m mb mi mib ", MIB},
                                         {"g gb gi gib ", GIB}, {"t tb ti tib ", TIB}, {NULL, 0}};
static const struct unit time_units[] = {{" s sec secs second seconds ", HS_SECOND},
                                         {"ms msec millisecond milliseconds ", MILLISECOND},
                                         {"m min mins minute minutes ", 60 * HS_SECOND},
                                         {"h hr hrs hour hours ", 3600 * HS_SECOND},
                                         {"d day days ", 86400 * HS_SECOND},
                                         {NULL, 0}};
static const struct unit share_units[] = {{" % ", PERCENT}, {NULL, 0}};
static const struct unit switch_words[] = {{"0 off no false ", 0}, {"1 on yes true ", 1}, {NULL, 0}};
static const struct unit collector_words[] = {{"auto ", 0}, {"none ", 1}, {NULL, 0}};

static bool is_digit(char character)
{
    return character >= '0' && character <= '9';
}

static bool spells(const char *text, const char *word, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if ((text[i] >= 'A' && text[i] <= 'Z' ? text[i] + ('a' - 'A') : text[i]) != word[i])
            return false;
    return text[length + strspn(text + length, BLANKS)] == '\0';
}

static bool parse_word(const char *text, const struct unit *units, uint64_t *factor)
{
    text += strspn(text, BLANKS);
    for (; units->words; units++) {
        for (const char *word = units->words; *word; word += strcspn(word, " ") + 1) {
            if (spells(text, word, strcspn(word, " "))) {
                *factor = units->factor;
                return true;
            }
        }
    }
    return false;
}

static bool parse_quantity(const char *text, const struct unit *units, uint64_t *result)
{
    uint64_t digits = 0, divisor = 1, factor;
    bool in_fraction = false, any_digit = false;
    for (text += strspn(text, BLANKS); is_digit(*text) || (*text == '.' && !in_fraction); text++) {
        if (*text == '.') {
            in_fraction = true;
            continue;
        }
        any_digit = true;
        if (__builtin_mul_overflow(digits, 10, &digits) || __builtin_add_overflow(digits, *text - '0', &digits) ||
            __builtin_mul_overflow(divisor, in_fraction ? 10 : 1, &divisor))
            return false;
    }
    if (!any_digit || !parse_word(text, units, &factor))
        return false;
    unsigned __int128 value = (unsigned __int128)digits * factor / divisor;
    *result = (uint64_t)value;
    return value <= INT64_MAX;
}

bool hs_parse_size(const char *text, uint64_t *bytes)
{
    return parse_quantity(text, size_units, bytes);
}

bool hs_parse_time(const char *text, uint64_t *nanoseconds)
{
    return parse_quantity(text, time_units, nanoseconds);
}

struct rule {
    const char *variable;
    bool (*parse)(const char *text, const struct unit *units, uint64_t *result);
    const struct unit *units;
    uint64_t least, most, fallback;
    const char *expected;
};

enum { SAMPLE_BYTES, EVERY, KEEP, BUDGET, SMALL_OBJECTS, COLLECTOR, HOLDERS, LONGEST_PAUSE, RULE_COUNT };

static const struct rule rules[RULE_COUNT] = {
    [SAMPLE_BYTES] = {"HEAPSIP_SAMPLE_BYTES", parse_quantity, size_units, 1, TIB, 512 * KIB,
                      "a size from 1 to 1T, such as 512K"},
    [EVERY] = {"HEAPSIP_EVERY", parse_quantity, time_units, HS_SECOND / 10, 365 * (86400 * HS_SECOND), 60 * HS_SECOND,
               "a time from 100ms to 365d, such as 30s"},
    [KEEP] = {"HEAPSIP_KEEP", parse_quantity, size_units, 1, INT64_MAX, 200 * MIB, "a size above 0, such as 200M"},
    [BUDGET] = {"HEAPSIP_BUDGET", parse_quantity, share_units, 0, 100 * PERCENT, PERCENT, "a percentage from 0 to 100"},
    [SMALL_OBJECTS] = {"HEAPSIP_SMALL_OBJECTS", parse_word, switch_words, 0, 1, HS_SMALL_OBJECTS_CHEAP, "1 or 0"},
    [COLLECTOR] = {"HEAPSIP_COLLECTOR", parse_word, collector_words, 0, 1, 0, "auto or none"},
    [HOLDERS] = {"HEAPSIP_HOLDERS", parse_word, switch_words, 0, 1, 0, "1 or 0"},
    [LONGEST_PAUSE] = {"HEAPSIP_LONGEST_PAUSE", parse_quantity, time_units, MILLISECOND, 60 * HS_SECOND, HS_SECOND,
                       "a time from 1ms to 60s, such as 200ms"},
};

bool hs_settings_read(struct hs_settings *settings, hs_variable_reader *read, hs_settings_complaint *complain)
{
    uint64_t values[RULE_COUNT];
    bool given[RULE_COUNT], all_good = true;
    for (size_t i = 0; i < RULE_COUNT; i++) {
        const struct rule *rule = &rules[i];
        const char *text = read(rule->variable);
        given[i] = text && *text;
        if (given[i] &&
            !(rule->parse(text, rule->units, &values[i]) && values[i] >= rule->least && values[i] <= rule->most)) {
            complain(rule->variable, text, rule->expected);
            given[i] = all_good = false;
        }
        if (!given[i])
            values[i] = rule->fallback;
    }
    *settings = (struct hs_settings){
        .sample_bytes = values[SAMPLE_BYTES],
        .every = values[EVERY],
        .keep_bytes = values[KEEP],
        .budget = given[SAMPLE_BYTES] && !given[BUDGET] ? 0 : values[BUDGET],
        .small_objects = (uint32_t)values[SMALL_OBJECTS],
        .no_collector = (uint8_t)values[COLLECTOR],
        .holders = (uint8_t)values[HOLDERS],
        .longest_pause = (uint16_t)(values[LONGEST_PAUSE] / MILLISECOND),
    };
    return all_good;
}

static bool append_components(char *result, size_t capacity, size_t *length, const char *path)
{
    for (size_t size; *(path += strspn(path, "/")); path += size) {
        size = strcspn(path, "/");
        if (size == 2 && path[0] == '.' && path[1] == '.') {
            while (*length > 0 && result[--*length] != '/')
                continue;
        } else if (size != 1 || path[0] != '.') {
            if (*length + size + 2 > capacity)
                return false;
            result[(*length)++] = '/';
            memcpy(result + *length, path, size);
            *length += size;
        }
    }
    return true;
}

bool hs_absolute_path(char *result, size_t capacity, const char *base, const char *path)
{
    size_t length = 0;
    if (capacity < 2 || (path[0] != '/' && !append_components(result, capacity, &length, base)) ||
        !append_components(result, capacity, &length, path))
        return false;
    if (length == 0)
        result[length++] = '/';
    result[length] = '\0';
    return true;
}

uint64_t hs_out_key(const char *absolute_out)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325); /* FNV-1a */
    for (; *absolute_out; absolute_out++)
        hash = (hash ^ (unsigned char)*absolute_out) * UINT64_C(0x100000001b3);
    return hash;
}
