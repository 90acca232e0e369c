/* The files of viewer/, as strings. None holds "]]>" or "</script". */
#ifndef HS_RENDER_ASSETS_H
#define HS_RENDER_ASSETS_H

/* For every page. */
extern const char hs_viewer_styles[], hs_viewer_script[];
/* What each kind of page adds to those. */
extern const char hs_flamegraph_script[], hs_report_styles[], hs_report_script[];

#endif
