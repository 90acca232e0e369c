/* Ends us, with a message and status 1, once our anonymous memory passes a ceiling. It is for what no estimate foresaw.
 * RLIMIT_DATA would not do: it also counts the ELF files that we map, and reserves that we never touch.
 * It looks at each tick of our own CPU time, so a busy machine cannot make it late. It takes over SIGPROF. */
#ifndef HS_HOLDERS_PROCESS_WATCHDOG_H
#define HS_HOLDERS_PROCESS_WATCHDOG_H

#include <stdint.h>

/* Our resident anonymous bytes. A signal handler may call it. */
uint64_t hs_own_memory(void);

/* Starts it, or moves its ceiling. */
void hs_watchdog_set(uint64_t bytes);
void hs_watchdog_stop(void);

#endif
