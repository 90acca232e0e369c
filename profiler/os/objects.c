#include "profiler/os/objects.h"

#include <string.h>
#include <sys/auxv.h>

#include "profiler/os/finder.h"
#include "profiler/os/plan.h"

#pragma weak _r_debug

enum { HIDDEN_VERSION = 0x8000 };

static const struct link_map *program, *self, *libc, *last;
static bool has_started;
bool hs_is_late;

static bool answers_to(const struct link_map *object, const char *needed)
{
    const char *slash = strrchr(object->l_name, '/');
    uintptr_t own_name = hs_object_value(object, DT_SONAME);
    return strcmp(slash && !strchr(needed, '/') ? slash + 1 : object->l_name, needed) == 0 ||
           (own_name && strcmp((const char *)hs_object_table(object, DT_STRTAB) + own_name, needed) == 0);
}

static const struct link_map *first_answering_to(const char *needed)
{
    const struct link_map *object = program;
    while (object && !answers_to(object, needed))
        object = object->l_next;
    return object;
}

/* The loader lists the starting objects breadth first, so each that is needed is either known by then, or the next.
 * Preloaded ones, which nothing needs, come before libc and the loader, which are there in any case. */
static const struct link_map *last_needed(void)
{
    const struct link_map *end = libc;
    for (const struct link_map *object = libc->l_next; object; object = object->l_next)
        if (object->l_addr == _r_debug.r_ldbase)
            end = object;
    for (const struct link_map *object = program; object != end->l_next; object = object->l_next) {
        const char *strings = hs_object_table(object, DT_STRTAB);
        for (const Elf64_Dyn *entry = object->l_ld; entry && entry->d_tag != DT_NULL && end->l_next; entry++)
            if (entry->d_tag == DT_NEEDED && answers_to(end->l_next, strings + entry->d_un.d_val) &&
                first_answering_to(strings + entry->d_un.d_val) == end->l_next)
                end = end->l_next;
    }
    return end;
}

static bool follows(const struct link_map *later, const struct link_map *object)
{
    while (object && (object = object->l_next))
        if (object == later)
            return true;
    return false;
}

/* A late copy gets here in its constructor, and so under the loader's lock. */
static void notice_lateness(void)
{
    const struct link_map *end = libc && !hs_is_musl() && follows(self, libc) ? last_needed() : NULL;
    hs_is_late = follows(self, end);
    if (hs_is_late)
        last = end;
}

void hs_objects_start(void)
{
    if (HS_LOAD(has_started))
        return;
    const struct link_map *object = hs_is_musl() ? _dl_debug_addr->r_map : _r_debug.r_map;
    for (program = object;; object = object->l_next) {
        if (object->l_ld == _DYNAMIC)
            self = object;
        if (!object->l_next)
            break;
    }
    last = object;
    libc = hs_objects_defining(hs_is_musl() ? "__dls3" : "gnu_get_libc_version", NULL);
    notice_lateness();
    hs_finder_start(last);
    HS_STORE(has_started, true);
}

const struct link_map *hs_objects_next(const struct link_map *previous)
{
    if (!previous)
        return program;
    return previous == last ? NULL : previous->l_next;
}

const struct link_map *hs_objects_self(void)
{
    return self;
}

const struct link_map *hs_objects_libc(void)
{
    return libc;
}

const struct link_map *hs_objects_defining(const char *name, const struct link_map *after)
{
    const struct link_map *object = hs_objects_next(after);
    while (object && !hs_object_definition(object, name))
        object = hs_objects_next(object);
    return object;
}

void *hs_first_symbol(const char *name)
{
    return hs_object_symbol(hs_objects_defining(name, NULL), name);
}

const struct link_map *hs_objects_next_defining(const char *name)
{
    /* A program that names us after libc on its link line leaves nothing past us. */
    return hs_objects_defining(name, hs_is_late ? program : self) ?: libc;
}

void *hs_next_symbol(const char *name)
{
    void *function = hs_object_symbol(hs_objects_next_defining(name), name);
    return hs_is_late ? hs_plan_original(function) : function;
}

uintptr_t hs_object_value(const struct link_map *object, int64_t tag)
{
    for (const Elf64_Dyn *entry = object->l_ld; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

/* The loader adds the bias in place, except where the section is read-only, as the vDSO's is. musl's never does.
 * Old kernels link their vDSO at a negative address. */
static const void *table_at(const struct link_map *object, uintptr_t value)
{
    return (const void *)(value && (intptr_t)value < (intptr_t)object->l_addr ? value + object->l_addr : value);
}

const void *hs_object_table(const struct link_map *object, int64_t tag)
{
    return table_at(object, hs_object_value(object, tag));
}

struct search {
    const char *name;
    const Elf64_Sym *symbols;
    const char *strings;
    const uint16_t *versions;
    const Elf64_Sym *found;
};

/* Prefers the default version to a hidden one. */
static void consider(struct search *search, uint32_t index)
{
    const Elf64_Sym *symbol = &search->symbols[index];
    if (symbol->st_shndx == SHN_UNDEF || strcmp(search->strings + symbol->st_name, search->name) != 0)
        return;
    if (!search->found || !search->versions || !(search->versions[index] & HIDDEN_VERSION))
        search->found = symbol;
}

static void search_gnu_table(struct search *search, const uint32_t *table)
{
    uint32_t hash = 5381;
    for (const char *letter = search->name; *letter; letter++)
        hash = hash * 33 + (unsigned char)*letter;
    uint32_t bucket_count = table[0], first_symbol = table[1], bloom_words = table[2];
    const uint32_t *buckets = table + 4 + 2 * (size_t)bloom_words, *hashes = buckets + bucket_count;
    for (uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0; index; index++) {
        if ((hashes[index - first_symbol] | 1) == (hash | 1))
            consider(search, index);
        if (hashes[index - first_symbol] & 1)
            break;
    }
}

static void search_classic_table(struct search *search, const uint32_t *table)
{
    uint32_t hash = 0;
    for (const char *letter = search->name; *letter; letter++) {
        hash = (hash << 4) + (unsigned char)*letter;
        hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
    }
    const uint32_t *buckets = table + 2, *chains = buckets + table[0];
    for (uint32_t index = table[0] ? buckets[hash % table[0]] : 0; index; index = chains[index])
        consider(search, index);
}

const Elf64_Sym *hs_object_definition(const struct link_map *object, const char *name)
{
    struct search search = {.name = name};
    const uint32_t *gnu_table = NULL, *classic_table = NULL;
    for (const Elf64_Dyn *entry = object ? object->l_ld : NULL; entry && entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag == DT_SYMTAB)
            search.symbols = table_at(object, entry->d_un.d_ptr);
        else if (entry->d_tag == DT_STRTAB)
            search.strings = table_at(object, entry->d_un.d_ptr);
        else if (entry->d_tag == DT_VERSYM)
            search.versions = table_at(object, entry->d_un.d_ptr);
        else if (entry->d_tag == DT_GNU_HASH)
            gnu_table = table_at(object, entry->d_un.d_ptr);
        else if (entry->d_tag == DT_HASH)
            classic_table = table_at(object, entry->d_un.d_ptr);
    }
    if (!search.symbols || !search.strings)
        return NULL;
    if (gnu_table)
        search_gnu_table(&search, gnu_table);
    else if (classic_table)
        search_classic_table(&search, classic_table);
    return search.found;
}

void *hs_object_symbol(const struct link_map *object, const char *name)
{
    const Elf64_Sym *symbol = hs_object_definition(object, name);
    if (!symbol)
        return NULL;
    void *address = (void *)(object->l_addr + symbol->st_value);
    return ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC ? ((void *(*)(void))address)() : address;
}

struct hs_segments hs_object_segments(const struct link_map *object)
{
    /* Where musl's loader is run by name, the auxiliary vector describes the loader. */
    if (object == program && !hs_is_musl())
        return (struct hs_segments){(const Elf64_Phdr *)getauxval(AT_PHDR), getauxval(AT_PHNUM), object->l_addr};
    struct dl_find_object found;
    if (hs_find_object(object->l_ld, &found) != 0)
        return (struct hs_segments){0};
    /* An object with gaps is reported a segment at a time, and then its header is at the bias. */
    if (memcmp(found.dlfo_map_start, ELFMAG, SELFMAG) != 0 && hs_find_object((void *)object->l_addr, &found) != 0)
        return (struct hs_segments){0};
    return hs_segments_of_image(found.dlfo_map_start, found.dlfo_map_end, object->l_addr);
}

struct hs_segments hs_segments_of_image(const void *start, const void *end, uintptr_t bias)
{
    const Elf64_Ehdr *header = start;
    size_t size = (size_t)((const char *)end - (const char *)start);
    if (memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || header->e_phoff + header->e_phnum * sizeof(Elf64_Phdr) > size)
        return (struct hs_segments){0};
    return (struct hs_segments){(const Elf64_Phdr *)((const char *)header + header->e_phoff), header->e_phnum, bias};
}

const Elf64_Phdr *hs_segment_at(struct hs_segments segments, uint32_t type, uintptr_t address)
{
    for (const Elf64_Phdr *header = segments.headers; header < segments.headers + segments.count; header++)
        if (header->p_type == type && address - segments.bias - header->p_vaddr < header->p_memsz)
            return header;
    return NULL;
}
