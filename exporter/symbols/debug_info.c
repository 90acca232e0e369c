#include "exporter/symbols/debug_info.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <string.h>
#include <unistd.h>

#include "exporter/symbols/demangle.h"
#include "exporter/symbols/packed.h"
#include "exporter/symbols/ranges.h"
#include "exporter/symbols/split_dwarf.h"

/* A damaged file may nest without end, or refer in a circle. */
enum { MAX_NESTING = 256, MAX_REFERENCES = 16 };

/* Entries are known by their `addr`, which dwarf_die_addr_die turns back into an entry. */
struct hs_debug_info {
    const char *path;
    Dwarf *dwarf, *supplement;
    struct hs_elf_file reopened; /* see reopen_by_descriptor */
    GArray *units;               /* ranges; built from the units themselves, since clang writes no .debug_aranges */
    GHashTable *functions;       /* Dwarf_CU -> ranges */
    GHashTable *scopes;          /* entry -> the namespace, class or function around it, for the units in `functions` */
};

static void add_ranges(GArray *ranges, Dwarf_Die *entry)
{
    Dwarf_Addr base, start, end;
    for (ptrdiff_t next = 0; (next = dwarf_ranges(entry, next, &base, &start, &end)) > 0;)
        if (start > 1) /* linkers move discarded code to 0 or 1 */
            hs_ranges_add(ranges, (struct hs_range){.start = start, .end = end, .item = entry->addr});
}

/* libdw inflates every section that it knows at once, so it is not shown the large ones that only a debugger needs. */
static void hide_unused_sections(struct hs_elf_file *file)
{
    static const char *const unused[] = {".debug_loc", ".debug_mac", ".debug_frame", ".debug_pub", ".debug_aranges"};
    for (size_t i = 0; i < G_N_ELEMENTS(unused); i++) {
        GElf_Shdr header;
        for (Elf_Scn *section = NULL; (section = hs_elf_file_section(file, unused[i], section));) {
            gelf_getshdr(section, &header);
            header.sh_type = SHT_NOBITS;
            gelf_update_shdr(section, &header);
        }
    }
}

/* What libdw and we build from the sections is at most about half their size, but for the abbreviations. */
uint64_t hs_debug_info_cost(struct hs_elf_file *file)
{
    enum { PER_ABBREVIATION_BYTE = 8 };
    double bytes = 0;
    hide_unused_sections(file);
    for (Elf_Scn *section = NULL; (section = hs_elf_file_section(file, ".debug_", section));) {
        GElf_Shdr header;
        GElf_Chdr compression = {0};
        gelf_getshdr(section, &header);
        double size = (double)(gelf_getchdr(section, &compression) ? compression.ch_size : header.sh_size);
        bytes +=
            (double)compression.ch_size +
            (section == hs_elf_file_section(file, ".debug_abbrev", NULL) ? size * PER_ABBREVIATION_BYTE : size / 2);
    }
    return (uint64_t)MIN(bytes, 0x1p60);
}

static Dwarf *begin_dwarf(struct hs_elf_file *file)
{
    hide_unused_sections(file);
    return hs_inflate_dwarf(file) ? dwarf_begin_elf(file->elf, DWARF_C_READ, NULL) : NULL;
}

static bool has_skeletons(Dwarf *dwarf)
{
    for (Dwarf_CU *unit = NULL; dwarf_get_units(dwarf, unit, &unit, NULL, NULL, NULL, NULL) == 0;)
        if (hs_is_skeleton(unit))
            return true;
    return false;
}

/* libdw learns from a descriptor which folder a file is in, and looks there for split DWARF. Skeletons are small. */
static void reopen_by_descriptor(struct hs_debug_info *info, const struct hs_elf_file *file)
{
    struct stat status;
    int descriptor = hs_open_regular_file(file->path, 0, &status);
    if (descriptor < 0)
        return;
    if (status.st_dev == file->status.st_dev && status.st_ino == file->status.st_ino) {
        dwarf_end(info->dwarf);
        info->reopened.elf = elf_begin(descriptor, ELF_C_READ, NULL);
        info->dwarf = begin_dwarf(&info->reopened);
        elf_cntl(info->reopened.elf, ELF_C_FDDONE);
    }
    close(descriptor);
}

struct hs_debug_info *hs_debug_info_new(struct hs_elf_file *file, struct hs_elf_file *supplement, char **problem)
{
    struct hs_debug_info *info = g_new0(struct hs_debug_info, 1);
    info->path = file->path;
    info->units = hs_ranges_new();
    info->functions = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    info->scopes = g_hash_table_new(NULL, NULL);
    info->dwarf = begin_dwarf(file);
    if (has_skeletons(info->dwarf))
        reopen_by_descriptor(info, file);
    info->supplement = info->dwarf && supplement ? begin_dwarf(supplement) : NULL;
    /* Given no supplement, libdw would open whatever path the file names. */
    if (!info->dwarf || (!info->supplement && hs_elf_file_section(file, ".gnu_debugaltlink", NULL))) {
        *problem =
            g_strdup(info->dwarf ? "the file that dwz split off its DWARF, which .gnu_debugaltlink names, was not found"
                                 : "its DWARF is damaged, or compressed with neither zlib nor zstd");
        hs_debug_info_free(info);
        return NULL;
    }
    if (info->supplement)
        dwarf_setalt(info->dwarf, info->supplement);
    Dwarf_Die root;
    for (Dwarf_CU *unit = NULL; dwarf_get_units(info->dwarf, unit, &unit, NULL, NULL, &root, NULL) == 0;)
        if (root.addr)
            add_ranges(info->units, &root);
    hs_ranges_sort(info->units);
    return info;
}

void hs_debug_info_free(struct hs_debug_info *info)
{
    if (!info)
        return;
    g_array_unref(info->units);
    g_hash_table_unref(info->functions);
    g_hash_table_unref(info->scopes);
    dwarf_end(info->dwarf);
    dwarf_end(info->supplement);
    hs_elf_file_end_reading(&info->reopened);
    g_free(info);
}

static bool is_scope(int tag)
{
    return tag == DW_TAG_namespace || tag == DW_TAG_class_type || tag == DW_TAG_structure_type ||
           tag == DW_TAG_union_type || tag == DW_TAG_enumeration_type || tag == DW_TAG_module ||
           tag == DW_TAG_subprogram;
}

static void index_children(struct hs_debug_info *info, GArray *functions, Dwarf_Die *parent, void *scope, int nesting)
{
    Dwarf_Die child;
    if (nesting == MAX_NESTING || dwarf_child(parent, &child) != 0)
        return;
    do {
        int tag = dwarf_tag(&child);
        if (tag == DW_TAG_subprogram)
            add_ranges(functions, &child);
        if (is_scope(tag) && scope)
            g_hash_table_insert(info->scopes, child.addr, scope);
        if (is_scope(tag) || tag == DW_TAG_lexical_block)
            index_children(info, functions, &child, is_scope(tag) ? child.addr : scope, nesting + 1);
    } while (dwarf_siblingof(&child, &child) == 0);
}

/* Gives the functions of the unit that holds `entry`. */
static GArray *index_unit(struct hs_debug_info *info, Dwarf_Die *entry)
{
    GArray *functions = g_hash_table_lookup(info->functions, entry->cu);
    if (functions)
        return functions;
    functions = hs_ranges_new();
    g_hash_table_insert(info->functions, entry->cu, functions);
    Dwarf_Die root;
    if (dwarf_diecu(entry, &root, NULL, NULL))
        index_children(info, functions, &root, NULL, 0);
    hs_ranges_sort(functions);
    return functions;
}

static bool find_entry(struct hs_debug_info *info, const GArray *ranges, uint64_t address, Dwarf_Die *entry)
{
    const struct hs_range *range = hs_ranges_find(ranges, address);
    return range && dwarf_die_addr_die(info->dwarf, (void *)range->item, entry);
}

static const char *text_attribute(Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(entry, name, &attribute));
}

static int number_attribute(Dwarf_Die *entry, unsigned name, int absent)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number;
    return dwarf_formudata(dwarf_attr_integrate(entry, name, &attribute), &number) == 0 ? (int)number : absent;
}

static const char *linkage_name(Dwarf_Die *entry)
{
    const char *name = text_attribute(entry, DW_AT_linkage_name);
    return name ? name : text_attribute(entry, DW_AT_MIPS_linkage_name);
}

/* Replaces `entry` by the scope that it was declared in. */
static bool enter_declaring_scope(struct hs_debug_info *info, Dwarf_Die *entry)
{
    Dwarf_Attribute link;
    for (int i = 0; i < MAX_REFERENCES; i++) {
        bool linked = dwarf_attr(entry, DW_AT_abstract_origin, &link) || dwarf_attr(entry, DW_AT_specification, &link);
        if (!linked || !dwarf_formref_die(&link, entry))
            break;
    }
    index_unit(info, entry);
    void *scope = g_hash_table_lookup(info->scopes, entry->addr);
    return scope && dwarf_die_addr_die(info->dwarf, scope, entry);
}

/* gcc gives no linkage name to what has internal linkage, which includes std::vector<T> of a local T. */
static char *qualified_name(struct hs_debug_info *info, Dwarf_Die entry, const char *own_name)
{
    GString *name = g_string_new(own_name);
    for (int i = 0; i < MAX_NESTING && enter_declaring_scope(info, &entry); i++) {
        const char *mangled = dwarf_tag(&entry) == DW_TAG_subprogram ? linkage_name(&entry) : NULL;
        g_autofree char *whole = mangled ? hs_demangle(mangled) : NULL;
        const char *part = whole ? whole : text_attribute(&entry, DW_AT_name);
        if (!part && dwarf_tag(&entry) == DW_TAG_namespace)
            part = "(anonymous namespace)";
        else if (!part)
            part = g_str_has_prefix(name->str, "operator()") ? "{lambda}" : "{unnamed type}";
        g_string_prepend(g_string_prepend(name, "::"), part);
        if (whole)
            break;
    }
    return g_string_free(name, FALSE);
}

static void name_frame(struct hs_debug_info *info, Dwarf_Die *entry, GStringChunk *strings,
                       struct hs_source_frame *frame)
{
    const char *mangled = linkage_name(entry), *name = text_attribute(entry, DW_AT_name);
    frame->start_line = number_attribute(entry, DW_AT_decl_line, 0);
    /* In C a linkage name is an assembler alias, such as glibc's `__GI_strdup`. */
    if (mangled && (!name || g_str_has_prefix(mangled, "_Z") || g_str_has_prefix(mangled, "_R"))) {
        frame->system_name = g_string_chunk_insert_const(strings, mangled);
    } else if (name) {
        g_autofree char *qualified = qualified_name(info, *entry, name);
        frame->name = g_string_chunk_insert_const(strings, qualified);
    }
}

static const char *whole_path(Dwarf_Die *unit, const char *file, GStringChunk *strings)
{
    if (!file || g_str_has_suffix(file, "??")) /* as Crystal calls no file */
        return NULL;
    const char *folder = text_attribute(unit, DW_AT_comp_dir);
    if (*file != '/' && !(folder && *folder == '/'))
        return g_string_chunk_insert_const(strings, file);
    g_autofree char *path = g_canonicalize_filename(file, *file == '/' ? "/" : folder);
    return g_string_chunk_insert_const(strings, path);
}

static const char *file_attribute(Dwarf_Die *unit, Dwarf_Die *entry, unsigned name)
{
    Dwarf_Files *files;
    int index = number_attribute(entry, name, -1);
    return index >= 0 && dwarf_getsrcfiles(unit, &files, NULL) == 0 ? dwarf_filesrc(files, index, NULL, NULL) : NULL;
}

static bool find_inlined_call(Dwarf_Die *scope, uint64_t address, Dwarf_Die *call, int nesting)
{
    Dwarf_Die child;
    if (nesting == MAX_NESTING || dwarf_child(scope, &child) != 0)
        return false;
    do {
        int tag = dwarf_tag(&child);
        if (tag == DW_TAG_inlined_subroutine && dwarf_haspc(&child, address) > 0) {
            *call = child;
            return true;
        }
        /* A block need not state its addresses, so each is searched. */
        if (tag == DW_TAG_lexical_block && find_inlined_call(&child, address, call, nesting + 1))
            return true;
    } while (dwarf_siblingof(&child, &child) == 0);
    return false;
}

/* gcc describes the split-off part of a function as that function, inlined at its own declaration. */
static bool is_split_part(const struct hs_source_frame *inner, const struct hs_source_frame *outer)
{
    return inner->name == outer->name && inner->system_name == outer->system_name && outer->line == outer->start_line;
}

/* The line of the last row at or before `address` that lies in `file` and in the function; or 0. */
static int last_line_in(Dwarf_Die *unit, Dwarf_Die *function, uint64_t address, const char *file)
{
    Dwarf_Addr row_address;
    for (Dwarf_Line *row; (row = dwarf_getsrc_die(unit, address)) && dwarf_lineaddr(row, &row_address) == 0 &&
                          dwarf_haspc(function, row_address) > 0 && row_address > 0;
         address = row_address - 1) {
        int line = 0;
        if (g_strcmp0(dwarf_linesrc(row, NULL, NULL), file) == 0 && dwarf_lineno(row, &line) == 0 && line > 0)
            return line;
    }
    return 0;
}

/* Crystal expands a method that yields, such as String.build, in its caller, and records no inlined call. Its lines
 * would make the user's method look like the standard library's, so the method's own last line stands for them. */
static void mend_crystal_place(Dwarf_Die *unit, Dwarf_Die *function, uint64_t address, GStringChunk *strings,
                               struct hs_source_frame *frame)
{
    const char *declared = file_attribute(unit, function, DW_AT_decl_file);
    const char *own_file = whole_path(unit, declared, strings);
    if (!own_file || own_file == frame->file)
        return;
    int line = last_line_in(unit, function, address, declared);
    frame->file = own_file;
    frame->line = line ? line : frame->start_line;
}

char *hs_debug_info_find(struct hs_debug_info *info, uint64_t address, GStringChunk *strings, GArray *frames)
{
    Dwarf_Die unit, chain[MAX_NESTING];
    if (!find_entry(info, info->units, address, &unit))
        return NULL;
    Dwarf_Line *row = dwarf_getsrc_die(&unit, address);
    struct hs_source_frame frame = {.file = whole_path(&unit, dwarf_linesrc(row, NULL, NULL), strings)};
    dwarf_lineno(row, &frame.line);
    Dwarf_Die contents = unit;
    const char *lost = hs_is_skeleton(unit.cu) ? hs_find_split_unit(&unit, info->path, &contents) : NULL;
    if (lost || !find_entry(info, index_unit(info, &contents), address, &chain[0])) {
        g_array_append_val(frames, frame);
        return lost ? g_strdup_printf("inlined calls are in split DWARF, and %s is neither where it was compiled nor "
                                      "beside %s (a .dwp needs elfutils 0.191)",
                                      lost, info->path)
                    : NULL;
    }
    int count = 1;
    while (count < MAX_NESTING && find_inlined_call(&chain[count - 1], address, &chain[count], 0))
        count++;
    while (count-- > 0) {
        name_frame(info, &chain[count], strings, &frame);
        if (g_strcmp0(text_attribute(&unit, DW_AT_producer), "Crystal") == 0)
            mend_crystal_place(&unit, &chain[count], address, strings, &frame);
        if (frames->len == 0 || !is_split_part(&g_array_index(frames, struct hs_source_frame, frames->len - 1), &frame))
            g_array_append_val(frames, frame);
        frame = (struct hs_source_frame){
            .file = whole_path(&unit, file_attribute(&unit, &chain[count], DW_AT_call_file), strings),
            .line = number_attribute(&chain[count], DW_AT_call_line, 0)};
    }
    return NULL;
}

void hs_debug_info_list_units(struct hs_debug_info *info, GArray *units)
{
    Dwarf *files[] = {info->dwarf, info->supplement};
    for (size_t i = 0; i < G_N_ELEMENTS(files) && files[i]; i++) {
        Dwarf_Die root;
        for (Dwarf_CU *unit = NULL; dwarf_get_units(files[i], unit, &unit, NULL, NULL, &root, NULL) == 0;) {
            Dwarf_Die contents = root;
            if (root.addr && (!hs_is_skeleton(unit) || !hs_find_split_unit(&root, info->path, &contents)))
                g_array_append_val(units, contents);
        }
    }
}
