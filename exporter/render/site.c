#include "exporter/render/site.h"

#include <string.h>

#include "exporter/analysis/site/describe.h"
#include "exporter/render/markup.h"

void hs_markup_site(GString *page, const struct hs_site_button *site)
{
    g_autofree char *title = hs_code_title(site->code), *brief = hs_shorten_name(site->code->name);
    g_autofree char *place = hs_format_place(site->code->file, site->line);
    hs_markup(page, "<button class=\"site\" title=\"%s\" data-file=\"%s\" data-heap=\"%s\"%s", title, site->code->file,
              site->heap, site->is_caller ? " data-caller" : "");
    if (site->process)
        hs_markup(page, " data-in=\"%s\"", site->process);
    if (site->link)
        hs_markup(page, " data-link=\"%s\"", site->link);
    hs_markup(page, ">%s</button> <span class=\"place\">%s", brief, place);
    if (*site->heap && strcmp(site->heap, "malloc") != 0)
        hs_markup(page, " (%s)", site->heap);
    hs_markup(page, "</span>");
}
