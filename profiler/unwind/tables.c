#include "profiler/unwind/tables.h"

/* Pointer encodings: a format in the low half, and what it is relative to in the high. */
enum {
    POINTER_NATIVE = 0x00,
    POINTER_VARYING = 0x01,
    POINTER_UNSIGNED_2 = 0x02,
    POINTER_UNSIGNED_4 = 0x03,
    POINTER_UNSIGNED_8 = 0x04,
    POINTER_SIGNED_VARYING = 0x09,
    POINTER_SIGNED_2 = 0x0a,
    POINTER_SIGNED_4 = 0x0b,
    POINTER_SIGNED_8 = 0x0c,
    POINTER_FORMAT = 0x0f,
    POINTER_FROM_ITSELF = 0x10,
    POINTER_FROM_INDEX = 0x30,
    POINTER_BASE = 0x70,
};

struct index_entry {
    int32_t function;
    int32_t description;
};

static uint64_t read_number(struct hs_reader *reader, uint8_t encoding)
{
    switch (encoding & POINTER_FORMAT) {
    case POINTER_SIGNED_4:
        return (uint64_t)(int32_t)hs_read_fixed(reader, 4);
    case POINTER_UNSIGNED_4:
        return hs_read_fixed(reader, 4);
    case POINTER_NATIVE:
    case POINTER_UNSIGNED_8:
    case POINTER_SIGNED_8:
        return hs_read_fixed(reader, 8);
    case POINTER_SIGNED_2:
        return (uint64_t)(int16_t)hs_read_fixed(reader, 2);
    case POINTER_UNSIGNED_2:
        return hs_read_fixed(reader, 2);
    case POINTER_VARYING:
        return hs_read_unsigned(reader);
    case POINTER_SIGNED_VARYING:
        return (uint64_t)hs_read_signed(reader);
    default:
        reader->failed = true;
        return 0;
    }
}

static struct hs_reader rest_of_segment(struct hs_segments segments, const uint8_t *start)
{
    const Elf64_Phdr *segment = hs_segment_at(segments, PT_LOAD, (uintptr_t)start);
    if (!segment || !(segment->p_flags & PF_R))
        return (struct hs_reader){.failed = true};
    return (struct hs_reader){start, (const uint8_t *)(segments.bias + segment->p_vaddr + segment->p_memsz), false};
}

static struct hs_reader record_at(struct hs_segments segments, const uint8_t *start)
{
    struct hs_reader reader = rest_of_segment(segments, start);
    return hs_read_part(&reader, hs_read_fixed(&reader, 4));
}

/* The record of the last function that starts at or before the address, or NULL. */
static const uint8_t *search_index(struct hs_segments segments, const uint8_t *index, uintptr_t address)
{
    struct hs_reader reader = rest_of_segment(segments, index);
    uint8_t version = hs_read_fixed(&reader, 1), table_encoding = hs_read_fixed(&reader, 1);
    uint8_t count_encoding = hs_read_fixed(&reader, 1), entry_encoding = hs_read_fixed(&reader, 1);
    read_number(&reader, table_encoding);
    uint32_t count = (uint32_t)read_number(&reader, count_encoding);
    struct hs_reader table = hs_read_part(&reader, (uint64_t)count * sizeof(struct index_entry));
    if (table.failed || version != 1 || entry_encoding != (POINTER_FROM_INDEX | POINTER_SIGNED_4) || count == 0)
        return NULL;

    const struct index_entry *entry = (const struct index_entry *)table.at;
    intptr_t wanted = (intptr_t)(address - (uintptr_t)index);
    for (; count > 1; count -= count / 2)
        if (entry[count / 2].function <= wanted)
            entry += count / 2;
    return entry->function <= wanted ? index + entry->description : NULL;
}

struct conventions {
    uint8_t address_encoding;
    bool has_extra_data;
};

static struct conventions read_common_record(struct hs_reader reader, struct hs_description *found)
{
    struct conventions conventions = {.address_encoding = POINTER_NATIVE};
    hs_read_fixed(&reader, 4);
    uint8_t version = hs_read_fixed(&reader, 1);
    const char *letters = (const char *)reader.at;
    while (hs_read_fixed(&reader, 1) != 0)
        continue;
    if (version >= 4) /* the sizes of addresses and segments */
        hs_read_fixed(&reader, 2);
    found->code_factor = hs_read_unsigned(&reader);
    found->data_factor = hs_read_signed(&reader);
    hs_read_unsigned(&reader); /* the return address's column */
    found->is_signal_frame = false;

    conventions.has_extra_data = !reader.failed && letters && *letters == 'z';
    if (conventions.has_extra_data) {
        struct hs_reader extra = hs_read_part(&reader, hs_read_unsigned(&reader));
        while (*++letters) {
            if (*letters == 'R')
                conventions.address_encoding = hs_read_fixed(&extra, 1);
            else if (*letters == 'P')
                read_number(&extra, hs_read_fixed(&extra, 1));
            else if (*letters == 'L')
                hs_read_fixed(&extra, 1);
            else if (*letters == 'S')
                found->is_signal_frame = true;
        }
    }
    found->common_instructions = reader;
    return conventions;
}

bool hs_tables_find(struct hs_segments segments, const void *index, uintptr_t address, struct hs_description *found)
{
    const uint8_t *record = index ? search_index(segments, index, address) : NULL;
    if (!record)
        return false;
    struct hs_reader reader = record_at(segments, record);
    uint64_t distance = hs_read_fixed(&reader, 4);
    if (reader.failed)
        return false;
    struct conventions conventions = read_common_record(record_at(segments, reader.at - 4 - distance), found);

    found->start = (conventions.address_encoding & POINTER_BASE) == POINTER_FROM_ITSELF ? (uintptr_t)reader.at : 0;
    found->start += read_number(&reader, conventions.address_encoding);
    uint64_t size = read_number(&reader, conventions.address_encoding);
    if (conventions.has_extra_data)
        hs_read_part(&reader, hs_read_unsigned(&reader));
    found->instructions = reader;
    return !reader.failed && !found->common_instructions.failed && address - found->start < size;
}
