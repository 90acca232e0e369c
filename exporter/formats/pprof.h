/* The model as pprof, and back. docs/formats.md says which labels and comments carry the model's fields. */
#ifndef HS_FORMATS_PPROF_H
#define HS_FORMATS_PPROF_H

#include "exporter/base/error.h"
#include "exporter/profile/profile.h"

/* The `format` fact that we write, and the newest that we read. */
#define HS_PPROF_FORMAT 1
/* The most frames in one stack, inlined ones included. */
#define HS_STACK_DEPTH_LIMIT 16384

#define HS_PPROF_FACT_PREFIX "#heapsip "
#define HS_PPROF_LABEL_PREFIX "heapsip."
#define HS_PPROF_ID_LABEL HS_PPROF_LABEL_PREFIX "id"
#define HS_PPROF_BORN_LABEL HS_PPROF_LABEL_PREFIX "born"
#define HS_PPROF_DEVIATION_LABEL HS_PPROF_LABEL_PREFIX "deviation."

enum hs_pprof_form {
    HS_PPROF_WHOLE,
    /* For scrapes and pushes: a row for each stack, heap and set of user's labels, without `bytes` and `heapsip.*`. */
    HS_PPROF_SCRAPE,
};

/* Gives gzip pprof, with the `format` fact added if it is missing. Rows of one stack are best added side by side.
 * A profile that hs_pprof_read would refuse for its size is written with fewer rows, the same totals and a note. */
GBytes *hs_pprof_write(const struct hs_profile *profile, enum hs_pprof_form form);
/* The same, for a reader that inflates at most `most_bytes`. */
GBytes *hs_pprof_write_within(const struct hs_profile *profile, enum hs_pprof_form form, size_t most_bytes);
/* Not compressed, and of any size. */
GBytes *hs_pprof_encode(const struct hs_profile *profile, enum hs_pprof_form form);

/* Reads any producer's pprof, gzip or plain, and applies its drop_frames. An error begins with `name`. */
struct hs_profile *hs_pprof_read(const void *data, size_t size, const char *name, GError **error);

#endif
