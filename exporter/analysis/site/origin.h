/* Whose code a name, a source file or a module is, each judged by itself. HS_CODE_USER means that nothing says
 * otherwise. frames.c combines the verdicts. */
#ifndef HS_ANALYSIS_SITE_ORIGIN_H
#define HS_ANALYSIS_SITE_ORIGIN_H

#include "exporter/analysis/site/frames.h"

/* The verdicts on the paths seen so far. */
struct hs_origins;

struct hs_origins *hs_origins_new(void);
void hs_origins_free(struct hs_origins *origins);

enum hs_code_kind hs_module_origin(struct hs_origins *origins, const char *path);
enum hs_code_kind hs_function_origin(struct hs_origins *origins, const struct hs_function *function);

#endif
