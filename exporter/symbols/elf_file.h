/* An ELF file, held by a mapping and no descriptor, so that it outlasts its name. */
#ifndef HS_SYMBOLS_ELF_FILE_H
#define HS_SYMBOLS_ELF_FILE_H

#include <gelf.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

struct hs_elf_file {
    char *path;
    struct stat status;
    char *bytes;
    Elf *elf;
    char *build_id;       /* hexadecimal; "" if it has none */
    volatile bool is_cut; /* a read went past its new end, and got zeros */
};

/* A descriptor, or -1. Nothing but a regular file is ever opened, so no FIFO blocks and no device reacts. */
int hs_open_regular_file(const char *path, int flags, struct stat *status);
char *hs_hexadecimal(const void *bytes, size_t size);

/* NULL unless `path` is an ELF file that has `build_id`; "" accepts any.
 * Takes over SIGBUS, which a thread that reads the file must not block. */
struct hs_elf_file *hs_elf_file_open(const char *path, const char *build_id);
void hs_elf_file_close(struct hs_elf_file *file);
/* Gives back the memory that reading took. Pointers into the file end here, and `elf` changes. */
void hs_elf_file_release(struct hs_elf_file *file);
/* True once the file was written over in place. What is read from it then means nothing. */
bool hs_elf_file_overwritten(struct hs_elf_file *file);

/* The first section after `after` (NULL: from the start) that has contents and whose name has the prefix. */
Elf_Scn *hs_elf_file_section(const struct hs_elf_file *file, const char *prefix, Elf_Scn *after);
bool hs_elf_file_has_dwarf(const struct hs_elf_file *file);

/* The bias at which `size` bytes from `file_offset` lie at `start`. False if no code segment has that place and size.
 */
bool hs_elf_file_find_bias(const struct hs_elf_file *file, uint64_t start, uint64_t size, uint64_t file_offset,
                           uint64_t *bias);
/* The `size` bytes at an address of the file, or NULL. */
const uint8_t *hs_elf_file_bytes_at(const struct hs_elf_file *file, uint64_t address, size_t size);

#endif
