#include "exporter/symbols/table.h"

#include <string.h>

#include "exporter/symbols/packed.h"

enum { HIDDEN_VERSION = 0x8000 };

static bool is_of_kind(const GElf_Sym *symbol, enum hs_symbol_kind kind)
{
    if (symbol->st_shndx == SHN_UNDEF || symbol->st_shndx == SHN_ABS)
        return false;
    switch (GELF_ST_TYPE(symbol->st_info)) {
    case STT_FUNC:
    case STT_GNU_IFUNC:
        return kind == HS_SYMBOL_FUNCTION;
    case STT_OBJECT:
        return kind == HS_SYMBOL_VARIABLE;
    case STT_TLS:
        return kind == HS_SYMBOL_THREAD_LOCAL;
    default:
        return false;
    }
}

/* `free` before `__libc_free`, `__GI___libc_free` and the obsolete `cfree`. The full table comes before the
 * dynamic one, where the linker has cut Crystal's names at their `@`. */
static int rank_alias(const GElf_Sym *symbol, const char *name, bool dynamic, bool obsolete)
{
    size_t length = strcspn(name, "@");
    obsolete = obsolete || (name[length] && name[length + 1] != '@');
    int penalty = dynamic * 2 + (GELF_ST_BIND(symbol->st_info) == STB_LOCAL);
    penalty = penalty * 2 + obsolete;
    penalty = penalty * 4 + (int)MIN(strspn(name, "_"), 3);
    return -(penalty * 1024 + (int)MIN(length, 1023));
}

static void read_section(Elf *elf, Elf_Scn *section, Elf_Scn *version_section, enum hs_symbol_kind kind, GArray *ranges)
{
    GElf_Shdr header;
    if (!section || !gelf_getshdr(section, &header))
        return;
    Elf_Data *symbols = elf_getdata(section, NULL), *versions = elf_getdata(version_section, NULL);
    GElf_Sym symbol;
    for (int i = 0; gelf_getsym(symbols, i, &symbol); i++) {
        const char *name = is_of_kind(&symbol, kind) ? elf_strptr(elf, header.sh_link, symbol.st_name) : NULL;
        if (!name || !*name)
            continue;
        GElf_Versym version;
        bool obsolete = gelf_getversym(versions, i, &version) && (version & HIDDEN_VERSION);
        hs_ranges_add(ranges,
                      (struct hs_range){.start = symbol.st_value,
                                        .end = symbol.st_value + symbol.st_size,
                                        .item = name,
                                        .rank = rank_alias(&symbol, name, header.sh_type == SHT_DYNSYM, obsolete)});
    }
}

bool hs_table_read(struct hs_elf_file *file, enum hs_symbol_kind kind, GArray *ranges)
{
    Elf_Scn *full = hs_elf_file_section(file, ".symtab", NULL);
    read_section(file->elf, full, NULL, kind, ranges);
    read_section(file->elf, hs_elf_file_section(file, ".dynsym", NULL), hs_elf_file_section(file, ".gnu.version", NULL),
                 kind, ranges);
    if (full || !hs_elf_file_section(file, ".gnu_debugdata", NULL))
        return true;
    struct hs_elf_file embedded = {.elf = hs_open_embedded_symbols(file)};
    full = hs_elf_file_section(&embedded, ".symtab", NULL);
    read_section(embedded.elf, full, NULL, kind, ranges);
    hs_elf_file_end_reading(&embedded); /* the names lie in the buffer, which `file` keeps */
    return full != NULL;
}
