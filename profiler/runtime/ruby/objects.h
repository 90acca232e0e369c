/* What Ruby's frames (ruby.c) and its object heap (objects.c) need of each other. */
#ifndef HS_RUNTIME_RUBY_OBJECTS_H
#define HS_RUNTIME_RUBY_OBJECTS_H

#include "profiler/runtime/script.h"

enum { HS_RUBY_TYPE_MASK = 0x1f, HS_RUBY_STRING = 5, HS_RUBY_ARRAY = 7, HS_RUBY_DATA = 12, HS_RUBY_INTERNAL = 0x1a };

/* Objects lie in pages, each with a record from calloc. */
struct hs_ruby_page {
    uint32_t bytes, record_bytes;
};

void hs_ruby_watch_objects(const struct link_map *object, struct hs_ruby_page page);

/* The interpreter is mapping memory. True if that is a page of objects. */
bool hs_ruby_note_mapping(size_t size);
/* The interpreter is known to be up, on this thread. */
void hs_ruby_note_running(void);

#endif
