#include "exporter/symbols/segments.h"

#include <unistd.h>

/* A profile does not say which its machine had. */
static const uint64_t page_sizes[] = {4096, 16384, 65536};

static bool is_code(const GElf_Phdr *segment)
{
    return segment->p_type == PT_LOAD && (segment->p_flags & PF_X);
}

/* A debug file keeps the addresses of its segments, but neither their contents nor their offsets. */
static bool has_true_offset(const GElf_Phdr *segment)
{
    return segment->p_filesz == segment->p_memsz;
}

static struct hs_code_span pages_of(const GElf_Phdr *segment, uint64_t page_size)
{
    uint64_t first = segment->p_vaddr & -page_size,
             end = (segment->p_vaddr + segment->p_memsz + page_size - 1) & -page_size;
    return (struct hs_code_span){first, end - first, segment->p_offset & -page_size};
}

struct hs_code_span hs_elf_file_code_span(const struct hs_elf_file *file)
{
    struct hs_code_span span = {0};
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++) {
        if (!is_code(&segment))
            continue;
        struct hs_code_span pages = pages_of(&segment, getpagesize());
        if (span.size == 0)
            span = pages;
        span.size = pages.address + pages.size - span.address;
    }
    return span;
}

bool hs_elf_file_match_segment(const struct hs_elf_file *file, uint64_t start, uint64_t size, uint64_t file_offset,
                               uint64_t *bias)
{
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++) {
        for (size_t choice = 0; is_code(&segment) && choice < G_N_ELEMENTS(page_sizes); choice++) {
            struct hs_code_span pages = pages_of(&segment, page_sizes[choice]);
            if (pages.size == size && (pages.file_offset == file_offset || !has_true_offset(&segment))) {
                *bias = start - pages.address;
                return true;
            }
        }
    }
    return false;
}

uint64_t hs_elf_file_bias(const struct hs_elf_file *file, uint64_t start, uint64_t size, uint64_t file_offset)
{
    uint64_t bias;
    if (hs_elf_file_match_segment(file, start, size, file_offset, &bias))
        return bias;
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++) {
        if (segment.p_type == PT_LOAD && file_offset == 0)
            return start - (segment.p_vaddr - segment.p_offset);
        if (is_code(&segment) && !has_true_offset(&segment))
            return start - pages_of(&segment, page_sizes[0]).address;
        if (is_code(&segment) && file_offset < segment.p_offset + segment.p_filesz)
            return start - (segment.p_vaddr - segment.p_offset + file_offset);
    }
    return start - file_offset;
}
