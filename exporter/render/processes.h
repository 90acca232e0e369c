/* What a report says of its processes in plain HTML. */
#ifndef HS_RENDER_PROCESSES_H
#define HS_RENDER_PROCESSES_H

#include "exporter/render/listing.h"

/* Lines on one process: its start, its command, its end, and on a server its links. */
void hs_section_process(GString *page, const struct hs_listing *listing, const struct hs_listed *process);
/* A line for each of the latest processes that ended badly, if the service has several. */
void hs_section_deaths(GString *page, const struct hs_listing *listing);
void hs_section_process_table(GString *page, const struct hs_listing *listing);
/* Its own verdict. */
void hs_markup_answer(GString *page, const struct hs_judged_process *process);

#endif
