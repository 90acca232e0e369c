/* Draws a profile, or the difference of two, as one interactive file that needs no network.
 * Any profile draws. The file holds every sample type and heap, and opens on the `default_type` of the (newer) profile.
 * Names, titles and notes may be any text.
 * Ownership: nothing is kept; the caller frees the result with g_string_free.
 * Threads:   any. */
#ifndef HS_RENDER_FLAMEGRAPH_H
#define HS_RENDER_FLAMEGRAPH_H

#include "exporter/profile/filter.h"

enum hs_flamegraph_format {
    HS_FLAMEGRAPH_HTML,
    HS_FLAMEGRAPH_SVG, /* also a still picture where scripts do not run */
};

struct hs_flamegraph_options {
    enum hs_flamegraph_format format;
    const char *title;    /* NULL: the program's name if the profile has it, or a general one */
    const char *subtitle; /* NULL: the process, reason and time that the profile gives */
    bool shows_holders;   /* a frame holds the next one and is no function, so nothing speaks of calls or code */
    const struct hs_filter *filter;      /* that the profiles have passed, for the page to name; may be NULL */
    const char *old_source, *new_source; /* the files of a diff; both or neither may be NULL */
};

/* False unless `path` ends in .svg, .html or .htm, in any letter case. */
bool hs_flamegraph_format_of(const char *path, enum hs_flamegraph_format *format);

GString *hs_flamegraph(const struct hs_profile *profile, const struct hs_flamegraph_options *options);

/* Red where it grew and blue where it shrank. A stack is as wide as the larger of its two values, so one that vanished
 * stays visible. Stacks and sample types match by name; a type that only one has is left out, with a note. */
GString *hs_flamegraph_diff(const struct hs_profile *old, const struct hs_profile *new,
                            const struct hs_flamegraph_options *options);

#endif
