/* GLib ends a process that runs out of memory by a trap or by abort, which looks like a crash. */
#ifndef HS_BASE_EXHAUSTION_H
#define HS_BASE_EXHAUSTION_H

/* From here on, a failed allocation writes `line` to stderr, and ends the process with status 1. `line` must last. */
void hs_exit_on_exhaustion(const char *line);

#endif
