/* Whatever is read as folded stacks can be written in every format, and reads back as it was written. */
#include "exporter/formats/folded.h"
#include "exporter/formats/speedscope.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *text = g_strndup((const char *)data, size);
    g_autoptr(hs_profile) profile = text ? hs_folded_read(text, "input", NULL) : NULL;
    if (!profile)
        return 0;
    g_bytes_unref(hs_speedscope_write(profile, profile->default_type));
    g_autoptr(GBytes) written = hs_folded_write(profile, profile->default_type);
    if (g_bytes_get_size(written) == 0)
        return 0;
    g_autofree char *copy = g_strdup(g_bytes_get_data(written, NULL));
    g_autoptr(hs_profile) again = hs_folded_read(copy, "output", NULL);
    g_assert(again);
    g_autoptr(GBytes) rewritten = hs_folded_write(again, 0);
    g_assert(g_bytes_equal(written, rewritten));
    return 0;
}
