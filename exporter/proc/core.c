#include "exporter/proc/core.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_SEGMENTS = 1 << 22, MOST_NOTE_BYTES = 1 << 30 };

static bool read_at(int descriptor, uint64_t offset, void *bytes, size_t size)
{
    return pread(descriptor, bytes, size, (off_t)offset) == (ssize_t)size;
}

static int open_regular(const char *path, struct stat *status)
{
    return stat(path, status) == 0 && S_ISREG(status->st_mode) ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
}

bool hs_may_be_core(const char *path)
{
    struct stat status;
    char magic[SELFMAG];
    int descriptor = open_regular(path, &status);
    if (descriptor < 0)
        return false;
    bool is_elf = read_at(descriptor, 0, magic, SELFMAG) && memcmp(magic, ELFMAG, SELFMAG) == 0;
    close(descriptor);
    return is_elf;
}

static bool check_header(const Elf64_Ehdr *header, GError **error)
{
    if (memcmp(header->e_ident, ELFMAG, SELFMAG) != 0)
        return hs_fail(error, "is not a core file");
    if (header->e_ident[EI_DATA] == ELFDATA2LSB && header->e_type != ET_CORE)
        return hs_fail(error, "is a program or a library, not a core file");
    if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_ident[EI_DATA] != ELFDATA2LSB)
        return hs_fail(error, "is not the core of a 64-bit, little-endian program");
    const char *cpu = header->e_machine == EM_X86_64 ? "x86_64" : header->e_machine == EM_AARCH64 ? "aarch64" : NULL;
    if (header->e_machine != HS_ELF_MACHINE && cpu)
        return hs_fail(error, "is a core from another CPU; read it with the heapsip for %s, which qemu-%s can run here",
                       cpu, cpu);
    if (header->e_machine != HS_ELF_MACHINE)
        return hs_fail(error, "is a core from a CPU that heapsip does not know");
    return header->e_phentsize == sizeof(Elf64_Phdr) || hs_fail(error, "its header is damaged");
}

/* A number too large for the header is in the first section's, at the end. If that is cut off, the list is taken to
 * reach the first note, as the kernel's does. */
static uint64_t count_segments(const struct hs_core *core, const Elf64_Ehdr *header)
{
    Elf64_Shdr section;
    Elf64_Phdr first;
    if (header->e_phnum != PN_XNUM)
        return header->e_phnum;
    if (read_at(core->descriptor, header->e_shoff, &section, sizeof section))
        return section.sh_info;
    return read_at(core->descriptor, header->e_phoff, &first, sizeof first)
               ? (first.p_offset - header->e_phoff) / sizeof first
               : 0;
}

static bool add_segment(struct hs_core *core, const Elf64_Phdr *segment, GError **error)
{
    struct hs_area range = {segment->p_vaddr, segment->p_vaddr + segment->p_memsz};
    if (range.start >> HS_ADDRESS_BITS || segment->p_memsz == 0) /* the kernel's own, such as [vsyscall] */
        return true;
    if ((range.start | segment->p_memsz) % HS_PAGE)
        return hs_fail(error, "its segment at 0x%" PRIx64 " is damaged, or has smaller pages than this machine",
                       range.start);
    const struct hs_region *last =
        core->regions->len ? &g_array_index(core->regions, struct hs_region, core->regions->len - 1) : NULL;
    if (segment->p_memsz >> HS_ADDRESS_BITS || range.end > UINT64_C(1) << HS_ADDRESS_BITS ||
        segment->p_filesz > segment->p_memsz || (last && range.start < last->range.end))
        return hs_fail(error, "its segment at 0x%" PRIx64 " is damaged", range.start);
    struct hs_region region = {.range = range,
                               .readable = segment->p_flags & PF_R,
                               .writable = segment->p_flags & PF_W,
                               .executable = segment->p_flags & PF_X,
                               .anonymous = true,
                               .path = g_strdup("")};
    g_array_append_val(core->regions, region);
    uint64_t present = MIN(segment->p_filesz, core->size - MIN(segment->p_offset, core->size)) / HS_PAGE * HS_PAGE;
    struct hs_core_piece piece = {{range.start, range.start + present}, segment->p_offset};
    if (present)
        g_array_append_val(core->pieces, piece);
    return true;
}

static bool read_notes(struct hs_core *core, const Elf64_Phdr *segment, GError **error)
{
    uint64_t size = MIN(segment->p_filesz, core->size - MIN(segment->p_offset, core->size));
    uint8_t *notes = size <= MOST_NOTE_BYTES ? g_try_malloc(size + 1) : NULL;
    bool done = notes && (size == 0 || read_at(core->descriptor, segment->p_offset, notes, size))
                    ? hs_core_read_notes(core, notes, size, error)
                    : hs_fail(error, "its notes cannot be read");
    g_free(notes);
    return done;
}

static int compare_segments(const void *left, const void *right)
{
    const Elf64_Phdr *one = left, *other = right;
    return (one->p_vaddr > other->p_vaddr) - (one->p_vaddr < other->p_vaddr);
}

static bool read_segments(struct hs_core *core, const Elf64_Ehdr *header, GError **error)
{
    uint64_t count = count_segments(core, header), present = 0;
    if (count == 0 || count > MOST_SEGMENTS)
        return hs_fail(error, "its header is damaged");
    g_autofree Elf64_Phdr *all = count * sizeof *all <= core->size ? g_new(Elf64_Phdr, count) : NULL;
    if (!all || !read_at(core->descriptor, header->e_phoff, all, count * sizeof *all))
        return hs_fail(error, "is cut before any of its memory");
    /* The kernel may have been told to write the smallest first. */
    qsort(all, count, sizeof *all, compare_segments);
    const Elf64_Phdr *notes = NULL;
    for (const Elf64_Phdr *segment = all; segment < all + count; segment++) {
        if (segment->p_type != PT_LOAD && segment->p_type != PT_NOTE)
            continue;
        if ((segment->p_offset | segment->p_filesz) >> 62)
            return hs_fail(error, "its segment at 0x%" PRIx64 " is damaged", segment->p_vaddr);
        if (segment->p_filesz)
            core->whole_size = MAX(core->whole_size, segment->p_offset + segment->p_filesz);
        if (segment->p_type == PT_NOTE)
            notes = notes ?: segment;
        else if (!add_segment(core, segment, error))
            return false;
    }
    for (guint i = 0; i < core->pieces->len; i++) {
        struct hs_area range = g_array_index(core->pieces, struct hs_core_piece, i).range;
        present += range.end - range.start;
    }
    if (present > core->size)
        return hs_fail(error, "its segments overlap");
    if (present == 0)
        return hs_fail(error, hs_core_is_cut(core) ? "is cut before any of its memory" : "has no memory in it");
    return !notes || read_notes(core, notes, error);
}

struct hs_core *hs_core_open(const char *path, GError **error)
{
    struct stat status;
    errno = EINVAL;
    int descriptor = open_regular(path, &status);
    if (descriptor < 0) {
        (void)hs_fail(error, "%s", errno == EINVAL ? "is not a regular file" : g_strerror(errno));
        return NULL;
    }
    struct hs_core *core = g_new(struct hs_core, 1);
    *core = (struct hs_core){.descriptor = descriptor,
                             .size = (uint64_t)status.st_size,
                             .regions = hs_regions_new(),
                             .pieces = g_array_new(false, false, sizeof(struct hs_core_piece)),
                             .threads = g_array_new(false, true, sizeof(struct hs_thread))};
    Elf64_Ehdr header;
    bool done = (read_at(descriptor, 0, &header, sizeof header) || hs_fail(error, "is cut before any of its memory")) &&
                check_header(&header, error) && read_segments(core, &header, error);
    if (!done)
        g_clear_pointer(&core, hs_core_free);
    return core;
}

void hs_core_free(struct hs_core *core)
{
    close(core->descriptor);
    g_array_unref(core->regions);
    g_array_unref(core->pieces);
    g_array_unref(core->threads);
    g_free(core);
}

bool hs_core_read(const struct hs_core *core, uint64_t address, void *bytes, size_t size)
{
    for (size_t done = 0, part; done < size; done += part) {
        const struct hs_core_piece *piece = hs_areas_find(core->pieces, address + done);
        if (!piece)
            return false;
        part = MIN(size - done, piece->range.end - (address + done));
        if (!read_at(core->descriptor, piece->offset + (address + done - piece->range.start), (char *)bytes + done,
                     part))
            return false;
    }
    return true;
}
