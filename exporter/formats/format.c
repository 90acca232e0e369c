#include "exporter/formats/format.h"

#define ROW(id) &hs_##id##_format,
const struct hs_format *const hs_formats[] = {HS_EACH_FORMAT(ROW) NULL};
