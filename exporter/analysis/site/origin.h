/* Whose code a function is, judged by its name, its file and its module alone. */
#ifndef HS_ANALYSIS_SITE_ORIGIN_H
#define HS_ANALYSIS_SITE_ORIGIN_H

#include "exporter/analysis/site/code.h"

/* Sets the rank, the package and the flags of the codes from index `first` on. */
void hs_judge_origins(struct hs_codes *codes, uint32_t first);

/* Overrides that for the whole process: code whose function, file or module matches `own` is the user's, and code that
 * matches `skip` is never the site. Either may be NULL. Call it before any thread judges; the patterns must last. */
void hs_set_site_rules(const GRegex *own, const GRegex *skip);

#endif
