/* Writes files whole or not at all.
 * Errors: false, and a message that names the file and the cause. What was at the path before is then untouched. */
#ifndef HS_FORMATS_SAVE_H
#define HS_FORMATS_SAVE_H

#include "exporter/base/error.h"
#include "exporter/profile/profile.h"

/* The extension picks the format, in any letter case. One that no format has is a usage error.
 * Folded stacks hold the values of `type` alone; the other formats hold all types, and show that one first. */
bool hs_save_profile(const struct hs_profile *profile, uint32_t type, const char *path, GError **error);
/* Gives the usage error that hs_save_profile would, before any work is done. */
bool hs_check_profile_extension(const char *path, GError **error);
/* Those of all formats that can be written, joined by commas. Free with g_free. */
char *hs_profile_extensions(void);

/* "-" is standard output. A device or pipe is written to, and a symbolic link is followed, never replaced. */
bool hs_save_bytes(const char *path, const void *bytes, size_t size, GError **error);

/* Ignores letter case. */
bool hs_has_extension(const char *path, const char *extension);

#endif
