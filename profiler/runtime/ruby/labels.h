/* Labels as Ruby 3.4 prints them, on every version: `Audit.call`, `Session#initialize`, `block in Cart#total`. */
#ifndef HS_RUNTIME_RUBY_LABELS_H
#define HS_RUNTIME_RUBY_LABELS_H

#include "profiler/runtime/ruby/layout.h"

/* `sample_class` is the variable that will hold the class Ractor, from which the layout of classes is learnt. */
void hs_ruby_labels_start(const struct link_map *object, const struct hs_ruby_layout *layout,
                          const uintptr_t *sample_class);

/* The label of the code that encloses a `rescue` or `ensure` clause. Any other label is returned as it is. */
const char *hs_ruby_enclosing_label(const char *label);

/* The script frame for code with that label, which runs in `environment`. A method of an anonymous class keeps its bare
 * name. Like the frames, the classes are read with or without the GVL. */
uint64_t hs_ruby_frame(const char *label, uintptr_t environment, const char *file, uint32_t line);

#endif
