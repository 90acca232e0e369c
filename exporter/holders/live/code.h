/* What an image's machine code tells where its symbols and DWARF do not. */
#ifndef HS_HOLDERS_LIVE_CODE_H
#define HS_HOLDERS_LIVE_CODE_H

#include "exporter/holders/process/images.h"

/* Called with each piece of the code. HS_LONGEST_PATTERN more bytes can be read after `size`. */
typedef void hs_code_reader(void *context, uint64_t address, const uint8_t *code, size_t size);
void hs_code_read(const struct hs_loaded *image, hs_code_reader *reader, void *context);
uint64_t hs_code_size(const struct hs_loaded *image);

/* Each struct hs_data_use of the image's own data, in the order of the code. */
GArray *hs_code_data_uses(const struct hs_loaded *image);

#endif
