/* What a core says of its process: the threads' registers, the mapped files and the auxiliary vector. */
#include <string.h>
#include <sys/procfs.h>

#include "exporter/proc/core.h"

struct note {
    uint32_t type;
    const uint8_t *bytes;
    size_t size;
};

static uint64_t word_at(struct note note, size_t index)
{
    uint64_t word = 0;
    if (index < note.size / HS_WORD)
        memcpy(&word, note.bytes + index * HS_WORD, HS_WORD);
    return word;
}

/* Huge pages are files to the kernel. */
static void name_region(struct hs_region *region, const char *path, uint64_t offset)
{
    g_free(region->path);
    region->path = g_strdup(path);
    region->offset = offset;
    region->anonymous = g_str_has_prefix(path, "/anon_hugepage ");
}

/* A core does not say which regions were shared. By default it has only those of files without a name, as shared
 * anonymous memory is. A deleted file with code in it is a library that was upgraded. */
static void find_shared_regions(struct hs_core *core)
{
    struct hs_region *all = (struct hs_region *)core->regions->data;
    g_autoptr(GHashTable) with_code = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < core->regions->len; i++)
        if (all[i].executable)
            g_hash_table_add(with_code, all[i].path);
    for (guint i = 0; i < core->regions->len; i++)
        all[i].shared = !all[i].anonymous && g_str_has_suffix(all[i].path, " (deleted)") &&
                        !g_hash_table_contains(with_code, all[i].path);
}

/* A count and a unit; a start, an end and an offset for each; then their paths. gcore has no segment for a part of a
 * file that was not changed, so such a one may be code. */
static void read_files(struct hs_core *core, struct note note)
{
    uint64_t count = word_at(note, 0), unit = word_at(note, 1), end = 0;
    if (core->has_paths || count == 0 || count > note.size / (3 * HS_WORD) || (2 + 3 * count) * HS_WORD > note.size)
        return;
    core->has_paths = true;
    g_autoptr(GArray) omitted = g_array_new(false, false, sizeof(struct hs_region));
    const char *path = (const char *)note.bytes + (2 + 3 * count) * HS_WORD,
               *limit = (const char *)note.bytes + note.size;
    for (uint64_t i = 0; i < count && memchr(path, 0, (size_t)(limit - path)); i++, path += strlen(path) + 1) {
        struct hs_area range = {word_at(note, 2 + 3 * i), word_at(note, 3 + 3 * i)};
        uint64_t offset = word_at(note, 4 + 3 * i) * unit;
        if (range.start < end || range.end <= range.start || range.end >> HS_ADDRESS_BITS ||
            (range.start | range.end) % HS_PAGE)
            continue;
        end = range.end;
        struct hs_region *all = (struct hs_region *)core->regions->data;
        guint first = hs_areas_search(core->regions, range.start), next = first;
        for (; next < core->regions->len && all[next].range.start < range.end; next++)
            if (all[next].range.start >= range.start)
                name_region(&all[next], path, offset + (all[next].range.start - range.start));
        if (next == first) {
            struct hs_region region = {.range = range, .readable = true, .executable = true};
            name_region(&region, path, offset);
            g_array_append_val(omitted, region);
        }
    }
    g_array_append_vals(core->regions, omitted->data, omitted->len);
    g_array_sort(core->regions, hs_areas_compare);
    find_shared_regions(core);
}

static void name_kernels_region(struct hs_core *core, uint64_t address, const char *name)
{
    struct hs_region *region = hs_areas_find(core->regions, address);
    if (region && !*region->path) {
        g_free(region->path);
        region->path = g_strdup(name);
    }
}

static bool read_vector(struct hs_core *core, struct note note, GError **error)
{
    for (size_t i = 0; word_at(note, i) != AT_NULL; i += 2) {
        uint64_t type = word_at(note, i), value = word_at(note, i + 1);
        if (type == AT_ENTRY)
            core->entry = value;
        if (type == AT_RANDOM)
            name_kernels_region(core, value, "[stack]");
        if (type == AT_SYSINFO_EHDR)
            name_kernels_region(core, value, "[vdso]");
        if (type == AT_PAGESZ && value != HS_PAGE)
            return hs_fail(
                error, "is from a machine whose pages have %" G_GUINT64_FORMAT " bytes; read it on such a one", value);
    }
    return true;
}

static void read_thread(struct hs_core *core, struct note note)
{
    struct elf_prstatus status;
    if (note.size != sizeof status)
        return;
    memcpy(&status, note.bytes, sizeof status);
    struct hs_thread thread = {.id = status.pr_pid};
    hs_thread_take_note(&thread, NT_PRSTATUS, &status.pr_reg, sizeof status.pr_reg);
    g_array_append_val(core->threads, thread);
}

static void read_process(struct hs_core *core, struct note note)
{
    struct elf_prpsinfo process;
    if (note.size != sizeof process)
        return;
    memcpy(&process, note.bytes, sizeof process);
    core->pid = process.pr_pid;
    memcpy(core->name, process.pr_fname, sizeof core->name - 1);
}

static uint64_t padded(uint64_t size)
{
    return (size + 3) / 4 * 4;
}

/* A thread's other registers follow its NT_PRSTATUS. The numbers of gdb's own notes mean other things. */
bool hs_core_read_notes(struct hs_core *core, const uint8_t *notes, size_t size, GError **error)
{
    Elf64_Nhdr header;
    for (uint64_t offset = 0; offset + sizeof header <= size;) {
        memcpy(&header, notes + offset, sizeof header);
        uint64_t name = offset + sizeof header, start = name + padded(header.n_namesz);
        if (start + header.n_descsz > size)
            break;
        offset = start + padded(header.n_descsz);
        struct note note = {header.n_type, notes + start, header.n_descsz};
        if (header.n_namesz < sizeof "CORE" ||
            (memcmp(notes + name, "CORE", 4) != 0 && memcmp(notes + name, "LINU", 4) != 0))
            continue;
        if (note.type == NT_PRSTATUS)
            read_thread(core, note);
        else if (note.type == NT_PRPSINFO)
            read_process(core, note);
        else if (note.type == NT_FILE)
            read_files(core, note);
        else if (note.type == NT_AUXV && !read_vector(core, note, error))
            return false;
        else if (core->threads->len)
            hs_thread_take_note(&g_array_index(core->threads, struct hs_thread, core->threads->len - 1), note.type,
                                note.bytes, note.size);
    }
    for (guint i = 0; i < core->threads->len; i++)
        memcpy(g_array_index(core->threads, struct hs_thread, i).name, core->name, sizeof core->name);
    return true;
}
