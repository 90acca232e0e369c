#include "exporter/holders/process/core_files.h"

#include <inttypes.h>
#include <string.h>

#include "exporter/symbols/search.h"

enum { MOST_SEGMENTS = 64, MOST_NOTE_BYTES = 1024 };

/* What a core has of an ELF file is its first page. */
struct heading {
    Elf64_Ehdr header;
    Elf64_Phdr segments[MOST_SEGMENTS];
};

static bool read_heading(const struct hs_core *core, uint64_t start, struct heading *heading)
{
    Elf64_Ehdr *header = &heading->header;
    return hs_core_read(core, start, header, sizeof *header) && memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 &&
           header->e_phnum <= MOST_SEGMENTS &&
           hs_core_read(core, start + header->e_phoff, heading->segments, header->e_phnum * sizeof(Elf64_Phdr));
}

static char *read_build_id(const struct hs_core *core, uint64_t start, const struct heading *heading)
{
    for (const Elf64_Phdr *segment = heading->segments; segment < heading->segments + heading->header.e_phnum;
         segment++) {
        uint8_t notes[MOST_NOTE_BYTES];
        uint64_t size = MIN(segment->p_filesz, sizeof notes), unit = segment->p_align == 8 ? 8 : 4;
        if (segment->p_type != PT_NOTE || !hs_core_read(core, start + segment->p_offset, notes, size))
            continue;
        Elf64_Nhdr note;
        for (uint64_t offset = 0; offset + sizeof note <= size; offset = (offset + note.n_descsz + unit - 1) & -unit) {
            memcpy(&note, notes + offset, sizeof note);
            const uint8_t *name = notes + offset + sizeof note;
            offset = (offset + sizeof note + note.n_namesz + unit - 1) & -unit;
            if (offset + note.n_descsz <= size && note.n_type == NT_GNU_BUILD_ID &&
                note.n_namesz == sizeof ELF_NOTE_GNU && memcmp(name, ELF_NOTE_GNU, sizeof ELF_NOTE_GNU) == 0)
                return hs_hexadecimal(notes + offset, note.n_descsz);
        }
    }
    return g_strdup("");
}

/* The bytes from the file's first to the last that it loads; 0 if it loads no code. */
static uint64_t loaded_size(const struct heading *heading)
{
    uint64_t low = UINT64_MAX, high = 0, flags = 0;
    for (const Elf64_Phdr *segment = heading->segments; segment < heading->segments + heading->header.e_phnum;
         segment++) {
        if (segment->p_type == PT_LOAD) {
            low = MIN(low, segment->p_vaddr - segment->p_offset);
            high = MAX(high, segment->p_vaddr + segment->p_filesz);
            flags |= segment->p_flags;
        }
    }
    return flags & PF_X && high > low ? high - low : 0;
}

void hs_core_guess_paths(struct hs_core *core)
{
    struct hs_region *all = (struct hs_region *)core->regions->data;
    bool is_first = true;
    for (guint i = 0; i < core->regions->len; i++) {
        struct heading heading;
        uint64_t start = all[i].range.start;
        if (*all[i].path || all[i].writable || !read_heading(core, start, &heading))
            continue;
        uint64_t size = loaded_size(&heading);
        all[i].executable |= size > 0; /* gcore leaves out the code itself */
        for (guint j = i; j < core->regions->len && all[j].range.start - start < size && !*all[j].path; j++) {
            g_free(all[j].path);
            all[j].path = is_first ? g_strdup("the program") : g_strdup_printf("the library at 0x%" PRIx64, start);
            all[j].offset = all[j].range.start - start;
            all[j].anonymous = false;
        }
        is_first &= size == 0;
    }
}

/* Without the entry point, this goes by the usual order of addresses. */
const char *hs_core_program_path(const struct hs_core *core)
{
    const struct hs_region *region = hs_areas_find(core->regions, core->entry);
    for (guint i = 0; (!region || region->anonymous) && i < core->regions->len; i++)
        region = &g_array_index(core->regions, struct hs_region, i);
    return region && !region->anonymous ? region->path : NULL;
}

/* Stripping changes nothing of the segments. */
static bool has_segments(const struct hs_elf_file *file, const struct heading *heading)
{
    GElf_Phdr segment;
    for (int i = 0; i < heading->header.e_phnum; i++)
        if (!gelf_getphdr(file->elf, i, &segment) || memcmp(&segment, &heading->segments[i], sizeof segment) != 0)
            return false;
    return true;
}

static struct hs_elf_file *open_chosen(const struct hs_loaded *image, const char *path, const struct heading *heading,
                                       GError **error)
{
    struct hs_elf_file *file = hs_elf_file_open(path, "");
    if (!file) {
        (void)hs_fail(error, "--exe %s: cannot be read as a program", path);
    } else if (*image->build_id ? !g_str_equal(file->build_id, image->build_id) : !has_segments(file, heading)) {
        (void)hs_fail(error, "--exe %s: is not the program of this core, which ran %s (build id %s)", path, image->path,
                      *image->build_id ? image->build_id : "none");
        g_clear_pointer(&file, hs_elf_file_close);
    }
    return file;
}

bool hs_core_find_file(const struct hs_core *core, struct hs_loaded *image, const char *chosen, GError **error)
{
    struct heading heading;
    if (!read_heading(core, image->range.start, &heading))
        heading.header.e_phnum = 0;
    image->build_id = read_build_id(core, image->range.start, &heading);
    if (chosen)
        return (image->file = open_chosen(image, chosen, &heading, error)) != NULL;
    g_autofree char *path = g_strndup(
        image->path, strlen(image->path) - (g_str_has_suffix(image->path, " (deleted)") ? strlen(" (deleted)") : 0));
    image->file = *path == '/' ? hs_elf_file_open(path, image->build_id) : NULL;
    if (image->file && !*image->build_id && !has_segments(image->file, &heading))
        g_clear_pointer(&image->file, hs_elf_file_close);
    if (!image->file)
        image->file = hs_search_program_elsewhere(image->build_id, image->path);
    return true;
}
