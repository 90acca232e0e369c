/* heapsip convert */
#include <limits.h>

#include "exporter/formats/save.h"
#include "exporter/profile/merge.h"
#include "exporter/symbols/missing.h"
#include "tools/reading.h"

static void clear_term(gpointer data)
{
    struct hs_term *term = data;
    hs_profile_free((struct hs_profile *)term->profile);
}

static struct hs_profile *read_source(const char *source, GError **error)
{
    struct hs_profile *profile = hs_read_source(source, NULL, error);
    if (profile)
        hs_say_missing_names(profile);
    return profile;
}

/* Sums whenever the waiting rows outnumber the sum's: time stays linear, and memory near that of the result. */
static struct hs_profile *sum_sources(int count, char **sources, GError **error)
{
    g_autoptr(GArray) terms = g_array_new(FALSE, FALSE, sizeof(struct hs_term));
    g_array_set_clear_func(terms, clear_term);
    struct hs_profile *sum = read_source(sources[0], error);
    for (int next = 1; sum && next < count;) {
        g_array_append_vals(terms, &(struct hs_term){.profile = sum, .name = sources[0]}, 1);
        for (size_t waiting = 0; next < count && waiting <= sum->sample_count; next++) {
            struct hs_term term = {.profile = read_source(sources[next], error), .name = sources[next]};
            if (!term.profile)
                return NULL;
            waiting += term.profile->sample_count + 1;
            g_array_append_val(terms, term);
        }
        sum = hs_profile_sum((const void *)terms->data, terms->len, error);
        g_array_set_size(terms, 0);
    }
    return sum;
}

static int run(int count, char **sources, GError **error)
{
    if (!hs_reading.output)
        return hs_fail_usage(error, "convert needs -o FILE.pb.gz, FILE.folded or FILE.speedscope.json");
    if (!hs_check_profile_extension(hs_reading.output, error))
        return HS_ERROR_USAGE;
    g_autoptr(hs_profile) sum = sum_sources(count, sources, error);
    return sum && hs_save_profile(sum, sum->default_type, hs_reading.output, error) ? 0 : HS_ERROR_FAILED;
}

static const struct hs_command command = {
    .name = "convert",
    .arguments = "SOURCE... -o FILE",
    .summary = "Write profiles as pprof, folded stacks or speedscope, summing several",
    .details = "A SOURCE is pprof, a gperftools, jemalloc or Java heap dump, folded stacks, `-`, a folder or a URL.\n"
               "Names that --symbols or debuginfod give are written into FILE.\n"
               "FILE ends in .pb.gz, .folded or .speedscope.json. Folded stacks hold one type, which --type picks.\n\n"
               "Example:\n  heapsip convert jeprof.1234.0.f.heap -o heap.pb.gz\n"
               "  heapsip convert heapsip-out/worker.* -o workers.folded\n",
    .options = {hs_selection_options, hs_output_options},
    .least_arguments = 1,
    .most_arguments = INT_MAX,
    .run = run,
};
HS_REGISTER_COMMAND(command);
