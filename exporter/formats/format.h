/* The formats of profiles. Each has a file here that defines hs_ID_format, with a reader, a writer or both. */
#ifndef HS_FORMATS_FORMAT_H
#define HS_FORMATS_FORMAT_H

#include "exporter/base/error.h"
#include "exporter/profile/profile.h"

/* The first row that recognises an input reads it, so folded stacks, which have no header, come last. */
#define HS_EACH_FORMAT(ROW) \
    ROW(pprof) \
    ROW(heap_dump) \
    ROW(symbolized_dump) \
    ROW(heapz) \
    ROW(folded) \
    ROW(speedscope)

struct hs_symbols;

struct hs_input {
    const char *name;  /* every error begins with it */
    const void *bytes; /* inflated */
    size_t size;
    char *text;                 /* a copy with a NUL, which the reader may cut up; NULL for binary input */
    const char *first_line;     /* of the text, blank lines and comments aside; "" if there is none */
    struct hs_symbols *symbols; /* with NULL, no file is opened */
};

struct hs_format {
    bool (*recognises)(const struct hs_input *input);
    struct hs_profile *(*read)(const struct hs_input *input, GError **error);

    const char *extension; /* of what it writes */
    /* A format of one sample type writes `type`. One of several shows it first. */
    GBytes *(*write)(const struct hs_profile *profile, uint32_t type);
};

#define HS_DECLARE_FORMAT(id) extern const struct hs_format hs_##id##_format;
HS_EACH_FORMAT(HS_DECLARE_FORMAT)

/* NULL-terminated. */
extern const struct hs_format *const hs_formats[];

#endif
