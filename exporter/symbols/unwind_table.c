/* libdw gives the range of one row of rules, never that of the FDE, so the two fixed headers are read here. */
#include "exporter/symbols/unwind_table.h"

#include <dwarf.h>
#include <string.h>
#include <zlib.h>

/* The start of .eh_frame_hdr. Its entries follow, sorted, with offsets from this header. */
struct index_header {
    uint8_t version, frames_encoding, count_encoding, entry_encoding;
    int32_t frames;
    uint32_t count;
};

struct index_entry {
    int32_t function, description;
};

/* The start of an FDE. Augmentation data and the instructions follow. */
struct description {
    uint32_t length, common_entry;
    int32_t start; /* from this field */
    uint32_t size;
};

static bool read_at(const struct hs_elf_file *file, uint64_t address, void *result, size_t size)
{
    const uint8_t *bytes = hs_elf_file_bytes_at(file, address, size);
    return bytes && memcpy(result, bytes, size);
}

static uint64_t find_index(const struct hs_elf_file *file)
{
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++)
        if (segment.p_type == PT_GNU_EH_FRAME)
            return segment.p_vaddr;
    return 0;
}

/* The last entry that starts at or before `address`. */
static bool find_entry(const struct hs_elf_file *file, uint64_t index, uint64_t address, struct index_entry *entry)
{
    struct index_header header;
    if (!index || !read_at(file, index, &header, sizeof header) || header.version != 1 ||
        (header.frames_encoding & 7) != DW_EH_PE_udata4 || header.count_encoding != DW_EH_PE_udata4 ||
        header.entry_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4))
        return false;
    uint64_t entries = index + sizeof header, low = 0, high = header.count;
    while (low < high) {
        uint64_t middle = (low + high) / 2;
        if (!read_at(file, entries + middle * sizeof *entry, entry, sizeof *entry))
            return false;
        if (index + entry->function <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low > 0 && read_at(file, entries + (low - 1) * sizeof *entry, entry, sizeof *entry);
}

/* Leaves out the augmentation data, which is a pointer, and the padding. */
static uint32_t hash_rules(const uint8_t *bytes, size_t size)
{
    size_t first = size ? 1 + (size_t)bytes[0] : 0;
    while (size > first && bytes[size - 1] == DW_CFA_nop)
        size--;
    return size > first ? (uint32_t)crc32_z(0, bytes + first, size - first) : 0;
}

bool hs_unwind_table_find(const struct hs_elf_file *file, uint64_t address, struct hs_function_extent *extent)
{
    uint64_t index = find_index(file);
    struct index_entry entry;
    struct description description;
    if (!find_entry(file, index, address, &entry))
        return false;
    uint64_t start = index + entry.function, place = index + entry.description;
    /* The FDE repeats the start, which shows that it has the expected encoding. */
    if (!read_at(file, place, &description, sizeof description) ||
        place + offsetof(struct description, start) + description.start != start || address - start >= description.size)
        return false;
    size_t whole = sizeof description.length + (size_t)description.length;
    const uint8_t *bytes = hs_elf_file_bytes_at(file, place, whole);
    if (!bytes || whole < sizeof description)
        return false;
    *extent = (struct hs_function_extent){start, description.size,
                                          hash_rules(bytes + sizeof description, whole - sizeof description)};
    return true;
}
