/* Functions without a symbol. Such a function is called `module+0xoffset`, or `0xaddress` outside any module. The
 * offset is that of the function's start if unwind tables told it, and otherwise that of the one address. */
#ifndef HS_PROFILE_UNNAMED_H
#define HS_PROFILE_UNNAMED_H

#include "exporter/profile/profile.h"

/* The system name of an unnamed function, which pprof may show, is its name, this mark and its shape. */
#define HS_SHAPE_MARK "#shape="

/* `path` may be "". Free with g_free. */
char *hs_unnamed_name(const char *path, uint64_t offset);
bool hs_is_unnamed(const char *name);

/* The size of an unnamed function and a hash of its unwind rules, as text; "" if they are unknown. It is the same in
 * two builds if the function's code did not change. Small functions often share a shape. */
const char *hs_unnamed_shape(const struct hs_function *function);

/* A fact for each build id whose debug data was there, but was not read in full. */
#define HS_DWARF_UNREAD "dwarf_unread"
bool hs_is_dwarf_unread(const struct hs_profile *profile, const char *build_id);

/* How much a profile tells of a place. */
enum hs_detail { HS_DETAIL_ADDRESS, HS_DETAIL_FUNCTION_START, HS_DETAIL_NAME, HS_DETAIL_LINE };

/* For each mapping, the detail that all its locations have. Lines are not asked of every one, since start-up code has
 * none: one line shows that the DWARF was read, unless the fact above says otherwise. Free with g_free. */
enum hs_detail *hs_mapping_details(const struct hs_profile *profile);
enum hs_detail hs_location_detail(const struct hs_profile *profile, const struct hs_location *location);

#endif
