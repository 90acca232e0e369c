/* Tells when a runtime's generated code has no names, since it was started without the flags that they need. */
#ifndef HS_ANALYSIS_GENERATED_CODE_H
#define HS_ANALYSIS_GENERATED_CODE_H

#include "exporter/profile/profile.h"

/* A static sentence or two on which flags to add, if that hides the callers of much of what is in use; else NULL. */
const char *hs_generated_code_advice(const struct hs_profile *profile);

#endif
