/* Makes room in an output folder, so that the history that remains is as long and as useful as it can be.
 * It counts and deletes only profiles and process folders that are ours, by name and by owner. In order:
 *   1. periodic and other profiles between a process's first and newest, where that leaves the least gap for their age;
 *   2. whole folders, the one that was written to longest ago first, once what 1 spares would crowd out all history;
 *   3. what is left of the folder that is being written. */
#ifndef HS_STORE_THINNING_H
#define HS_STORE_THINNING_H

#include <stdint.h>

/* If the disk space in use is above `limit`, brings it down to `target` or as near as it can. Gives what is then in
 * use. `current` names the process folder that is about to be written to. */
uint64_t hs_thin(int out, const char *current, uint64_t limit, uint64_t target);

#endif
