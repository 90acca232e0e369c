/* The two ways in which `heapsip holders` prints its answer. */
#ifndef HS_TOOLS_HOLDERS_OUTPUT_H
#define HS_TOOLS_HOLDERS_OUTPUT_H

#include "exporter/holders/holders.h"
#include "tools/reading.h"

json_t *hs_holders_json(const struct hs_holders *holders);
/* With `by_site`, the holders of each traced site and an example path take the place of the usual table. */
GString *hs_holders_table(const struct hs_holders *holders, unsigned most_rows, bool by_site);

/* For the files that make the table. */
#define BYTES(count) hs_format_bytes((double)(count)).text
enum { MOST_DETAILS = 3, DETAILED_FROM_PERCENT = 1 };

void hs_append_sharing(GString *text, int indent, const GArray *all);
void hs_append_owners(GString *text, const struct hs_holders *holders, unsigned most_rows);
void hs_append_site_owners(GString *text, const struct hs_holders *holders, unsigned most_rows);

#endif
