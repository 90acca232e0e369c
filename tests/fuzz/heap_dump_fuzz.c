/* The seeds lead to each reader of text dumps. Without a symboliser, so that no path in the input is opened. */
#include "exporter/formats/folded.h"
#include "exporter/formats/load.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(hs_profile) profile = hs_load_plain("input", data, size, NULL, &error);
    g_assert((profile == NULL) == (error != NULL));
    if (profile)
        g_bytes_unref(hs_folded_write(profile, profile->default_type));
    return 0;
}
