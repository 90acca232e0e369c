/* Finds variables and the definitions of structures in the DWARF of one file. */
#ifndef HS_HOLDERS_TYPES_CATALOGUE_H
#define HS_HOLDERS_TYPES_CATALOGUE_H

#include <elfutils/libdw.h>
#include <glib.h>
#include <stdbool.h>

struct hs_catalogue;

/* `units` has the top entry (Dwarf_Die) of each. */
struct hs_catalogue *hs_catalogue_new(const GArray *units);
void hs_catalogue_free(struct hs_catalogue *catalogue);

/* `place` is an address of the file, or an offset in its thread-local block. */
bool hs_catalogue_variable(const struct hs_catalogue *catalogue, uint64_t place, bool is_thread_local,
                           Dwarf_Die *entry);
/* `name` has its namespaces. False also if units define it with different sizes, as those of a C program may. */
bool hs_catalogue_structure(const struct hs_catalogue *catalogue, const char *name, Dwarf_Die *entry);

/* The entry's name with its namespaces and classes, or NULL if it has none. Free it with g_free. */
char *hs_entry_full_name(Dwarf_Die *entry);

#endif
