/* The leak verdict in plain words. Results that are not const are freed with g_free. */
#ifndef HS_ANALYSIS_VERDICT_WORDING_H
#define HS_ANALYSIS_VERDICT_WORDING_H

#include "exporter/analysis/verdict/leaks.h"

/* As in JSON: "leak", "unexplained", "too-short" and so on. */
const char *hs_answer_name(enum hs_answer answer);
const char *hs_finding_kind_name(enum hs_finding_kind kind);

/* "store_session (cache.c:42)". */
char *hs_finding_name(const struct hs_finding *finding);
/* One sentence on a leak, on a part of RSS, or on either in an earlier run. */
char *hs_describe_finding(const struct hs_finding *finding, bool is_earlier);

/* The sentences that follow the headline wherever it is shown: the time to the limit, what to try, what could have been
 * seen, and what else grew. Free with g_strfreev. */
char **hs_verdict_remarks(const struct hs_verdict *verdict);
/* For the summary of a run: the headline, a few more leaks, and the remarks. Free with g_strfreev. */
char **hs_verdict_summary(const struct hs_verdict *verdict);

/* After attaching: the largest site that grows while its process does not, as a cache or a leak may. Else NULL. */
const struct hs_finding *hs_verdict_not_ruled_out(const struct hs_verdict *verdict);

/* These three are for the making of a verdict. Each reads only what is filled in before its own result. */
char *hs_describe_processes(const struct hs_trial *trial, const struct hs_suspect *suspects, guint count);
char *hs_describe_evidence(const struct hs_suspect *suspect, const struct hs_finding *finding);
char *hs_describe_verdict(const struct hs_verdict *verdict);

#endif
