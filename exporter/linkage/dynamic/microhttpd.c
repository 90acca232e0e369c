#include "exporter/http/microhttpd.h"

#include "exporter/linkage/dynamic/library.h"

bool hs_microhttpd_load(struct hs_microhttpd *functions, GError **error)
{
    static const char *const names[] = {HS_MICROHTTPD_FUNCTIONS(HS_LIBRARY_NAME) NULL};
    return hs_library_load("libmicrohttpd.so.12", "libmicrohttpd12", names, functions, error);
}
