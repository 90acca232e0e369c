/* The pprof reader, and what takes its result: sites, and the writers. */
#include "exporter/analysis/site/frames.h"
#include "exporter/formats/folded.h"
#include "exporter/formats/pprof.h"
#include "exporter/formats/speedscope.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(hs_profile) profile = hs_pprof_read(data, size, "input", &error);
    g_assert((profile == NULL) == (error != NULL));
    if (!profile)
        return 0;
    g_autoptr(hs_frames) frames = hs_frames_new(profile);
    for (uint32_t i = 0; i < profile->sample_count; i++)
        hs_frames_site(frames, profile->samples[i].stack, profile->samples[i].depth);
    g_bytes_unref(hs_folded_write(profile, profile->default_type));
    g_bytes_unref(hs_speedscope_write(profile, profile->default_type));
    g_bytes_unref(hs_pprof_encode(profile, HS_PPROF_WHOLE));
    return 0;
}
