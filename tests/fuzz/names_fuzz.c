/* All that takes a function's name apart. */
#include "exporter/analysis/site/origin.h"
#include "exporter/symbols/demangle.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct hs_origins *origins;
    if (!origins)
        origins = hs_origins_new();
    g_autofree char *symbol = g_utf8_make_valid(size ? (const char *)data : "", (gssize)size);
    g_autofree char *name = hs_demangle(symbol);
    g_assert(*name || !*symbol);
    g_autofree char *short_name = hs_shorten_name(symbol);
    g_assert(g_utf8_validate(short_name, -1, NULL));
    hs_function_origin(origins, &(struct hs_function){name, symbol, "", 0});
    return 0;
}
