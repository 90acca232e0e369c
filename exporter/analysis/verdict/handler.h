/* A framework makes a request's objects before it calls the user's handler. If the handler keeps them, it is on none of
 * the leak's stacks. But it is on other stacks, which part from the leak's inside the framework. */
#ifndef HS_ANALYSIS_VERDICT_HANDLER_H
#define HS_ANALYSIS_VERDICT_HANDLER_H

#include "exporter/analysis/verdict/timeline.h"

struct hs_handler {
    const struct hs_code *code; /* NULL if no library function on the stack also calls the user's code */
    uint32_t rivals;            /* other functions of the user's that are called from the same place */
};

/* Takes the innermost library function that made these blocks and also calls the user's code. Of the functions that it
 * calls, gives the one that holds most in old blocks, or else the one that allocated most. */
struct hs_handler hs_find_handler(const struct hs_timeline *timeline, const struct hs_named_stack *leak);

#endif
