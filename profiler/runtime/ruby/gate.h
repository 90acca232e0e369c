/* The gate: the one bit by which Ruby's allocator decides whether to report a birth to its hooks.
 *
 * Adding and removing a hook would do the same, but only between two instructions of the script, and Ruby 3.1 then
 * walks its whole heap and may discard YJIT's code. So our hook stays, and the bit is switched. Ruby sets it again
 * whenever anybody adds or removes a hook. All of this needs the GVL, and a program with one Ractor. */
#ifndef HS_RUNTIME_RUBY_GATE_H
#define HS_RUNTIME_RUBY_GATE_H

#include "profiler/runtime/ruby/layout.h"

enum { HS_RUBY_BIRTH = 0x100000 };

struct hs_ruby_gate {
    uint32_t *word;
    uint32_t bit;
    uintptr_t hooks; /* Ruby's list */
    const void *own_hook;
};

struct hs_ruby_gate_search {
    const struct link_map *object;
    const struct hs_ruby_layout *layout;
    uintptr_t machine, ractor;
    const void *own_hook;         /* for births; the latest that was added */
    void (*set_hook)(bool is_on); /* removes it, or adds it again */
};

/* Finds the bit by watching it change. That fails in an unknown build, and while another hook keeps it set. */
bool hs_ruby_gate_find(struct hs_ruby_gate *gate, const struct hs_ruby_gate_search *search);

HS_INLINE bool hs_ruby_gate_is_open(const struct hs_ruby_gate *gate)
{
    return *gate->word & gate->bit;
}

/* It stays open while another hook wants births. */
void hs_ruby_gate_set(const struct hs_ruby_gate *gate, bool is_open);

#endif
