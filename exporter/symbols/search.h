/* Finds the files that describe a module, on this machine alone unless the process has asked for more. */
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

/* From now on, searches also use symbols/folders.h and symbols/debuginfod.h, and must not run side by side. */
void hs_search_widely(void);

/* Leaves NULL for each file that is not found. The description's build id is not NULL. */
void hs_search_files(const struct hs_module_description *module, struct hs_elf_file *files[HS_FILE_ROLES]);

#endif
