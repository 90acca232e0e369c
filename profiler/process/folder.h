/* The folder that holds the ledgers. */
#ifndef HS_PROCESS_FOLDER_H
#define HS_PROCESS_FOLDER_H

#include "profiler/arch/compiler.h"

/* Returns a descriptor, or an error number negated: EPERM if another user could have planted the folder. */
long hs_folder_open(bool may_create);

/* The folder of guests' ledgers, and what their names start with. */
long hs_folder_open_for_guest(void);
const char *hs_folder_guest_prefix(void);

#endif
