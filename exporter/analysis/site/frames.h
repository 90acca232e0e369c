/* Tells whose code each frame of a profile is, and which frame of a stack to blame. docs/sites.md gives the rules.
 * Ownership: the profile must outlive the hs_frames and gain no locations meanwhile.
 * Cost:      making one takes time in proportion to the profile; the other calls read its tables, from any thread. */
#ifndef HS_ANALYSIS_SITE_FRAMES_H
#define HS_ANALYSIS_SITE_FRAMES_H

#include "exporter/analysis/site/describe.h"
#include "exporter/analysis/site/origin.h"

struct hs_site {
    uint32_t function;          /* HS_NONE for an empty stack */
    int64_t line;               /* in the function's file; 0 if unknown */
    uint32_t position;          /* in the stack, 0 being innermost */
    uint32_t inlined;           /* among that location's lines */
    const struct hs_code *code; /* the site's identity; NULL for an empty stack */
};

struct hs_frames;

struct hs_frames *hs_frames_new(const struct hs_profile *profile);
/* With a table that several profiles share, and that must outlive the result. What this profile shows may change the
 * ranks of codes that are in it already. */
struct hs_frames *hs_frames_new_in(struct hs_codes *codes, const struct hs_profile *profile);
void hs_frames_free(struct hs_frames *frames);
typedef struct hs_frames hs_frames; /* for g_autoptr */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(hs_frames, hs_frames_free)

const struct hs_codes *hs_frames_codes(const struct hs_frames *frames);
/* Of profile->locations[location].lines[inlined]. */
const struct hs_code *hs_frames_code(const struct hs_frames *frames, uint32_t location, uint32_t inlined);
enum hs_code_kind hs_frames_kind(const struct hs_frames *frames, uint32_t location, uint32_t inlined);

/* The innermost frame that the user wrote; failing that, the innermost of a library, and so on. */
struct hs_site hs_frames_site(const struct hs_frames *frames, const uint32_t *stack, uint32_t depth);

/* Whether its name would help a reader to place a callee that has none. */
bool hs_is_landmark(const struct hs_code *code);

#endif
