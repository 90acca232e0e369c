#include "exporter/linkage/dynamic/library.h"

#include <dlfcn.h>
#include <string.h>

bool hs_library_load(const char *soname, const char *package, const char *const *names, void *table, GError **error)
{
    void *library = dlopen(soname, RTLD_LAZY | RTLD_LOCAL);
    for (size_t i = 0; names[i]; i++) {
        void *function = library ? dlsym(library, names[i]) : NULL;
        if (!function)
            return hs_fail(error, "%s; install the package %s", dlerror(), package);
        memcpy((char *)table + i * sizeof function, &function, sizeof function);
    }
    return true;
}
