/* The options that narrow a service. */
#ifndef HS_TOOLS_SCOPE_H
#define HS_TOOLS_SCOPE_H

#include "exporter/store/service.h"

extern struct hs_scope hs_scope;
/* --pid, --since */
extern const GOptionEntry hs_scope_options[];

#endif
