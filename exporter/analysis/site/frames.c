#include "exporter/analysis/site/frames.h"

#include <string.h>

#include "exporter/analysis/site/evidence.h"
#include "exporter/profile/unnamed.h"

struct hs_frames {
    struct hs_evidence evidence;
    bool owns_codes;
};

static size_t line_count(const struct hs_evidence *evidence)
{
    return evidence->first_lines[evidence->profile->location_count];
}

/* A Ruby method without a file is written in C. */
static void find_ruby_builtins(const struct hs_evidence *evidence)
{
    const struct hs_profile *profile = evidence->profile;
    bool is_ruby = false;
    for (uint32_t i = 0; i < profile->function_count && !is_ruby; i++)
        is_ruby = g_str_has_suffix(profile->functions[i].file, ".rb");
    for (size_t i = 0; is_ruby && i < line_count(evidence); i++) {
        struct hs_code *code = evidence->lines[i];
        if (!*code->file && !*code->module && code->rank < HS_RANK_RUNTIME_SCRIPT)
            hs_code_set_rank(code, HS_RANK_RUNTIME_SCRIPT);
    }
}

/* A stripped program's `_start` has no name, but is known by what it calls. */
static void find_unnamed_start(const struct hs_evidence *evidence)
{
    const struct hs_sample *row;
    for (size_t i = 0; (row = hs_any_row(evidence->profile, i)); i++) {
        if (row->depth < 2)
            continue;
        struct hs_code *outermost = evidence->lines[evidence->first_lines[row->stack[row->depth - 1]]];
        const struct hs_code *callee = evidence->lines[evidence->first_lines[row->stack[row->depth - 2]]];
        if (outermost->rank == HS_RANK_OWN && g_str_has_prefix(callee->name, "__libc_start_main"))
            hs_code_set_rank(outermost, HS_RANK_RUNTIME);
    }
}

struct hs_frames *hs_frames_new_in(struct hs_codes *codes, const struct hs_profile *profile)
{
    struct hs_frames *frames = g_new0(struct hs_frames, 1);
    struct hs_evidence *evidence = &frames->evidence;
    *evidence = (struct hs_evidence){profile, codes, NULL, g_new0(size_t, (size_t)profile->location_count + 1)};
    for (uint32_t i = 0; i < profile->location_count; i++)
        evidence->first_lines[i + 1] = evidence->first_lines[i] + profile->locations[i].line_count;
    evidence->lines = g_new0(struct hs_code *, line_count(evidence) + 1);

    uint32_t known = hs_codes_count(codes);
    hs_codes_find(codes, profile, evidence->lines);
    hs_judge_origins(codes, known);
    find_ruby_builtins(evidence);
    find_unnamed_start(evidence);
    hs_find_application(evidence);
    hs_find_wrappers(evidence);
    return frames;
}

struct hs_frames *hs_frames_new(const struct hs_profile *profile)
{
    struct hs_frames *frames = hs_frames_new_in(hs_codes_new(), profile);
    frames->owns_codes = true;
    return frames;
}

void hs_frames_free(struct hs_frames *frames)
{
    if (!frames)
        return;
    if (frames->owns_codes)
        hs_codes_free(frames->evidence.codes);
    g_free(frames->evidence.lines);
    g_free(frames->evidence.first_lines);
    g_free(frames);
}

const struct hs_codes *hs_frames_codes(const struct hs_frames *frames)
{
    return frames->evidence.codes;
}

const struct hs_code *hs_frames_code(const struct hs_frames *frames, uint32_t location, uint32_t inlined)
{
    return frames->evidence.lines[frames->evidence.first_lines[location] + inlined];
}

enum hs_code_kind hs_frames_kind(const struct hs_frames *frames, uint32_t location, uint32_t inlined)
{
    return hs_frames_code(frames, location, inlined)->kind;
}

struct hs_site hs_frames_site(const struct hs_frames *frames, const uint32_t *stack, uint32_t depth)
{
    struct hs_site site = {.function = HS_NONE};
    for (uint32_t i = 0; i < depth && !(site.code && site.code->rank == HS_RANK_OWN); i++) {
        const struct hs_location *location = &frames->evidence.profile->locations[stack[i]];
        for (uint32_t inlined = 0; inlined < location->line_count; inlined++) {
            const struct hs_code *code = hs_frames_code(frames, stack[i], inlined);
            struct hs_line line = location->lines[inlined];
            if (!site.code || code->rank < site.code->rank)
                site = (struct hs_site){line.function, line.line, i, inlined, code};
        }
    }
    return site;
}

bool hs_is_landmark(const struct hs_code *code)
{
    return code->rank <= HS_RANK_RUNTIME_SCRIPT && !hs_is_unnamed(code->name);
}
