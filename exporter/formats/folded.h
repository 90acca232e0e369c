/* Folded stacks: a line `root;caller;leaf COUNT` for each. */
#ifndef HS_FORMATS_FOLDED_H
#define HS_FORMATS_FOLDED_H

#include "exporter/base/error.h"
#include "exporter/profile/profile.h"

/* Cuts up `text`. The one type is `samples`; if every line has two counts, they are `before` and `after`. An error
 * begins with `name`. */
struct hs_profile *hs_folded_read(char *text, const char *name, GError **error);

/* Sorted, a line for each stack whose value is not zero. The format has no escapes, so a `;` in a name becomes `,`. */
GBytes *hs_folded_write(const struct hs_profile *profile, uint32_t type);

#endif
