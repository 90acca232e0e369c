#include "exporter/symbols/go_table.h"

#include <string.h>

#define GO_1_18 UINT32_C(0xfffffff0)
#define GO_1_20 UINT32_C(0xfffffff1)

/* The runtime's pcHeader. Offsets count from its start. */
struct header {
    uint32_t version;
    uint8_t padding[2], instruction_bytes, pointer_bytes;
    uint64_t function_count, file_count, text_start;
    uint64_t names, units, files, values, functions;
};

/* One for each function and a last one for the end. The record has a second word: the offset of the name. */
struct entry {
    uint32_t start, record;
};

/* The place of `text` in the runtime's moduledata. */
enum { MODULE_TEXT = 22 * sizeof(uint64_t) };

static bool read_at(const Elf_Data *data, uint64_t offset, void *value, size_t size)
{
    if (!data || !data->d_buf || offset > data->d_size || size > data->d_size - offset)
        return false;
    memcpy(value, (const char *)data->d_buf + offset, size);
    return true;
}

static const Elf_Data *section_data(const struct hs_elf_file *file, const char *name)
{
    return elf_rawdata(hs_elf_file_section(file, name, NULL), NULL);
}

static const char *text_at(const Elf_Data *data, uint64_t offset)
{
    const char *bytes = data->d_buf;
    enum { LONGEST_NAME = 4096 };
    return offset < data->d_size && memchr(bytes + offset, 0, MIN(data->d_size - offset, LONGEST_NAME)) ? bytes + offset
                                                                                                        : "";
}

void hs_go_table_read(const struct hs_elf_file *file, GArray *ranges)
{
    const Elf_Data *table = section_data(file, ".gopclntab") ?: section_data(file, ".data.rel.ro.gopclntab");
    struct header header;
    if (!read_at(table, 0, &header, sizeof header) || (header.version != GO_1_18 && header.version != GO_1_20) ||
        header.pointer_bytes != sizeof(uint64_t))
        return;
    /* From Go 1.26 on, the header no longer has it. */
    read_at(section_data(file, ".go.module"), MODULE_TEXT, &header.text_start, sizeof header.text_start);
    struct entry entries[2];
    uint32_t name;
    for (uint64_t i = 0; header.text_start && i < header.function_count &&
                         read_at(table, header.functions + i * sizeof *entries, entries, sizeof entries) &&
                         read_at(table, header.functions + entries[0].record + sizeof(uint32_t), &name, sizeof name);
         i++) {
        const char *text = text_at(table, header.names + name);
        if (*text)
            hs_ranges_add(ranges, (struct hs_range){.start = header.text_start + entries[0].start,
                                                    .end = header.text_start + entries[1].start,
                                                    .item = text,
                                                    .rank = G_MININT});
    }
}
