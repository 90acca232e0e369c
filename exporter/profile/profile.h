/* The one in-memory profile. Readers and the collector build it; analyses, renderers and writers take it.
 * Ownership: a profile owns all that it points to. Its strings are valid UTF-8, never NULL, and interned: within one
 *            profile, equal strings are equal pointers. Adding to a table may move it.
 * Threads:   any number of readers, or one writer.
 * Errors:    none; running out of memory ends the process, as everywhere in GLib. */
#ifndef HS_PROFILE_PROFILE_H
#define HS_PROFILE_PROFILE_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define HS_NONE UINT32_MAX

/* The order of the types in a profile from hs_profile_new_heap. */
enum { HS_ALLOC_OBJECTS, HS_ALLOC_SPACE, HS_INUSE_OBJECTS, HS_INUSE_SPACE, HS_HEAP_TYPE_COUNT };

struct hs_value_type {
    const char *name;
    const char *unit;
};

struct hs_mapping {
    uint64_t start, limit, file_offset;
    const char *path;
    const char *build_id; /* hexadecimal */
};

struct hs_function {
    const char *name;
    const char *system_name;
    const char *file;
    int64_t start_line;
};

struct hs_line {
    uint32_t function;
    int64_t line;
};

/* Has at least one line: an address without a symbol gets a function named `module+0xoffset`, or `0xaddress`. */
struct hs_location {
    uint64_t address;
    uint32_t mapping; /* or HS_NONE */
    uint32_t line_count;
    const struct hs_line *lines; /* the innermost inlined function first */
};

struct hs_label {
    const char *key;
    const char *text; /* "" for a number */
    int64_t number;
    const char *unit;
};

/* One row. Stacks may repeat. The collector writes a row for each live sample (inuse values, `id`, `born`, `size`) and
 * a row for each stack (alloc values). */
struct hs_sample {
    const uint32_t *stack; /* locations, innermost first; rows may share one array */
    uint32_t depth;
    uint32_t label_count;
    const struct hs_label *labels; /* those that have no field here */
    int64_t *values;               /* one for each type */
    double *variances;             /* of each value, from sampling; NULL if exact or unknown */
    const char *heap;              /* "malloc", "gc", "mmap", ...; "" if the producer does not say */
    uint64_t size;                 /* of one block; 0 if unknown */
    uint64_t id;                   /* the same in every profile of one process; 0 if none */
    int64_t born;                  /* nanoseconds after the process began, with `id`; negative if inherited */
};

/* A `#heapsip KEY=VALUE` comment; docs/formats.md lists the keys. */
struct hs_fact {
    const char *key;
    const char *value;
};

struct hs_profile {
    struct hs_value_type *types;
    struct hs_mapping *mappings;
    struct hs_function *functions;
    struct hs_location *locations;
    struct hs_sample *samples;
    struct hs_fact *facts;
    const char **comments; /* those that are not facts */
    uint32_t type_count, mapping_count, function_count, location_count, sample_count, fact_count, comment_count;
    const struct hs_sample *filtered; /* rows that a filter removed, which still show what the code is like */
    uint32_t filtered_count;
    uint32_t default_type;
    struct hs_value_type period_type;
    int64_t period;
    int64_t time;     /* nanoseconds since the Unix epoch; 0 if unknown */
    int64_t duration; /* nanoseconds */
    struct hs_profile_storage *storage;
};

struct hs_profile *hs_profile_new(void);
/* With Go's four heap types, inuse_space the default, and a period in bytes. */
struct hs_profile *hs_profile_new_heap(int64_t period);
void hs_profile_free(struct hs_profile *profile);
typedef struct hs_profile hs_profile; /* for g_autoptr */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(hs_profile, hs_profile_free)

/* Interns `text`; NULL counts as "", and invalid UTF-8 is replaced. The functions below intern what they are given. */
const char *hs_profile_string(struct hs_profile *profile, const char *text);
/* Zeroed memory that lasts as long as the profile. */
void *hs_profile_allocate(struct hs_profile *profile, size_t size);

/* Types are added before any sample; the last one added is the default. Each of these returns an index. */
uint32_t hs_profile_add_type(struct hs_profile *profile, const char *name, const char *unit);
uint32_t hs_profile_add_mapping(struct hs_profile *profile, struct hs_mapping mapping);
/* Returns the earlier index for an equal function. */
uint32_t hs_profile_add_function(struct hs_profile *profile, struct hs_function function);
/* Copies the lines, and names a location that has none. */
uint32_t hs_profile_add_location(struct hs_profile *profile, struct hs_location location);
/* The one location for a frame known only by name. */
uint32_t hs_profile_named_location(struct hs_profile *profile, const char *name, const char *file, int64_t line);

/* Copies a stack into the profile, for one or more samples to use. */
const uint32_t *hs_profile_add_stack(struct hs_profile *profile, const uint32_t *locations, uint32_t depth);
/* Adds a row of zeros over a stack that the profile owns. The result is valid until the next row is added. */
struct hs_sample *hs_profile_add_sample(struct hs_profile *profile, const uint32_t *stack, uint32_t depth);
void hs_sample_set_variance(struct hs_profile *profile, struct hs_sample *sample, uint32_t type, double variance);
void hs_sample_set_labels(struct hs_profile *profile, struct hs_sample *sample, const struct hs_label *labels,
                          uint32_t count);

void hs_profile_add_comment(struct hs_profile *profile, const char *comment);
/* A key may repeat, as `note` does; the getters see the last. */
void hs_profile_add_fact(struct hs_profile *profile, const char *key, const char *format, ...) G_GNUC_PRINTF(3, 4);
/* NULL if absent. */
const char *hs_profile_fact(const struct hs_profile *profile, const char *key);
int64_t hs_profile_fact_number(const struct hs_profile *profile, const char *key, int64_t absent);

/* HS_NONE if there is no type of that name. */
uint32_t hs_profile_find_type(const struct hs_profile *profile, const char *name);

static inline double hs_sample_variance(const struct hs_sample *sample, uint32_t type)
{
    return sample->variances ? sample->variances[type] : 0;
}

#endif
