/* The table of the sites that allocated and freed most. */
#ifndef HS_RENDER_CHURN_H
#define HS_RENDER_CHURN_H

#include "exporter/render/bands.h"

/* Up to the moment of `profile`. It leaves out what `bands` knows as a leak. */
void hs_section_churn(GString *page, const struct hs_profile *profile, const struct hs_bands *bands);

#endif
