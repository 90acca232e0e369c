/* The notes that tell where names are missing, and what to do about it. They open no file. */
#ifndef HS_SYMBOLS_MISSING_H
#define HS_SYMBOLS_MISSING_H

#include "exporter/profile/profile.h"

/* Adds a `note` for each of the few modules that most of the profile passes through without names, and removes all
 * earlier notes of this header. `command` is the one to repeat, such as "heapsip top out". */
void hs_note_missing_names(struct hs_profile *profile, const char *command);
/* `problem` is from hs_module_problem. */
void hs_note_unreadable_symbols(struct hs_profile *profile, const struct hs_mapping *mapping, const char *problem);

/* For commands that show no notes: takes these out of the profile and says them on stderr, each once in the life of the
 * process. One thread at a time. */
void hs_say_missing_names(struct hs_profile *profile);

#endif
