/* The names in an output folder: DIR/NAME.STARTTIME.PID.ID/[mmap/]SEQUENCE.REASON.pb.gz. */
#ifndef HS_STORE_NAMES_H
#define HS_STORE_NAMES_H

#include "exporter/base/text.h"
#include "exporter/profile/reason.h"

#define HS_MAPPINGS_FOLDER "mmap"
#define HS_OWNERS_FILE "holders.json" /* beside the profiles of the heaps */

struct hs_short_text hs_profile_file_name(uint32_t sequence, enum hs_reason reason);
/* Also takes names that we would not write: a number of any width, and a reason that we do not know. */
bool hs_parse_profile_file_name(const char *name, uint64_t *sequence, enum hs_reason *reason);
bool hs_is_process_folder_name(const char *name);

/* What the path of a profile says of it. */
enum hs_reason hs_profile_path_reason(const char *path);
enum hs_view hs_profile_path_view(const char *path);

#endif
