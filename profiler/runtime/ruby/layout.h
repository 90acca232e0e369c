/* Where Ruby keeps what a stack needs, version by version, and how to read its objects without the GVL. */
#ifndef HS_RUNTIME_RUBY_LAYOUT_H
#define HS_RUNTIME_RUBY_LAYOUT_H

#include "profiler/runtime/script.h"

enum {
    HS_RUBY_TYPE_MASK = 0x1f,
    HS_RUBY_CLASS = 2,
    HS_RUBY_MODULE = 3,
    HS_RUBY_STRING = 5,
    HS_RUBY_ARRAY = 7,
    HS_RUBY_DATA = 12,
    HS_RUBY_INTERNAL = 0x1a,
};
enum { HS_RUBY_OBJECT_CLASS = 8, HS_RUBY_DATA_POINTER = 32 };

/* Objects lie in pages, each with a record from calloc. */
struct hs_ruby_page {
    uint32_t bytes, record_bytes;
    uint32_t marks; /* where the record has their bits; 0 if a function tells */
};

/* Where a class has its name, and a singleton class its object. */
enum hs_ruby_properties { HS_RUBY_IN_TABLE, HS_RUBY_BY_SHAPE, HS_RUBY_IN_SLOT };

/* Offsets and sizes in bytes. */
struct hs_ruby_layout {
    int major, minor;
    uint8_t thread_context, frame_size, line_table, embedded_letters;
    struct hs_ruby_page page;
    enum hs_ruby_properties properties;
    bool has_transient_heap, has_one_slot_size;
    bool has_gate_in_space; /* see gate.h; otherwise it is in a variable */
    uint8_t share;          /* of so many windows of births, one is watched; more where the hook is dearer */
};

/* NULL for an unknown version. `version` is ruby_api_version. */
const struct hs_ruby_layout *hs_ruby_layout(const int *version);

/* 0 unless the object has that type. Another thread may start to compact the heap meanwhile, and a moved object gets
 * another type. So the type is checked after the read. */
HS_INLINE uintptr_t hs_ruby_field(uintptr_t object, unsigned type, size_t offset)
{
    if (!object || !hs_may_be_pointer(object))
        return 0;
    uintptr_t value = HS_POINTER(object, offset);
    return (HS_POINTER(object, 0) & HS_RUBY_TYPE_MASK) == type ? value : 0;
}

/* These two give NULL for an object of another type. */
const char *hs_ruby_text(const struct hs_ruby_layout *layout, uintptr_t string);
const char *hs_ruby_file(const struct hs_ruby_layout *layout, uintptr_t path);

/* Of the body of a piece of code. */
enum { HS_RUBY_BODY_WORDS = 4, HS_RUBY_BODY_INSTRUCTIONS = 8, HS_RUBY_BODY_PATH = 64, HS_RUBY_BODY_LABEL = 80 };

/* The line of the instruction that ends at `position`, or 0. */
uint32_t hs_ruby_line(const struct hs_ruby_layout *layout, uintptr_t body, uintptr_t position);

#endif
