/* Functions, each known by its name and its file, so that overloads and namesakes stay apart, and yet match across
 * profiles, processes and builds. A table remembers what earlier profiles showed of each.
 * Ownership: the table copies what it needs, and its codes last as long as it does. Within one table, equal texts are
 *            equal pointers. */
#ifndef HS_ANALYSIS_SITE_CODE_H
#define HS_ANALYSIS_SITE_CODE_H

#include "exporter/profile/profile.h"

/* What colours a frame. */
enum hs_code_kind {
    HS_CODE_USER,
    HS_CODE_LIBRARY,   /* of a third party: a system library, a gem, a crate */
    HS_CODE_RUNTIME,   /* a standard library, an interpreter, start-up code, or a mark such as [stack broken] */
    HS_CODE_ALLOCATOR, /* an allocator, or a wrapper of one */
};

/* The site of a stack is the innermost of its frames that have the lowest rank. */
enum hs_rank {
    HS_RANK_OWN,
    HS_RANK_HOSTED, /* an installed package that only frameworks call, so probably the application */
    HS_RANK_LIBRARY,
    HS_RANK_RUNTIME_SCRIPT, /* says more than the native frames of the interpreter that runs it */
    HS_RANK_RUNTIME,
    HS_RANK_ALLOCATOR,
    HS_RANK_SKIPPED,
};

struct hs_code {
    uint32_t index;      /* in order of first sight */
    const char *name;    /* shared by namesakes */
    const char *file;    /* as last seen; "" if unknown */
    const char *module;  /* the path of its binary; "" for a script */
    const char *package; /* the installed package that it is part of, or "" */
    const char *symbol;
    int64_t start_line;
    enum hs_rank rank;
    enum hs_code_kind kind;  /* follows from the rank */
    bool is_forced;          /* the user chose its rank */
    bool is_script;          /* interpreted, or compiled by a virtual machine */
    bool is_native;          /* compiled code of a language that calls malloc or the like itself */
    bool is_learned_wrapper; /* an allocator by what profiles showed, and not by its name */
    bool is_overloaded;      /* its file has another function of its name */
};

/* "user", "library", "runtime" or "allocator". */
const char *hs_code_kind_name(enum hs_code_kind kind);
/* Does nothing if the user chose the rank. */
void hs_code_set_rank(struct hs_code *code, enum hs_rank rank);

/* The part of `path` after its last slash. */
const char *hs_base_name(const char *path);

struct hs_codes;

struct hs_codes *hs_codes_new(void);
void hs_codes_free(struct hs_codes *codes);
uint32_t hs_codes_count(const struct hs_codes *codes);
struct hs_code *hs_codes_at(const struct hs_codes *codes, uint32_t index);
/* Interns `text`. */
const char *hs_codes_text(struct hs_codes *codes, const char *text);

/* Fills `found` with the code of each line of each location, in order. Codes that are new come last in the table, and
 * have no rank yet. */
void hs_codes_find(struct hs_codes *codes, const struct hs_profile *profile, struct hs_code **found);

/* The shortest end of its file's path, or else of its module's, that no namesake has; NULL if all are in its file. */
const char *hs_codes_distinct_place(const struct hs_codes *codes, const struct hs_code *code);

#endif
