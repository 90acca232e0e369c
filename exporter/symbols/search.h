/* Finds the files that describe a module. */
#ifndef HS_SYMBOLS_SEARCH_H
#define HS_SYMBOLS_SEARCH_H

#include "exporter/symbols/elf_file.h"
#include "exporter/symbols/symbols.h"

enum hs_file_role {
    HS_FILE_PROGRAM,    /* what the process loaded */
    HS_FILE_DEBUG,      /* its separate debug file */
    HS_FILE_SUPPLEMENT, /* debug data that `dwz` shares between files */
    HS_FILE_ROLES,
};

static inline struct hs_elf_file *hs_most_telling_file(struct hs_elf_file *const files[HS_FILE_ROLES])
{
    return files[files[HS_FILE_DEBUG] ? HS_FILE_DEBUG : HS_FILE_PROGRAM];
}

/* Looks on this machine, in the usual places. Leaves NULL for each file that is not found. The description's build id
 * is not NULL. */
void hs_search_files(const struct hs_module_description *module, struct hs_elf_file *files[HS_FILE_ROLES]);

/* Turns on hs_search_elsewhere for this process, but not for any that it forks. */
void hs_search_widely(void);
/* Improves on `files` from symbols/folders.h and symbols/debuginfod.h, which may take long. One thread at a time. */
void hs_search_elsewhere(const char *path, const char *build_id, struct hs_elf_file *files[HS_FILE_ROLES]);
/* The same places, for the code and constants of a build; or NULL. */
struct hs_elf_file *hs_search_program_elsewhere(const char *build_id, const char *name);

#endif
