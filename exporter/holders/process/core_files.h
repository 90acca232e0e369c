/* The files that a dead process had loaded, which may be anywhere or nowhere on this machine. For images.c. */
#ifndef HS_HOLDERS_PROCESS_CORE_FILES_H
#define HS_HOLDERS_PROCESS_CORE_FILES_H

#include "exporter/holders/process/images.h"

/* For a core without paths: names the regions of each ELF file whose header it has. */
void hs_core_guess_paths(struct hs_core *core);
/* The path that the program had; NULL if the core shows none. */
const char *hs_core_program_path(const struct hs_core *core);
/* Sets the image's build id and file, as far as they can be found. `chosen` is the user's path for it, or NULL; it
 * fails only if that is another file. */
bool hs_core_find_file(const struct hs_core *core, struct hs_loaded *image, const char *chosen, GError **error);

#endif
