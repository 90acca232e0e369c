/* Gets libheapsip.so into COMMAND. */
#ifndef HS_LAUNCH_PRELOAD_H
#define HS_LAUNCH_PRELOAD_H

#include "exporter/base/error.h"

/* The real path of this command. Free with g_free. */
char *hs_own_path(GError **error);

/* That of the library that is installed beside it. */
char *hs_library_path(GError **error);

/* Puts that library in front of the user's entries in LD_PRELOAD. */
bool hs_set_preload(GError **error);

/* Why the loader would ignore LD_PRELOAD for this program, as in "is statically linked"; NULL if it would not. A script
 * is judged by its interpreter. */
const char *hs_preload_obstacle(const char *path);
#define HS_OTHER_WORD_SIZE "is a 32-bit program"

#endif
