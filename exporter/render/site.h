/* A site's name in a report. With a script, it is a button that finds the site in the flame graph. */
#ifndef HS_RENDER_SITE_H
#define HS_RENDER_SITE_H

#include "exporter/analysis/site/code.h"

struct hs_site_button {
    const struct hs_code *code;
    int64_t line;
    const char *heap;    /* "" for the view that is shown */
    bool is_caller;      /* it stands for the sites that it calls */
    const char *process; /* the key of the one to show; NULL for the one that is shown */
    const char *link;    /* the page that has that process, if this one does not */
};

void hs_markup_site(GString *page, const struct hs_site_button *site);

#endif
