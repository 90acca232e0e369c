/* Names, at the time of reading, what a profile's producer left without a name or a line. Files are matched by build
 * id.
 *
 * Lifetime: each file is opened once, and stays open for all profiles that the process reads.
 * Threads:  any, once started. */
#ifndef HS_SYMBOLS_LATER_H
#define HS_SYMBOLS_LATER_H

#include "exporter/profile/profile.h"

/* Only a command that reads profiles calls this, never the collector. From then on every search of this process also
 * looks below the NULL-terminated `folders`, and asks debuginfod. `command` is for the notes of missing.h. */
void hs_naming_start(const char *const *folders, const char *command);

/* Does nothing unless started. Changes the lines of locations, and notes what is still missing. */
void hs_name_later(struct hs_profile *profile);

#endif
