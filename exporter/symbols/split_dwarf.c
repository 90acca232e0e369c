#include "exporter/symbols/split_dwarf.h"

#include <dwarf.h>
#include <errno.h>
#include <glib.h>
#include <stdlib.h>
#include <sys/stat.h>

bool hs_is_skeleton(Dwarf_CU *unit)
{
    uint8_t type;
    return dwarf_cu_info(unit, NULL, &type, NULL, NULL, NULL, NULL, NULL) == 0 && type == DW_UT_skeleton;
}

static const char *own_text(Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr(entry, name, &attribute));
}

/* An absolute `path` stands for itself. */
static char *join(const char *folder, const char *path)
{
    return g_build_filename(*path == '/' ? "" : folder, path, NULL);
}

/* libdw would open a FIFO or a device as readily as a file. These are all the places that it tries. */
static bool only_files_in_reach(const char *path, const char *compilation_folder, const char *name)
{
    int earlier_errno = errno;
    g_autofree char *real = realpath(path, NULL), *beside = g_path_get_dirname(real ? real : path);
    g_autofree char *compiled_in = join(beside, compilation_folder);
    char *places[] = {join(beside, name), join(compiled_in, name), g_strconcat(real ? real : path, ".dwp", NULL)};
    bool harmless = true;
    for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
        struct stat status;
        harmless &= stat(places[i], &status) != 0 || S_ISREG(status.st_mode);
        g_free(places[i]);
    }
    errno = earlier_errno;
    return harmless;
}

const char *hs_find_split_unit(Dwarf_Die *skeleton, const char *path, Dwarf_Die *split)
{
    const char *name = own_text(skeleton, DW_AT_dwo_name) ?: own_text(skeleton, DW_AT_GNU_dwo_name) ?: "";
    bool found = only_files_in_reach(path, own_text(skeleton, DW_AT_comp_dir) ?: "", name) &&
                 dwarf_cu_info(skeleton->cu, NULL, NULL, NULL, split, NULL, NULL, NULL) == 0 && split->addr;
    return found ? NULL : name;
}
