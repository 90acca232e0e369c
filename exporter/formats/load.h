/* Reads a profile in any of the formats of format.h, plain or gzipped. The content tells which it is.
 * Errors: NULL, and a message that names the file and the cause: missing, empty, cut, foreign or past a limit. */
#ifndef HS_FORMATS_LOAD_H
#define HS_FORMATS_LOAD_H

#include "exporter/base/error.h"
#include "exporter/formats/gzip.h"
#include "exporter/profile/profile.h"

/* As stored, and after inflating. */
#define HS_MAX_PROFILE_BYTES HS_INFLATED_LIMIT

/* "-" is standard input. Pipes are read to their end. */
struct hs_profile *hs_load_file(const char *path, GError **error);
/* `name` stands for the bytes in messages. */
struct hs_profile *hs_load_bytes(const char *name, const void *bytes, size_t size, GError **error);
/* The same for bytes that are not gzipped. With `symbols` NULL, no file that they name is opened. */
struct hs_symbols;
struct hs_profile *hs_load_plain(const char *name, const void *bytes, size_t size, struct hs_symbols *symbols,
                                 GError **error);

#endif
