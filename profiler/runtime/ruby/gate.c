#include "profiler/runtime/ruby/gate.h"

#include "profiler/os/finder.h"
#include "profiler/os/system.h"

enum { RACTOR_HOOKS = 16, LIST_EVENTS = 8, MACHINE_BYTES_SEARCHED = 2048, SPACE_EVENTS = 20 };
enum { COLLECTOR_EVENTS = 0x7f00000, SCRIPT_EVENTS = 0xfffff, MOST_SUSPECTS = 16 };

struct hook {
    uint32_t flags, events;
    const void *function;
    uintptr_t data;
    const struct hook *next;
};

struct suspects {
    unsigned count;
    struct suspect {
        uint32_t *word, value;
    } all[MOST_SUSPECTS];
};

static bool is_readable(uintptr_t address, size_t size)
{
    return hs_may_be_pointer(address) && hs_page_is_readable(address) && hs_page_is_readable(address + size - 1);
}

static bool starts_with(uintptr_t hooks, const void *function)
{
    uintptr_t first = HS_POINTER(hooks, 0);
    return (HS_FIELD(uint32_t, hooks, LIST_EVENTS) & HS_RUBY_BIRTH) && is_readable(first, sizeof(struct hook)) &&
           ((const struct hook *)first)->function == function;
}

/* The list is the Ractor's, or from 4.0 the machine's. 0 if it is not found. */
static uintptr_t find_hooks(const struct hs_ruby_gate_search *search)
{
    if (starts_with(search->ractor + RACTOR_HOOKS, search->own_hook))
        return search->ractor + RACTOR_HOOKS;
    for (size_t offset = 0; offset < MACHINE_BYTES_SEARCHED; offset += sizeof(uintptr_t))
        if (starts_with(search->machine + offset, search->own_hook))
            return search->machine + offset;
    return 0;
}

static void suspect(struct suspects *suspects, uint32_t *word)
{
    for (unsigned i = 0; i < suspects->count; i++)
        if (suspects->all[i].word == word)
            return;
    if (suspects->count < MOST_SUSPECTS)
        suspects->all[suspects->count++] = (struct suspect){word, *word};
}

/* The machine points to the object space, whose flags come just before its copy of the hooks' events. */
static void search_object_space(struct suspects *suspects, uintptr_t machine, uint32_t events)
{
    for (size_t offset = 0; offset < MACHINE_BYTES_SEARCHED; offset += sizeof machine) {
        uintptr_t space = HS_POINTER(machine, offset);
        if (is_readable(space, SPACE_EVENTS + sizeof events) && HS_FIELD(uint32_t, space, SPACE_EVENTS) == events)
            suspect(suspects, (uint32_t *)(space + SPACE_EVENTS) - 1);
    }
}

/* A variable that is not exported has a copy of the events. Variables follow the dynamic section. */
static void search_variables(struct suspects *suspects, const struct link_map *object, uint32_t events)
{
    struct dl_find_object found;
    if (hs_find_object(object->l_ld, &found) != 0)
        return;
    uint32_t *word = (uint32_t *)object->l_ld, *end = (uint32_t *)((uintptr_t)found.dlfo_map_end & -sizeof *word);
    while (word < end) {
        uint32_t *next_page = (uint32_t *)HS_ROUND_UP((uintptr_t)(word + 1), HS_PAGE_BYTES);
        if (hs_page_is_readable((uintptr_t)word))
            for (const uint32_t *last = HS_MIN(next_page, end); word < last; word++)
                if ((*word & ~SCRIPT_EVENTS) == events)
                    suspect(suspects, word);
        word = next_page;
    }
}

bool hs_ruby_gate_find(struct hs_ruby_gate *gate, const struct hs_ruby_gate_search *search)
{
    const struct hs_ruby_layout *layout = search->layout;
    *gate = (struct hs_ruby_gate){.hooks = find_hooks(search), .own_hook = search->own_hook};
    if (!gate->hooks)
        return false;
    struct suspects suspects = {0};
    uint32_t events = HS_FIELD(uint32_t, gate->hooks, LIST_EVENTS), fallen[MOST_SUSPECTS];
    if (layout->has_gate_in_space)
        search_object_space(&suspects, search->machine, events & COLLECTOR_EVENTS);
    else
        search_variables(&suspects, search->object, events & ~SCRIPT_EVENTS);

    search->set_hook(false);
    for (unsigned i = 0; i < suspects.count; i++)
        fallen[i] = suspects.all[i].value & ~*suspects.all[i].word;
    search->set_hook(true);

    unsigned matches = 0;
    for (unsigned i = 0; i < suspects.count; i++) {
        uint32_t bit = layout->has_gate_in_space ? fallen[i] : fallen[i] & HS_RUBY_BIRTH;
        if (__builtin_popcount(bit) == 1 && (*suspects.all[i].word & bit)) {
            gate->word = matches++ ? NULL : suspects.all[i].word;
            gate->bit = bit;
        }
    }
    return gate->word != NULL;
}

static bool is_wanted_by_others(const struct hs_ruby_gate *gate)
{
    for (const struct hook *hook = (const struct hook *)HS_POINTER(gate->hooks, 0); hook; hook = hook->next)
        if ((hook->events & HS_RUBY_BIRTH) && hook->function != gate->own_hook)
            return true;
    return false;
}

void hs_ruby_gate_set(const struct hs_ruby_gate *gate, bool is_open)
{
    if (is_open == hs_ruby_gate_is_open(gate))
        return;
    if (is_open || !is_wanted_by_others(gate))
        *gate->word ^= gate->bit;
}
