/* gzip in memory. Errors give the cause alone; the caller knows the file. */
#ifndef HS_FORMATS_GZIP_H
#define HS_FORMATS_GZIP_H

#include "exporter/base/error.h"

/* The most that any input may hold, once inflated. */
#define HS_INFLATED_LIMIT ((size_t)256 << 20)

bool hs_is_gzip(const void *data, size_t size);
/* What the trailer says, which is right for a whole file of one member. */
size_t hs_inflated_size(const void *data, size_t size);
/* Favours speed over size. */
GBytes *hs_gzip(const void *data, size_t size);
/* The same for data that comes in parts, of which only the compressed form is kept. Finishing frees the packer. */
struct hs_packer *hs_packer_new(void);
void hs_packer_add(struct hs_packer *packer, const void *data, size_t size);
GBytes *hs_packer_finish(struct hs_packer *packer);

/* Insists on a complete trailer, and refuses more than `limit` bytes without storing them. A NUL follows the result. */
GBytes *hs_gunzip(const void *data, size_t size, size_t limit, GError **error);

#endif
