/* Does work of unknown size in a forked child, so that it cannot get a profiled process killed for lack of memory.
 * Room:    the child may take half of the room that there is at its start (room.h), and the kernel refuses it more. It
 *          is ended if others take so much that under a quarter is left. It is also the kernel's first choice for a
 *          kill, but that alone would not do: with memory.oom.group, one kill takes the whole cgroup.
 * Child:   it sees our memory as it was at the fork, but for the words of main's arguments, and has no descriptor of
 *          ours but stderr. It must not need a lock that another thread may have held then; one that stands still for
 *          10 s is ended.
 * Threads: one at a time for each child. A child ends with the thread that started it. */
#ifndef HS_PROC_CONFINED_H
#define HS_PROC_CONFINED_H

#include <stdint.h>

#include "exporter/base/error.h"

/* The error of a child that ran out of room. */
#define HS_CONFINED_NO_ROOM "too little memory can be spared for it"

/* Runs `work` in a child of its own, and gives its result or error. Also fails if the child does. */
GBytes *hs_call_confined(GBytes *(*work)(void *context, GError **error), void *context, GError **error);

/* A child that answers one question after another, and ends by itself a second after the last. */
struct hs_confined;
typedef GBytes *hs_confined_work(void *context, GBytes *question, GError **error);

/* What a child that started now could take; 0 if none would be started. */
uint64_t hs_confined_grant(void);

/* No child that starts from here on may take more than that. */
void hs_confined_limit_grants(uint64_t most);

/* A child that `gives_way` runs at a low priority. If that starves it, the question soon fails, and for a minute new
 * children do not give way. */
struct hs_confined *hs_confined_start(hs_confined_work *work, void *context, bool gives_way, GError **error);
/* After a failure the child is of no more use. */
GBytes *hs_confined_ask(struct hs_confined *child, GBytes *question, GError **error);
bool hs_confined_has_ended(const struct hs_confined *child);
void hs_confined_free(struct hs_confined *child);

/* Lets this process take only that many more bytes. */
bool hs_limit_growth(uint64_t grant);
/* Asks the kernel to kill this process before any other, should memory run out. */
void hs_volunteer_for_oom_kill(void);

#endif
