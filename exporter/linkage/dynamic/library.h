/* Loads libcurl, libmicrohttpd and libdebuginfod on first use. Linking them would add some thirty libraries to every
 * start of `heapsip run`. */
#ifndef HS_LINKAGE_DYNAMIC_LIBRARY_H
#define HS_LINKAGE_DYNAMIC_LIBRARY_H

#include "exporter/base/error.h"

/* With a macro LIST(X) that applies X to each function's name, these make a typed table and its list of names. */
#define HS_LIBRARY_FIELD(name) __typeof__(name) *name; // NOLINT(bugprone-macro-parentheses): a declarator
#define HS_LIBRARY_NAME(name) #name,

/* Fills `table`, which has one pointer for each of the NULL-terminated `names`. The error names the Debian package. */
bool hs_library_load(const char *soname, const char *package, const char *const *names, void *table, GError **error);

#endif
