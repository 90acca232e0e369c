#include "exporter/symbols/packed.h"

#include <lzma.h>
#include <zstd.h>

/* ELFCOMPRESS_ZSTD, which glibc defines from 2.37, and libelf reads from 0.189 if it was built for it. */
enum { COMPRESSED_WITH_ZSTD = 2 };
/* A symbol table and its names shrink to about a sixth. Untouched pages of the buffer cost nothing. */
enum { MOST_XZ_RATIO = 100, MAX_EMBEDDED_BYTES = 256 << 20 };

static void *allocate_for(struct hs_elf_file *file, size_t size)
{
    void *buffer = g_try_malloc(size);
    file->buffers = g_slist_prepend(file->buffers, buffer);
    return buffer;
}

static bool inflate_section(struct hs_elf_file *file, Elf_Scn *section)
{
    GElf_Shdr header;
    GElf_Chdr compression;
    if (!gelf_getshdr(section, &header) || !(header.sh_flags & SHF_COMPRESSED))
        return true;
    if (!gelf_getchdr(section, &compression))
        return false;
    if (compression.ch_type != COMPRESSED_WITH_ZSTD)
        return elf_compress(section, 0, 0) >= 0;
    Elf_Data *data = elf_getdata(section, NULL);
    size_t skipped = gelf_fsize(file->elf, ELF_T_CHDR, 1, EV_CURRENT);
    void *contents = allocate_for(file, compression.ch_size);
    if (!contents || ZSTD_decompress(contents, compression.ch_size, (char *)data->d_buf + skipped,
                                     data->d_size - skipped) != compression.ch_size)
        return false;
    data->d_buf = contents;
    data->d_size = header.sh_size = compression.ch_size;
    data->d_type = ELF_T_BYTE;
    header.sh_flags &= ~(GElf_Xword)SHF_COMPRESSED;
    return gelf_update_shdr(section, &header);
}

bool hs_inflate_dwarf(struct hs_elf_file *file)
{
    for (Elf_Scn *section = NULL; (section = hs_elf_file_section(file, ".debug_", section));)
        if (!inflate_section(file, section))
            return false;
    return true;
}

Elf *hs_open_embedded_symbols(struct hs_elf_file *file)
{
    Elf_Data *data = elf_getdata(hs_elf_file_section(file, ".gnu_debugdata", NULL), NULL);
    size_t room = data ? MIN(data->d_size * MOST_XZ_RATIO, MAX_EMBEDDED_BYTES) : 0, taken = 0, size = 0;
    uint8_t *contents = room ? allocate_for(file, room) : NULL;
    uint64_t memory_limit = MAX_EMBEDDED_BYTES;
    if (!contents || lzma_stream_buffer_decode(&memory_limit, 0, NULL, data->d_buf, &taken, data->d_size, contents,
                                               &size, room) != LZMA_OK)
        return NULL;
    return elf_memory((char *)contents, size);
}
