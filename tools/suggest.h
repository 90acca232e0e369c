/* "Did you mean". */
#ifndef HS_TOOLS_SUGGEST_H
#define HS_TOOLS_SUGGEST_H

#include <glib.h>

/* The one of `names` that `typed` is most likely a slip for or the start of, or NULL if none is close. */
const char *hs_suggest(const char *typed, const GPtrArray *names);

#endif
