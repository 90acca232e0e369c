/* A function that was seen before is found by its exact spelling. Any other is compared with its namesakes, since a
 * compiler clones functions, lines shift between builds, and programs move between folders. */
#include "exporter/analysis/site/code.h"

#include <string.h>

#include "exporter/base/hash.h"
#include "exporter/symbols/demangle.h"

/* Keeps the cost linear where thousands of functions share a name. */
enum { MOST_COMPARED = 256 };

struct entry {
    struct hs_code code;
    const char *signature;   /* NULL until it is needed */
    struct entry *namesake;  /* the one before it with its name */
    struct entry *neighbour; /* the one before it with its name and the base name of its place */
    uint32_t last_profile;
};

/* A `place` is a function's file or, where that is unknown, its module. */
struct spelling {
    const char *name, *place, *symbol;
    int64_t start_line;
};

struct hs_codes {
    struct hs_profile *storage; /* only for its strings and memory */
    GPtrArray *entries;
    GHashTable *by_spelling;
    GHashTable *by_name, *by_base_name; /* the latest entry; keys are spellings with the other fields empty */
    GHashTable *known_places;           /* of earlier profiles */
    uint32_t profile_count;
};

/* One profile on its way in. */
struct arrival {
    struct hs_codes *codes;
    GHashTable *places;
    bool has_moved; /* none of the user's code is where earlier profiles had it */
};

const char *hs_code_kind_name(enum hs_code_kind kind)
{
    static const char *const names[] = {"user", "library", "runtime", "allocator"};
    return names[kind];
}

void hs_code_set_rank(struct hs_code *code, enum hs_rank rank)
{
    static const enum hs_code_kind kinds[] = {
        [HS_RANK_OWN] = HS_CODE_USER,        [HS_RANK_HOSTED] = HS_CODE_LIBRARY,
        [HS_RANK_LIBRARY] = HS_CODE_LIBRARY, [HS_RANK_RUNTIME_SCRIPT] = HS_CODE_RUNTIME,
        [HS_RANK_RUNTIME] = HS_CODE_RUNTIME, [HS_RANK_ALLOCATOR] = HS_CODE_ALLOCATOR,
        [HS_RANK_SKIPPED] = HS_CODE_LIBRARY,
    };
    if (code->is_forced)
        return;
    code->rank = rank;
    code->kind = kinds[rank];
}

static guint hash_spelling(gconstpointer key)
{
    const struct spelling *spelling = key;
    uint64_t hash = hs_mix(hs_mix(0, (uintptr_t)spelling->name), (uintptr_t)spelling->place);
    return (guint)(hs_mix(hash, (uintptr_t)spelling->symbol + (uint64_t)spelling->start_line) >> 32);
}

static gboolean same_spelling(gconstpointer left, gconstpointer right)
{
    return memcmp(left, right, sizeof(struct spelling)) == 0;
}

static GHashTable *new_spelling_table(void)
{
    return g_hash_table_new_full(hash_spelling, same_spelling, g_free, NULL);
}

/* Gives the entry that it replaces, or NULL. */
static struct entry *enter(GHashTable *table, struct spelling key, struct entry *entry)
{
    struct entry *before = g_hash_table_lookup(table, &key);
    g_hash_table_insert(table, g_memdup2(&key, sizeof key), entry);
    return before;
}

struct hs_codes *hs_codes_new(void)
{
    struct hs_codes *codes = g_new(struct hs_codes, 1);
    *codes = (struct hs_codes){.storage = hs_profile_new(),
                               .entries = g_ptr_array_new(),
                               .by_spelling = new_spelling_table(),
                               .by_name = new_spelling_table(),
                               .by_base_name = new_spelling_table(),
                               .known_places = g_hash_table_new(NULL, NULL)};
    return codes;
}

void hs_codes_free(struct hs_codes *codes)
{
    if (!codes)
        return;
    hs_profile_free(codes->storage);
    g_ptr_array_unref(codes->entries);
    g_hash_table_unref(codes->by_spelling);
    g_hash_table_unref(codes->by_name);
    g_hash_table_unref(codes->by_base_name);
    g_hash_table_unref(codes->known_places);
    g_free(codes);
}

uint32_t hs_codes_count(const struct hs_codes *codes)
{
    return codes->entries->len;
}

struct hs_code *hs_codes_at(const struct hs_codes *codes, uint32_t index)
{
    return &((struct entry *)codes->entries->pdata[index])->code;
}

const char *hs_codes_text(struct hs_codes *codes, const char *text)
{
    return hs_profile_string(codes->storage, text);
}

static const char *place_of(const struct hs_code *code)
{
    return *code->file ? code->file : code->module;
}

const char *hs_base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static struct spelling spelling_of(const struct hs_code *code)
{
    return (struct spelling){code->name, place_of(code), code->symbol, code->start_line};
}

static struct spelling base_spelling_of(struct hs_codes *codes, const struct hs_code *code)
{
    return (struct spelling){.name = code->name, .place = hs_codes_text(codes, hs_base_name(place_of(code)))};
}

static const char *signature_of(struct hs_codes *codes, struct entry *entry)
{
    if (!entry->signature) {
        g_autofree char *signature = hs_demangle_signature(entry->code.symbol);
        entry->signature = hs_codes_text(codes, signature);
    }
    return entry->signature;
}

/* Parameters tell overloads apart. Without them first lines do, but only within one profile, as lines shift. */
static bool are_overloads(struct hs_codes *codes, struct entry *known, struct entry *fresh)
{
    if (*signature_of(codes, known) && *signature_of(codes, fresh))
        return known->signature != fresh->signature;
    return known->last_profile == codes->profile_count && known->code.start_line && fresh->code.start_line &&
           known->code.start_line != fresh->code.start_line;
}

static size_t common_ending(const char *first, const char *second)
{
    size_t first_length = strlen(first), second_length = strlen(second), common = 0;
    while (common < MIN(first_length, second_length) &&
           first[first_length - 1 - common] == second[second_length - 1 - common])
        common++;
    return common;
}

static bool differ_in_version_only(const char *first, const char *second)
{
    static const char version[] = "0123456789.";
    for (;; first++, second++) {
        first += strspn(first, version);
        second += strspn(second, version);
        if (*first != *second || !*first)
            return *first == *second;
    }
}

/* How surely `fresh` is the function `known`; 0 if it is not. */
static size_t likeness(const struct arrival *arrival, struct entry *known, struct entry *fresh)
{
    struct hs_codes *codes = arrival->codes;
    const char *before = place_of(&known->code), *now = place_of(&fresh->code);
    if (before == now)
        return are_overloads(codes, known, fresh) ? 0 : SIZE_MAX - (known->code.start_line != fresh->code.start_line);
    if (known->last_profile == codes->profile_count || are_overloads(codes, known, fresh))
        return 0;
    if (!*known->code.file || !*fresh->code.file)
        return 1;
    /* Two files that a profile has side by side are two files. */
    if (g_hash_table_contains(arrival->places, before) || g_hash_table_contains(codes->known_places, now))
        return 0;
    return arrival->has_moved || differ_in_version_only(before, now) ? 1 + common_ending(before, now) : 0;
}

static struct entry *find_likest(const struct arrival *arrival, struct entry *fresh)
{
    struct hs_codes *codes = arrival->codes;
    struct spelling by_base_name = base_spelling_of(codes, &fresh->code), by_name = {.name = fresh->code.name};
    struct entry *lists[] = {g_hash_table_lookup(codes->by_base_name, &by_base_name),
                             g_hash_table_lookup(codes->by_name, &by_name)};
    struct entry *likest = NULL;
    size_t most = 0;
    for (size_t list = 0; list < G_N_ELEMENTS(lists) && !likest; list++) {
        struct entry *known = lists[list];
        for (int i = 0; known && i < MOST_COMPARED; i++, known = list ? known->namesake : known->neighbour) {
            size_t score = likeness(arrival, known, fresh);
            likest = score > most ? known : likest;
            most = MAX(most, score);
        }
    }
    return likest;
}

static struct entry *add_entry(struct hs_codes *codes, const struct entry *fresh)
{
    struct entry *entry = hs_profile_allocate(codes->storage, sizeof *entry);
    *entry = *fresh;
    entry->code.index = codes->entries->len;
    g_ptr_array_add(codes->entries, entry);
    entry->namesake = enter(codes->by_name, (struct spelling){.name = entry->code.name}, entry);
    entry->neighbour = enter(codes->by_base_name, base_spelling_of(codes, &entry->code), entry);
    struct entry *other = entry->neighbour;
    for (int i = 0; other && i < MOST_COMPARED; i++, other = other->neighbour)
        if (place_of(&other->code) == place_of(&entry->code))
            other->code.is_overloaded = entry->code.is_overloaded = true;
    return entry;
}

static struct entry *admit(const struct arrival *arrival, struct entry *fresh)
{
    struct entry *entry = find_likest(arrival, fresh);
    if (!entry) {
        entry = add_entry(arrival->codes, fresh);
    } else if (*fresh->code.file) {
        entry->code.file = fresh->code.file;
        entry->code.start_line = fresh->code.start_line ? fresh->code.start_line : entry->code.start_line;
    }
    enter(arrival->codes->by_spelling, spelling_of(&fresh->code), entry);
    return entry;
}

static struct entry describe(struct hs_codes *codes, const struct hs_function *function, const char *module)
{
    const char *name = hs_codes_text(codes, function->name);
    return (struct entry){
        .code = {.name = name,
                 .file = hs_codes_text(codes, function->file),
                 .module = hs_codes_text(codes, module),
                 .package = hs_codes_text(codes, ""),
                 .symbol = function->system_name == function->name ? name : hs_codes_text(codes, function->system_name),
                 .start_line = function->start_line}};
}

/* Sets those of `found` that are still NULL: by their spelling alone, or else by any means. */
static void find_missing(struct arrival *arrival, const struct hs_profile *profile, struct hs_code **found,
                         bool exactly)
{
    struct hs_codes *codes = arrival->codes;
    g_autofree struct entry **entries = g_new0(struct entry *, profile->function_count + 1);
    g_autofree uint32_t *mappings = g_new0(uint32_t, profile->function_count + 1); /* for which `entries` holds */
    for (const struct hs_location *location = profile->locations;
         location < profile->locations + profile->location_count; location++) {
        const char *module = location->mapping == HS_NONE ? "" : profile->mappings[location->mapping].path;
        for (uint32_t line = 0; line < location->line_count; line++, found++) {
            uint32_t function = location->lines[line].function;
            if (*found)
                continue;
            if (!entries[function] || mappings[function] != location->mapping) {
                struct entry fresh = describe(codes, &profile->functions[function], module);
                struct spelling spelling = spelling_of(&fresh.code);
                struct entry *entry = g_hash_table_lookup(codes->by_spelling, &spelling);
                entries[function] = entry || exactly ? entry : admit(arrival, &fresh);
                mappings[function] = location->mapping;
                g_hash_table_add(arrival->places, (gpointer)spelling.place);
            }
            if (entries[function]) {
                entries[function]->last_profile = codes->profile_count;
                *found = &entries[function]->code;
                arrival->has_moved &= !exactly || (*found)->rank != HS_RANK_OWN || !*(*found)->file;
            }
        }
    }
}

void hs_codes_find(struct hs_codes *codes, const struct hs_profile *profile, struct hs_code **found)
{
    g_autoptr(GHashTable) places = g_hash_table_new(NULL, NULL);
    struct arrival arrival = {codes, places, .has_moved = true};
    /* Exact matches go first, so that nothing else is taken for a function that the profile has. */
    if (codes->profile_count++ > 0)
        find_missing(&arrival, profile, found, true);
    find_missing(&arrival, profile, found, false);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, places);
    for (gpointer place; g_hash_table_iter_next(&iterator, &place, NULL);)
        g_hash_table_add(codes->known_places, place);
}

const char *hs_codes_distinct_place(const struct hs_codes *codes, const struct hs_code *code)
{
    const char *place = place_of(code), *shown = NULL;
    const struct entry *other = g_hash_table_lookup(codes->by_name, &(struct spelling){.name = code->name});
    for (int i = 0; other && i < MOST_COMPARED; i++, other = other->namesake) {
        if (place_of(&other->code) == place)
            continue;
        const char *start = place + strlen(place) - common_ending(place, place_of(&other->code));
        for (start -= start > place; start > place && start[-1] != '/';)
            start--;
        shown = shown ? MIN(shown, start) : start;
    }
    return other ? place : shown;
}
