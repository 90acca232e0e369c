#include "profiler/unwind/modules.h"

#include <string.h>

#include "profiler/ledger/roster.h"
#include "profiler/os/system.h"
#include "profiler/table/addresses.h"

enum { MODULE_BYTES = sizeof(struct hs_ledger_module) };

static HS_LARGE const struct link_map *loaded[HS_MAX_MODULES];
static const char *program_path, *first_folder;
static struct hs_roster watchers;

static struct hs_ledger_module *module_at(uint32_t module)
{
    return (struct hs_ledger_module *)hs_ledger.regions[HS_REGION_MODULES].base + module;
}

static uint32_t module_count(void)
{
    return (uint32_t)(HS_LOAD(hs_ledger.regions[HS_REGION_MODULES].used) / MODULE_BYTES);
}

bool hs_modules_start(const char *path, const char *folder)
{
    program_path = path;
    first_folder = folder;
    return hs_region_allocate(&hs_ledger.regions[HS_REGION_MODULES], MODULE_BYTES) == 0 &&
           hs_modules_note(hs_objects_next(NULL)) == 1;
}

void hs_modules_stop(void)
{
    hs_wipe(loaded, sizeof loaded);
    watchers = (struct hs_roster){0};
}

static void read_build_id(struct hs_ledger_module *module, const char *notes, size_t size, size_t alignment)
{
    for (size_t offset = 0; offset + sizeof(Elf64_Nhdr) <= size;) {
        const Elf64_Nhdr *note = (const Elf64_Nhdr *)(notes + offset);
        size_t contents = HS_ROUND_UP(offset + sizeof *note + note->n_namesz, alignment);
        if (contents + note->n_descsz > size)
            return;
        if (note->n_type == NT_GNU_BUILD_ID && note->n_namesz == 4 && memcmp(note + 1, "GNU", 4) == 0) {
            module->build_id_size = HS_MIN(note->n_descsz, HS_MAX_BUILD_ID);
            memcpy(module->build_id, notes + contents, module->build_id_size);
        }
        offset = HS_ROUND_UP(contents + note->n_descsz, alignment);
    }
}

/* A sandbox may forbid getcwd, so a relative path is taken from the first folder. Build ids catch a wrong guess. */
static uint32_t name_object(const struct link_map *object)
{
    const char *path = object == hs_objects_next(NULL) ? program_path : object->l_name;
    return path[0] != '/' && strchr(path, '/') ? hs_names_join(first_folder, "/", path) : hs_names_add(path);
}

static struct hs_ledger_module describe(const struct link_map *object)
{
    struct hs_ledger_module module = {.start = UINT64_MAX, .bias = object->l_addr, .path = name_object(object)};
    struct hs_segments segments = hs_object_segments(object);
    for (const Elf64_Phdr *segment = segments.headers; segment < segments.headers + segments.count; segment++) {
        uintptr_t start = segments.bias + segment->p_vaddr;
        if (segment->p_type == PT_LOAD) {
            module.start = HS_MIN(module.start, start & -HS_PAGE_BYTES);
            module.end = HS_MAX(module.end, start + segment->p_memsz);
        } else if (segment->p_type == PT_NOTE && hs_segment_at(segments, PT_LOAD, start)) {
            read_build_id(&module, (const char *)start, segment->p_memsz, segment->p_align == 8 ? 8 : 4);
        }
    }
    return module;
}

/* An object that is loaded again at the same address gets its old record. */
static uint32_t find_or_add(struct hs_ledger_module wanted)
{
    for (uint32_t module = 1, count = module_count(); module < count; module++)
        if (HS_LOAD(module_at(module)->start) == wanted.start && memcmp(module_at(module), &wanted, MODULE_BYTES) == 0)
            return module;
    uint64_t offset = hs_region_allocate(&hs_ledger.regions[HS_REGION_MODULES], MODULE_BYTES);
    if (offset == HS_REGION_FULL)
        return 0;
    uint32_t module = (uint32_t)(offset / MODULE_BYTES);
    uint64_t start = wanted.start;
    wanted.start = 0;
    *module_at(module) = wanted;
    HS_STORE(module_at(module)->start, start);
    return module;
}

uint32_t hs_modules_note(const struct link_map *object)
{
    for (uint32_t module = 1, count = module_count(); module < count; module++)
        if (HS_LOAD(loaded[module]) == object && module_at(module)->bias == object->l_addr)
            return module;
    uint32_t module = find_or_add(describe(object));
    if (module && (HS_EXCHANGE(loaded[module], object) == object || object == hs_objects_next(NULL)))
        return module;
    /* Unwatched, an object other than the program could be unloaded while its rules and its name stay. */
    if (!module || !hs_address_add((uintptr_t)object, HS_MODULE_WATCH + module)) {
        HS_STORE(loaded[module], NULL);
        hs_ledger_lost(HS_LEDGER_LOST_MODULES);
        return 0;
    }
    void (*watcher)(const struct link_map *);
    HS_FOR_EACH_IN(watchers, watcher)
        watcher(object);
    return module;
}

void hs_modules_watch(void (*watcher)(const struct link_map *object))
{
    hs_roster_add(&watchers, watcher, "watchers of loaded objects");
}

bool hs_modules_is_at(uint32_t module, uintptr_t link_map)
{
    return (uintptr_t)HS_LOAD(loaded[module]) == link_map;
}

void hs_modules_unloaded(uint32_t module)
{
    hs_address_remove((uintptr_t)HS_EXCHANGE(loaded[module], NULL), HS_MODULE_WATCH + module);
}
