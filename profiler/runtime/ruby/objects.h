/* What Ruby's frames (ruby.c) and its object heap (objects.c) need of each other. */
#ifndef HS_RUNTIME_RUBY_OBJECTS_H
#define HS_RUNTIME_RUBY_OBJECTS_H

#include "profiler/runtime/ruby/layout.h"

void hs_ruby_watch_objects(const struct link_map *object, const struct hs_ruby_layout *layout);
void hs_ruby_leave_objects(void);

/* The interpreter is mapping memory. True if that is a page of objects. */
bool hs_ruby_note_mapping(size_t size);
/* The interpreter is known to be up, on this thread. */
void hs_ruby_note_running(void);
/* A thread of the interpreter is taking a sample of that heap, outside a collection. */
void hs_ruby_note_sample(uint32_t heap);

#endif
