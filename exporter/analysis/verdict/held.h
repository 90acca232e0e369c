/* Joins the owners that `--holders` stored to the leaks of a verdict. */
#ifndef HS_ANALYSIS_VERDICT_HELD_H
#define HS_ANALYSIS_VERDICT_HELD_H

#include "exporter/analysis/verdict/leaks.h"

/* Whether the owner was sought for this finding, also if --own or --skip has since moved the site along its stack.
 * One that was sought for other callers of the same site was not. */
bool hs_owner_is_of(const struct hs_verdict *verdict, const struct hs_stored_owner *owner,
                    const struct hs_finding *finding);

/* Whether an owner in that process is taken for the leak's: it shows the leak, or is a fellow worker of one that does.
 */
bool hs_process_speaks_for(const struct hs_verdict *verdict, const struct hs_stored_process *process,
                           const struct hs_finding *leak);

/* Sets `held_by` of each finding to the newest owner stored in such a process. Where there is none because a scan
 * was skipped or a file is damaged, it adds a text of the verdict's to `notes`. */
void hs_join_owners(struct hs_verdict *verdict, struct hs_findings findings, GPtrArray *notes);

/* "g_sessions", "app.CACHE -> […] -> Order", or that nothing points to the blocks. Free with g_free. */
char *hs_describe_owner(const struct hs_stored_owner *owner, bool with_path);

#endif
