/* The assembler reads the files, so a build needs no other tool. Scripts come after those that they use. */
#include "exporter/render/assets.h"

#define VIEWER_FILE(name) ".incbin \"exporter/render/viewer/" name "\"\n"
#define EMBED(symbol, files) \
    __asm__(".pushsection .rodata\n.globl " #symbol "\n" #symbol ":\n" files ".byte 0\n.popsection\n")

EMBED(hs_viewer_styles, VIEWER_FILE("frames.css") VIEWER_FILE("viewer.css"));
EMBED(hs_viewer_script,
      VIEWER_FILE("page.js") VIEWER_FILE("format.js") VIEWER_FILE("graph.js") VIEWER_FILE("reading.js")
          VIEWER_FILE("tree.js") VIEWER_FILE("search.js") VIEWER_FILE("picture.js") VIEWER_FILE("tooltip.js")
              VIEWER_FILE("cursor.js") VIEWER_FILE("legend.js") VIEWER_FILE("viewer.js"));
EMBED(hs_flamegraph_script, VIEWER_FILE("flamegraph.js"));
EMBED(hs_report_styles, VIEWER_FILE("report.css"));
EMBED(hs_report_script,
      VIEWER_FILE("plot.js") VIEWER_FILE("recording.js") VIEWER_FILE("timeline.js") VIEWER_FILE("charts.js")
          VIEWER_FILE("overview.js") VIEWER_FILE("explorer.js") VIEWER_FILE("report.js"));
