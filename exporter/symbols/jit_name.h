/* Turns the text that V8 or the JVM writes in a perf map into a function as its programmer would call it.
 * Threads: any. */
#ifndef HS_SYMBOLS_JIT_NAME_H
#define HS_SYMBOLS_JIT_NAME_H

#include "exporter/profile/profile.h"

/* Adds the function to the profile. All compilations of one function give the same, whatever their tier. A perf map
 * knows only where a function starts, so that is the line. Text of another form is the name as it stands. */
struct hs_line hs_jit_line(struct hs_profile *profile, const char *text);

#endif
