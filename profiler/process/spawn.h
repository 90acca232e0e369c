/* Starts a collector where none runs. For the constructor only. */
#ifndef HS_PROCESS_SPAWN_H
#define HS_PROCESS_SPAWN_H

/* The host sees no child, no SIGCHLD and no descriptor of it. */
void hs_spawn_collector(void);

#endif
