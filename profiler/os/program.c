#include "profiler/os/program.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "profiler/os/system.h"

static bool is_named_in(const struct link_map *program, const Elf64_Rela *relocations, size_t count, const char *name)
{
    const Elf64_Sym *symbols = hs_object_table(program, DT_SYMTAB);
    const char *strings = hs_object_table(program, DT_STRTAB);
    for (size_t i = 0; i < count; i++) {
        const char *imported = strings + symbols[ELF64_R_SYM(relocations[i].r_info)].st_name;
        if (imported[0] == name[0] && strcmp(imported, name) == 0)
            return true;
    }
    return false;
}

bool hs_program_imports(const char *name)
{
    /* A large C++ program has very many named pointers. Those are not worth reading. */
    enum { MOST_DATA_RELOCATIONS = 2048 };
    const struct link_map *program = hs_objects_next(NULL);
    const Elf64_Rela *data = hs_object_table(program, DT_RELA), *calls = hs_object_table(program, DT_JMPREL);
    size_t nameless = hs_object_value(program, DT_RELACOUNT);
    size_t named = hs_object_value(program, DT_RELASZ) / sizeof *data - nameless;
    return (calls && is_named_in(program, calls, hs_object_value(program, DT_PLTRELSZ) / sizeof *calls, name)) ||
           (data && is_named_in(program, data + nameless, HS_MIN(named, MOST_DATA_RELOCATIONS), name));
}

struct file {
    const char *bytes;
    size_t size;
};

static const void *part_at(struct file file, uint64_t offset, uint64_t size)
{
    return offset <= file.size && size <= file.size - offset ? file.bytes + offset : NULL;
}

struct search {
    const char *prefix;
    bool wants_variables;
    hs_function_visitor *visit;
};

static bool visit_table(struct file file, uint32_t type, struct search search)
{
    const char *prefix = search.prefix;
    struct hs_segments loaded = hs_object_segments(hs_objects_next(NULL));
    const Elf64_Ehdr *header = part_at(file, 0, sizeof *header);
    size_t segment_bytes = loaded.count * sizeof(Elf64_Phdr), prefix_length = strlen(prefix);
    const void *segments = header ? part_at(file, header->e_phoff, segment_bytes) : NULL;
    /* Where the loader was run by name, the file is the loader's. */
    if (!segments || memcmp(segments, loaded.headers, segment_bytes) != 0)
        return false;
    const Elf64_Shdr *sections = part_at(file, header->e_shoff, header->e_shnum * sizeof *sections), *table = NULL;
    for (size_t i = 0; sections && i < header->e_shnum; i++)
        if (sections[i].sh_type == type && sections[i].sh_link < header->e_shnum)
            table = &sections[i];
    if (!table)
        return false;
    const Elf64_Sym *symbols = part_at(file, table->sh_offset, table->sh_size);
    size_t string_bytes = sections[table->sh_link].sh_size;
    const char *strings = part_at(file, sections[table->sh_link].sh_offset, string_bytes);
    if (!symbols || !strings || string_bytes == 0 || strings[string_bytes - 1] != '\0')
        return false;
    for (const Elf64_Sym *symbol = symbols; symbol < symbols + table->sh_size / sizeof *symbol; symbol++) {
        const char *name = symbol->st_name < string_bytes ? strings + symbol->st_name : "";
        bool is_variable = search.wants_variables && ELF64_ST_TYPE(symbol->st_info) == STT_OBJECT;
        if ((ELF64_ST_TYPE(symbol->st_info) != STT_FUNC && !is_variable) || symbol->st_shndx == SHN_UNDEF ||
            (prefix_length && (name[0] != prefix[0] || strncmp(name, prefix, prefix_length) != 0)))
            continue;
        const Elf64_Phdr *segment = hs_segment_at(loaded, PT_LOAD, loaded.bias + symbol->st_value);
        if (segment && (is_variable || (segment->p_flags & PF_X)))
            search.visit(name, (uint8_t *)(loaded.bias + symbol->st_value), symbol->st_size);
    }
    return true;
}

static bool visit_file(struct search search)
{
    long descriptor = HS_SYSTEM_CALL(openat, AT_FDCWD, "/proc/self/exe", O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    long size = HS_SYSTEM_CALL(lseek, descriptor, 0, SEEK_END);
    long bytes = HS_SYSTEM_CALL(mmap, 0, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    HS_SYSTEM_CALL(close, descriptor);
    if (bytes < 0)
        return false;
    struct file file = {(const char *)bytes, (size_t)size};
    bool is_whole = visit_table(file, SHT_SYMTAB, search);
    if (!is_whole)
        visit_table(file, SHT_DYNSYM, search);
    hs_unmap((void *)bytes, file.size);
    return is_whole;
}

bool hs_program_functions(const char *prefix, hs_function_visitor *visit)
{
    return visit_file((struct search){prefix, false, visit});
}

bool hs_program_symbols(const char *prefix, hs_function_visitor *visit)
{
    return visit_file((struct search){prefix, true, visit});
}
