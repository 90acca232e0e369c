/* The parts of a report that are plain HTML, and so are there also where scripts do not run. */
#ifndef HS_RENDER_SECTIONS_H
#define HS_RENDER_SECTIONS_H

#include "exporter/analysis/verdict/leaks.h"

void hs_section_header(GString *page, const char *title, const struct hs_profile *last, const struct hs_filter *filter);
/* `advice` is NULL unless most of RSS is unseen, and so beyond what the verdict covers. */
void hs_section_verdict(GString *page, const struct hs_verdict *verdict);
/* The sites that allocated and freed most. */
void hs_section_churn(GString *page, const struct hs_profile *last);

#endif
