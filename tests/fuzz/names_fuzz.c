/* All that takes a function's name apart. */
#include "exporter/analysis/site/describe.h"
#include "exporter/analysis/site/frames.h"
#include "exporter/symbols/demangle.h"
#include "exporter/symbols/jit_name.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *symbol = g_utf8_make_valid(size ? (const char *)data : "", (gssize)size);
    g_autofree char *name = hs_demangle(symbol);
    g_assert(*name || !*symbol);
    g_autofree char *short_name = hs_shorten_name(symbol);
    g_assert(g_utf8_validate(short_name, -1, NULL));

    g_autoptr(hs_profile) profile = hs_profile_new_heap(1);
    struct hs_line lines[] = {{hs_profile_add_function(profile, (struct hs_function){name, symbol, "", 0}), 0},
                              hs_jit_line(profile, symbol)};
    uint32_t location = hs_profile_add_location(profile, (struct hs_location){0, HS_NONE, 2, lines});
    hs_profile_add_sample(profile, hs_profile_add_stack(profile, &location, 1), 1);
    g_autoptr(hs_frames) frames = hs_frames_new(profile);
    g_assert_nonnull(hs_frames_site(frames, &location, 1).code);
    return 0;
}
