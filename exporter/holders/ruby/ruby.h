/* Reads Ruby's heap. ruby.c runs the steps. */
#ifndef HS_HOLDERS_RUBY_RUBY_H
#define HS_HOLDERS_RUBY_RUBY_H

#include "exporter/holders/script/reader.h"

enum hs_ruby_type {
    HS_RUBY_NONE,
    HS_RUBY_OBJECT = 1,
    HS_RUBY_CLASS = 2,
    HS_RUBY_MODULE = 3,
    HS_RUBY_FLOAT = 4,
    HS_RUBY_STRING = 5,
    HS_RUBY_ARRAY = 7,
    HS_RUBY_HASH = 8,
    HS_RUBY_STRUCT = 9,
    HS_RUBY_DATA = 12,
    HS_RUBY_INTERNAL = 0x1a,
    HS_RUBY_INCLUDED_MODULE = 0x1c,
    HS_RUBY_ZOMBIE = 0x1d,
    HS_RUBY_MOVED = 0x1e,
    HS_RUBY_TYPE_MASK = 0x1f,
};

/* Kinds of HS_RUBY_INTERNAL. */
enum { HS_RUBY_ENVIRONMENT = 0, HS_RUBY_METHOD = 6, HS_RUBY_CODE = 7, HS_RUBY_FIELDS = 13, HS_RUBY_NOT_INTERNAL = 16 };
enum { HS_RUBY_OBJECT_CLASS = 8, HS_RUBY_BODY = 16, HS_RUBY_SMALLEST_SLOT = 40 };

/* Offsets and sizes in bytes. */
struct hs_ruby_layout {
    unsigned version; /* 31 for 3.1 */
    uint32_t page_bytes;
    struct {
        uint8_t extension; /* in the slot; the other offsets but `super` are in it */
        uint8_t super, variables, constants, subclasses, name, end;
    } class;
    struct {
        uint8_t bytes, count, parent, type, too_complex;
    } shape;
    uint8_t local_names, local_count; /* in a body of code */
    uint8_t thread_context, fiber_locals, machine_stack, frame_bytes;
    uint8_t last_operator; /* IDs up to this are their own serial numbers */
    uint8_t call_cache;    /* its kind of HS_RUBY_INTERNAL; the next is a cache of a constant */
};

/* The state of a block. */
enum { HS_RUBY_NAMESPACE = 1 }; /* the roots have its variables */

struct hs_ruby {
    struct hs_script_reader *reader;
    struct hs_loaded *image;
    const struct hs_ruby_layout *layout;
    GHashTable *page_records;
    uint64_t vm, collector;
    uint64_t symbols, shapes; /* two arrays */
    uint64_t globals, frozen_strings;
    uint64_t generic_table;        /* the instance variables of built-in objects */
    uint64_t top_level;            /* the data of TOPLEVEL_BINDING */
    GHashTable *generic_variables; /* from such an object to its entry there */
    GHashTable *ids_in_code;
    GHashTable *steps;       /* by ID */
    GHashTable *class_names; /* by class */
    GHashTable *class_keys;  /* by class, a GArray: the IDs of its instances' variables in 3.1 */
    GHashTable *members;     /* by class of Struct, its array of members */
    GHashTable *data_kinds;  /* by rb_data_type_t */
    uint32_t key_step, class_step, self_step, default_step;
};

static inline uint64_t hs_ruby_word(const struct hs_ruby *ruby, uint64_t address)
{
    return hs_reader_word(ruby->reader, address);
}

/* HS_RUBY_NONE for what is no object on the heap. */
static inline enum hs_ruby_type hs_ruby_type_of(const struct hs_ruby *ruby, uint64_t value)
{
    return hs_reader_object(ruby->reader, value) == HS_NONE ? HS_RUBY_NONE
                                                            : hs_ruby_word(ruby, value) & HS_RUBY_TYPE_MASK;
}

static inline unsigned hs_ruby_internal_kind(const struct hs_ruby *ruby, uint64_t value)
{
    return hs_ruby_type_of(ruby, value) == HS_RUBY_INTERNAL ? hs_ruby_word(ruby, value) >> 12 & 15
                                                            : HS_RUBY_NOT_INTERNAL;
}

/* pages.c: adds the slots that are in use to the heap, as objects, and returns what hs_reader_begin does. */
bool hs_ruby_add_slots(struct hs_ruby *ruby);

/* values.c */
/* NULL unless it is a string; free it with g_free. */
char *hs_ruby_text(const struct hs_ruby *ruby, uint64_t string);
/* The words of an array; empty for what is none. */
struct hs_area hs_ruby_items(const struct hs_ruby *ruby, uint64_t array);
/* 0 past the end. */
uint64_t hs_ruby_item(const struct hs_ruby *ruby, uint64_t array, uint64_t index);

/* Goes through one of Ruby's two kinds of hash table, or through instance variables:
 *     for (struct hs_ruby_entries at = hs_ruby_table(ruby, table); hs_ruby_next(ruby, &at);) */
struct hs_ruby_entries {
    uint64_t key, value;
    uint64_t buffers[4]; /* the memory that they lie in */
    enum { HS_RUBY_TABLE, HS_RUBY_ID_TABLE, HS_RUBY_BY_SHAPE, HS_RUBY_BY_INDEX } kind;
    uint64_t values, left, shape;
    const GArray *keys;
};

/* An st_table; empty, and without buffers, if it does not look like one. */
struct hs_ruby_entries hs_ruby_table(const struct hs_ruby *ruby, uint64_t table);
/* An rb_id_table. Its keys are given as IDs without their scope. */
struct hs_ruby_entries hs_ruby_id_table(const struct hs_ruby *ruby, uint64_t table);
/* Of any object, class variables included. The keys are IDs, or 0 if unknown. */
struct hs_ruby_entries hs_ruby_variables(struct hs_ruby *ruby, uint64_t object);
bool hs_ruby_next(const struct hs_ruby *ruby, struct hs_ruby_entries *entries);
void hs_ruby_own_buffers(const struct hs_ruby *ruby, const struct hs_ruby_entries *entries);

uint64_t hs_ruby_class_field(const struct hs_ruby *ruby, uint64_t class, unsigned offset);
/* 0 unless it is a class, a module or an included module. */
uint64_t hs_ruby_superclass(const struct hs_ruby *ruby, uint64_t class);

enum hs_ruby_data_kind { HS_RUBY_OTHER_DATA = 1, HS_RUBY_CLOSURE, HS_RUBY_THREAD, HS_RUBY_FIBER, HS_RUBY_WEAK };
/* What an object of type HS_RUBY_DATA wraps, and where. */
enum hs_ruby_data_kind hs_ruby_data(struct hs_ruby *ruby, uint64_t object, uint64_t *data);

/* names.c */
/* NULL if unknown; free it with g_free. */
char *hs_ruby_id_text(const struct hs_ruby *ruby, uint64_t id);
/* ".name" or ".@name". */
uint32_t hs_ruby_step(struct hs_ruby *ruby, uint64_t id);
void hs_ruby_find_ids_in_code(struct hs_ruby *ruby);
bool hs_ruby_is_in_code(const struct hs_ruby *ruby, uint64_t id);
/* The value of a hidden instance variable, or 0. */
uint64_t hs_ruby_property(struct hs_ruby *ruby, uint64_t object, const char *name);
/* 0 for an anonymous one. */
uint32_t hs_ruby_class_name(struct hs_ruby *ruby, uint64_t class);
uint32_t hs_ruby_type_name(struct hs_ruby *ruby, uint64_t object);

/* tables.c: finds the tables that no exported symbol leads to. Fails with the name of one that is missing. */
const char *hs_ruby_find_tables(struct hs_ruby *ruby);

/* references.c */
void hs_ruby_add_references(struct hs_ruby *ruby);
/* Owns a table that keeps no object alive, and the blocks down to `depth` that it points to and nobody has. */
void hs_ruby_own_weak(const struct hs_ruby *ruby, uint64_t address, int depth);
/* Call this once all else has its buffers. */
void hs_ruby_add_weak_maps(struct hs_ruby *ruby);

/* frames.c */
/* Goes through the variables of a heap environment, or of a frame on the stack. */
struct hs_ruby_locals {
    uint64_t names, values, count;
};

struct hs_ruby_locals hs_ruby_locals_of(const struct hs_ruby *ruby, uint64_t code, uint64_t pointer);
/* The object that an environment pointer lies in, or 0 if it lies in a stack. */
uint64_t hs_ruby_environment(const struct hs_ruby *ruby, uint64_t pointer);
void hs_ruby_refer_environment(struct hs_ruby *ruby, uint64_t environment, bool with_locals);
void hs_ruby_refer_fiber(struct hs_ruby *ruby, uint64_t fiber);
void hs_ruby_add_threads(struct hs_ruby *ruby);

/* roots.c */
/* False if the constants are not where the layout says. */
bool hs_ruby_add_variables(struct hs_ruby *ruby);
void hs_ruby_add_vm(struct hs_ruby *ruby);
void hs_ruby_add_collector(struct hs_ruby *ruby);

#endif
