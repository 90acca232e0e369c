/* Without a symboliser, so that no path in the input is opened. */
#include "exporter/formats/folded.h"
#include "exporter/formats/heap_dump.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *text = g_strndup((const char *)data, size);
    if (!text || !hs_is_heap_dump(text))
        return 0;
    g_autoptr(GError) error = NULL;
    g_autoptr(hs_profile) profile = hs_heap_dump_read(text, "input", NULL, &error);
    g_assert((profile == NULL) == (error != NULL));
    if (profile)
        g_bytes_unref(hs_folded_write(profile, profile->default_type));
    return 0;
}
