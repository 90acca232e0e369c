#include "profiler/os/plan.h"

#include <string.h>
#include <sys/mman.h>

#include "profiler/os/near.h"

enum { MOST_SEAS = 8, SEA_BYTES = HS_MOST_PLANNED * HS_ISLAND_BYTES };

static HS_LARGE struct hs_planned planned[HS_MOST_PLANNED];
static size_t planned_count;

/* Room for the islands of the functions around `code`. An island's place in it is that of its function in `planned`.
 * It is executable from the start, which MemoryDenyWriteExecute allows, and is written only from outside. */
static struct sea {
    uintptr_t code, start;
} seas[MOST_SEAS];

static uintptr_t sea_near(uintptr_t code)
{
    for (struct sea *sea = seas; sea < seas + MOST_SEAS; sea++) {
        if (!sea->start)
            *sea = (struct sea){code, (uintptr_t)hs_map_near(code, SEA_BYTES, PROT_READ | PROT_EXEC)};
        if (code - sea->code + HS_DETOUR_REACH / 2 < HS_DETOUR_REACH)
            return sea->start;
    }
    return 0;
}

static const struct hs_planned *find(const void *function, size_t count)
{
    for (const struct hs_planned *entry = planned; entry < planned + count; entry++)
        if (entry->function == function)
            return entry;
    return NULL;
}

static bool draft(size_t place, const struct hs_patch *patch)
{
    uintptr_t sea = place < HS_MOST_PLANNED ? sea_near((uintptr_t)patch->function) : 0;
    if (!sea)
        return false;
    struct hs_planned *entry = &planned[place];
    *entry = (struct hs_planned){.function = patch->function, .island = sea + place * HS_ISLAND_BYTES};
    if (!hs_detour_build(&entry->detour, entry->island, patch->function, patch->size, patch->hook))
        return false;
    memcpy(entry->before, patch->function, entry->detour.jump_size);
    return true;
}

bool hs_plan_all(const struct hs_patch *patches, size_t count)
{
    size_t drafted = planned_count;
    for (size_t i = 0; i < count; i++)
        if (!find(patches[i].function, drafted) && !draft(drafted++, &patches[i]))
            return false;
    HS_STORE(planned_count, drafted);
    for (size_t i = 0; i < count; i++)
        if (patches[i].original)
            HS_STORE(*patches[i].original, hs_plan_original(patches[i].function));
    return true;
}

bool hs_plan_symbol(const struct link_map *object, const char *name, void *hook, void **original)
{
    const Elf64_Sym *symbol = hs_object_definition(object, name);
    return !symbol ||
           hs_plan_all(&(struct hs_patch){hs_object_symbol(object, name), symbol->st_size, hook, original}, 1);
}

void *hs_plan_original(void *function)
{
    const struct hs_planned *entry = find(function, HS_LOAD(planned_count));
    return entry ? (void *)(entry->island + entry->detour.moved[0]) : function;
}

const struct hs_planned *hs_plan_list(size_t *count)
{
    *count = planned_count;
    return planned;
}
