/* An ELF file, held by a mapping and no descriptor, so that it outlasts its name. */
#ifndef HS_SYMBOLS_ELF_FILE_H
#define HS_SYMBOLS_ELF_FILE_H

#include <gelf.h>
#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

struct hs_elf_file {
    char *path;
    struct stat status;
    char *bytes;
    Elf *elf;
    GSList *buffers;      /* inflated sections */
    char *build_id;       /* hexadecimal; "" if it has none */
    volatile bool is_cut; /* a read went past its new end, and got zeros */
};

/* A descriptor, or -1. Nothing but a regular file is ever opened, so no FIFO blocks and no device reacts. */
int hs_open_regular_file(const char *path, int flags, struct stat *status);
char *hs_hexadecimal(const void *bytes, size_t size);
/* Whether it is lower-case hexadecimal, and long enough to tell one build. */
bool hs_is_build_id(const char *text);

/* NULL unless `path` is an ELF file that has `build_id`; "" accepts any.
 * Takes over SIGBUS, which a thread that reads the file must not block. */
struct hs_elf_file *hs_elf_file_open(const char *path, const char *build_id);
void hs_elf_file_close(struct hs_elf_file *file);
/* Frees `elf` and the buffers alone. */
void hs_elf_file_end_reading(struct hs_elf_file *file);
/* True once the file was written over in place. What is read from it then means nothing. */
bool hs_elf_file_overwritten(struct hs_elf_file *file);

/* The first section after `after` (NULL: from the start) that has contents and whose name has the prefix. */
Elf_Scn *hs_elf_file_section(const struct hs_elf_file *file, const char *prefix, Elf_Scn *after);
bool hs_elf_file_has_dwarf(const struct hs_elf_file *file);

enum hs_file_detail { HS_FILE_MISSING, HS_FILE_STRIPPED, HS_FILE_HAS_SYMBOLS, HS_FILE_HAS_DWARF };
/* `file` may be NULL. */
enum hs_file_detail hs_elf_file_detail(const struct hs_elf_file *file);

/* The `size` bytes at an address of the file, or NULL. */
const uint8_t *hs_elf_file_bytes_at(const struct hs_elf_file *file, uint64_t address, size_t size);

#endif
