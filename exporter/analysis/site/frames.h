/* Tells whose code a frame is, and which frame of a stack to blame. It judges by names, files and mapping paths alone;
 * docs/inputs.md gives the rules.
 * Ownership: the profile must outlive the hs_frames and gain no locations meanwhile.
 * Cost:      hs_frames_new looks at each location once; the other calls read its tables, from any thread. */
#ifndef HS_ANALYSIS_SITE_FRAMES_H
#define HS_ANALYSIS_SITE_FRAMES_H

#include "exporter/profile/profile.h"

/* The lower, the better as a site. */
enum hs_code_kind {
    HS_CODE_USER,
    HS_CODE_LIBRARY,   /* of a third party: a system library, a gem, a crate */
    HS_CODE_RUNTIME,   /* a standard library, an interpreter, start-up code, or a mark such as [stack broken] */
    HS_CODE_ALLOCATOR, /* an allocator, or a wrapper of one */
};

struct hs_site {
    uint32_t function; /* HS_NONE for an empty stack */
    int64_t line;      /* in the function's file; 0 if unknown */
    uint32_t position; /* in the stack, 0 being innermost */
    uint32_t inlined;  /* among that location's lines */
};

struct hs_frames;

struct hs_frames *hs_frames_new(const struct hs_profile *profile);
void hs_frames_free(struct hs_frames *frames);
typedef struct hs_frames hs_frames; /* for g_autoptr */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(hs_frames, hs_frames_free)

/* Of profile->locations[location].lines[inlined]. */
enum hs_code_kind hs_frames_kind(const struct hs_frames *frames, uint32_t location, uint32_t inlined);
/* "user", "library", "runtime" or "allocator". */
const char *hs_code_kind_name(enum hs_code_kind kind);

/* The innermost frame that the user wrote; failing that, the innermost of a library, and so on. */
struct hs_site hs_frames_site(const struct hs_frames *frames, const uint32_t *stack, uint32_t depth);

/* For display: `std::vector<…>::push_back`, `Vec<…>::clone`. Other names are copied. Free with g_free. */
char *hs_shorten_name(const char *name);

#endif
