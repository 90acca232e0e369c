/* The verdict's part of a report. It is plain HTML, and so is there also where scripts do not run. */
#ifndef HS_RENDER_SECTIONS_H
#define HS_RENDER_SECTIONS_H

#include "exporter/render/listing.h"

/* Says so if the page is not of the whole service. */
void hs_section_limits(GString *page, const struct hs_report_options *options);
/* With its notes, and the profiles that could not be read. */
void hs_section_verdict(GString *page, const struct hs_listing *listing);

#endif
