#include "exporter/formats/pprof.h"

#include "exporter/formats/format.h"

static bool is_binary(const struct hs_input *input)
{
    return !input->text;
}

static struct hs_profile *read_pprof(const struct hs_input *input, GError **error)
{
    return hs_pprof_read(input->bytes, input->size, input->name, error);
}

static GBytes *write_pprof(const struct hs_profile *profile, uint32_t type)
{
    struct hs_profile shown = *profile;
    shown.default_type = type;
    return hs_pprof_write(&shown, HS_PPROF_WHOLE);
}

const struct hs_format hs_pprof_format = {
    .recognises = is_binary, .read = read_pprof, .extension = ".pb.gz", .write = write_pprof};
