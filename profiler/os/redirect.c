#include "profiler/os/redirect.h"

#include <string.h>
#include <sys/mman.h>

#include "profiler/os/plan.h"
#include "profiler/os/system.h"

struct job {
    const struct link_map *owner;
    uintptr_t owner_start, owner_size;
    const struct hs_redirection *redirections;
    size_t count;
    bool refused;
};

static int protection_at(struct hs_segments segments, const Elf64_Phdr *segment, uintptr_t address)
{
    /* The loader protects only the whole pages of the RELRO segment. */
    const Elf64_Phdr *relro = hs_segment_at(segments, PT_GNU_RELRO, address);
    if (relro && address < ((segments.bias + relro->p_vaddr + relro->p_memsz) & -HS_PAGE_BYTES))
        return PROT_READ;
    return PROT_READ | (segment->p_flags & PF_W ? PROT_WRITE : 0) | (segment->p_flags & PF_X ? PROT_EXEC : 0);
}

static void write_word(struct job *job, const struct link_map *object, uintptr_t address, uintptr_t value)
{
    struct hs_segments segments = hs_object_segments(object);
    const Elf64_Phdr *segment = hs_segment_at(segments, PT_LOAD, address);
    int protection = segment ? protection_at(segments, segment, address) : PROT_NONE;
    uintptr_t page = address & -HS_PAGE_BYTES;
    bool locked = !(protection & PROT_WRITE);
    if (!segment || (locked && HS_SYSTEM_CALL(mprotect, page, HS_PAGE_BYTES, protection | PROT_WRITE) != 0)) {
        job->refused = true;
        return;
    }
    HS_STORE(*(uintptr_t *)address, value);
    if (locked)
        HS_SYSTEM_CALL(mprotect, page, HS_PAGE_BYTES, protection);
}

static const struct hs_redirection *find_active(const struct job *job, const char *name)
{
    for (const struct hs_redirection *entry = job->redirections; entry < job->redirections + job->count; entry++)
        if (entry->name[0] == name[0] && strcmp(entry->name, name) == 0)
            return hs_objects_defining(name, NULL) == job->owner ? entry : NULL;
    return NULL;
}

static void rebind(struct job *job, const struct link_map *object, const Elf64_Rela *relocations, size_t count)
{
    const Elf64_Sym *symbols = hs_object_table(object, DT_SYMTAB);
    const char *strings = hs_object_table(object, DT_STRTAB);
    bool is_owner = object == job->owner;
    for (size_t i = 0; i < count; i++) {
        uint32_t type = ELF64_R_TYPE(relocations[i].r_info);
        uintptr_t slot = object->l_addr + relocations[i].r_offset;
        if ((type != HS_RELOCATION_CALL && type != HS_RELOCATION_ADDRESS && type != HS_RELOCATION_POINTER) ||
            slot % sizeof(uintptr_t) != 0 || *(uintptr_t *)slot - job->owner_start >= job->owner_size)
            continue;
        const struct hs_redirection *entry =
            find_active(job, strings + symbols[ELF64_R_SYM(relocations[i].r_info)].st_name);
        if (!entry)
            continue;
        bool bound = *(void **)slot == *entry->original;
        if (!is_owner && bound)
            write_word(job, object, slot, (uintptr_t)entry->hook);
        else if (is_owner && !bound && type == HS_RELOCATION_CALL) /* lazy, and would come to find the hook */
            write_word(job, object, slot, (uintptr_t)*entry->original);
    }
}

static void rebind_object(struct job *job, const struct link_map *object)
{
    const Elf64_Rela *data = hs_object_table(object, DT_RELA), *calls = hs_object_table(object, DT_JMPREL);
    size_t nameless = hs_object_value(object, DT_RELACOUNT);
    if (data)
        rebind(job, object, data + nameless, hs_object_value(object, DT_RELASZ) / sizeof *data - nameless);
    if (calls)
        rebind(job, object, calls, hs_object_value(object, DT_PLTRELSZ) / sizeof *calls);
}

/* An indirect function becomes a plain one, or the loader would call the hook to resolve it. */
static void redefine(struct job *job, const Elf64_Sym *symbol, void *hook)
{
    union {
        Elf64_Sym symbol;
        uintptr_t first_word;
    } plain = {*symbol};
    plain.symbol.st_info = ELF64_ST_INFO(ELF64_ST_BIND(symbol->st_info), STT_FUNC);
    if (plain.symbol.st_info != symbol->st_info)
        write_word(job, job->owner, (uintptr_t)symbol, plain.first_word);
    if (symbol->st_info == plain.symbol.st_info)
        write_word(job, job->owner, (uintptr_t)&symbol->st_value, (uintptr_t)hook - job->owner->l_addr);
}

bool hs_redirect(const struct link_map *owner, const struct hs_redirection *redirections, size_t count)
{
    struct job job = {.owner = owner, .redirections = redirections, .count = count};
    struct hs_segments segments = hs_object_segments(owner);
    for (const Elf64_Phdr *segment = segments.headers; segment < segments.headers + segments.count; segment++) {
        if (segment->p_type != PT_LOAD) /* those are in the order of their addresses */
            continue;
        job.owner_start = job.owner_start ?: segments.bias + segment->p_vaddr;
        job.owner_size = segments.bias + segment->p_vaddr + segment->p_memsz - job.owner_start;
    }
    for (const struct hs_redirection *entry = redirections; entry < redirections + count; entry++) {
        const Elf64_Sym *symbol = hs_object_definition(owner, entry->name);
        if (!symbol || hs_objects_defining(entry->name, NULL) != owner)
            continue;
        if (hs_is_late) {
            job.refused |= !hs_plan_symbol(owner, entry->name, entry->hook, entry->original);
            continue;
        }
        *entry->original = hs_object_symbol(owner, entry->name);
        redefine(&job, symbol, entry->hook);
    }
    for (const struct link_map *object = NULL; !hs_is_late && (object = hs_objects_next(object));)
        if (object != hs_objects_self())
            rebind_object(&job, object);
    return !job.refused;
}

bool hs_redirect_pointers(const struct link_map *object, void *function, void *hook)
{
    struct job job = {0};
    struct hs_segments segments = object ? hs_object_segments(object) : (struct hs_segments){0};
    bool has_any = false;
    for (const Elf64_Phdr *segment = segments.headers; segment < segments.headers + segments.count; segment++) {
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W))
            continue;
        uintptr_t start = segments.bias + segment->p_vaddr, end = start + segment->p_memsz;
        for (uintptr_t slot = HS_ROUND_UP(start, HS_WORD); slot + HS_WORD <= end; slot += HS_WORD)
            if (*(void **)slot == function) {
                write_word(&job, object, slot, (uintptr_t)hook);
                has_any = true;
            }
    }
    return has_any && !job.refused;
}
