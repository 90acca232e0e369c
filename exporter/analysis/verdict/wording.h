/* The leak verdict in plain words. Results are freed with g_free. */
#ifndef HS_ANALYSIS_VERDICT_WORDING_H
#define HS_ANALYSIS_VERDICT_WORDING_H

#include "exporter/analysis/verdict/leaks.h"
#include "exporter/analysis/verdict/suspects.h"

char *hs_describe_evidence(const struct hs_timeline *timeline, const struct hs_suspect *suspect);
/* For a verdict that lacks only its headline. */
char *hs_describe_verdict(const struct hs_verdict *verdict, double seconds);

#endif
