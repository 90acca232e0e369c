/* Who keeps memory alive: the answer that a live process and an Erlang crash dump both give.
 * Ownership: an hs_holders owns all that it points to. Its strings are valid UTF-8, and otherwise untrusted. */
#ifndef HS_HOLDERS_HOLDERS_H
#define HS_HOLDERS_HOLDERS_H

#include "exporter/base/error.h"
#include "exporter/profile/profile.h"

enum hs_holder_kind {
    HS_HOLDER_GLOBAL,
    HS_HOLDER_THREAD_LOCAL,
    HS_HOLDER_STACK, /* a thread's stack and registers */
    HS_HOLDER_FIBER,
    HS_HOLDER_MAPPING,
    HS_HOLDER_COLLECTOR,
    HS_HOLDER_CONSTANT,
    HS_HOLDER_CLASS_VARIABLE,
    HS_HOLDER_CACHE,
    HS_HOLDER_MODULE,
    HS_HOLDER_THREAD,
    HS_HOLDER_TASK,
    HS_HOLDER_INTERPRETER,
    HS_HOLDER_GARBAGE,
    HS_HOLDER_LEAKED,
    HS_HOLDER_PROCESS,
    HS_HOLDER_ETS,
    HS_HOLDER_LITERALS,
    HS_HOLDER_ATOMS,
    HS_HOLDER_SHARED,
    HS_HOLDER_UNREACHABLE,
};

enum hs_erlang_place { HS_ERLANG_STACK, HS_ERLANG_MAILBOX, HS_ERLANG_DICTIONARY, HS_ERLANG_PLACES };

struct hs_erlang_holding {
    uint64_t own_bytes; /* heap, stack and messages */
    struct {
        uint64_t bytes, count;
    } through[HS_ERLANG_PLACES]; /* the binaries that it alone holds */
    uint64_t binaries;
    uint64_t unsized;                                   /* binaries whose size the dump leaves out */
    uint64_t pinned_binaries, pinned_bytes, used_bytes; /* of binaries that are mostly out of use */
    uint64_t virtual_heap;                              /* the VM's own count of its binaries, garbage included */
    uint64_t unlisted_bytes;                            /* the part of that which no term in the dump explains */
};

struct hs_holder {
    const char *root;
    enum hs_holder_kind kind;
    uint64_t retained;
    uint64_t blocks; /* for an ETS table, its objects */
    struct hs_erlang_holding erlang;
    const char *owner; /* of an ETS table */
};

enum { HS_MAX_SHARERS = 4 };

/* A part of the shared row: memory that the same roots reach. */
struct hs_sharing {
    const char *roots[HS_MAX_SHARERS];
    uint32_t root_count;
    bool more; /* other roots reach it too */
    uint64_t bytes;
};

/* The blocks of one type that one owner has. */
struct hs_type_total {
    const char *name; /* "Hash", "session"; or "blocks of 40 B", by their mean size */
    uint64_t objects, bytes;
};

enum { HS_MAX_OWNER_TYPES = 5 };

/* A root, and the blocks for which it is the most plausible one, whoever else reaches them. */
struct hs_owner {
    const char *root;
    enum hs_holder_kind kind;
    uint64_t bytes, blocks;
    uint64_t retained; /* the part that no other root reaches */
    const char **path; /* NULL-terminated: from the root to where its memory piles up */
    struct hs_type_total types[HS_MAX_OWNER_TYPES];
    uint32_t type_count;
};

/* The memory of one allocation site that one holder or one owner keeps, estimated from samples. */
struct hs_holder_site {
    const char *site;
    const struct hs_holder *holder; /* only in `sites` */
    const struct hs_owner *owner;   /* only in `owned_sites`, and NULL there for what is unreachable */
    uint64_t bytes;
    /* Both are NULL-terminated, and empty for what is unreachable. */
    const char **example; /* a root, then the blocks that lead to one of the site's */
    const char **path;    /* as an owner's, to most of the site's blocks */
};

struct hs_erlang_account {
    uint64_t claimed, explained;
};

struct hs_holders {
    const char *subject;
    uint64_t total, blocks;
    GPtrArray *rows;             /* struct hs_holder, largest first; they add up to `total` */
    GPtrArray *owners;           /* struct hs_owner, largest first; with the unreachable row they add up to `total` */
    GArray *sharing;             /* struct hs_sharing, largest first */
    GArray *sites, *owned_sites; /* struct hs_holder_site, largest first */
    GPtrArray *notes;
    struct hs_profile *tree; /* the dominator tree if it was asked for, roots outermost; it also owns the strings */

    double pause_seconds; /* of all pauses */
    uint32_t pauses;
    uint64_t copied_bytes;

    bool from_crash_dump, cut;
    const char *slogan;                             /* why the VM stopped; NULL if the dump does not say */
    struct hs_erlang_account memory, binary_memory; /* `claimed` is 0 without a =memory section */
};

/* The file may be gzipped, or "-". */
struct hs_holders *hs_holders_of_crash_dump(const char *path, GError **error);

void hs_holders_free(struct hs_holders *holders);
typedef struct hs_holders hs_holders; /* for g_autoptr */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(hs_holders, hs_holders_free)

const char *hs_holder_kind_name(enum hs_holder_kind kind);
const char *hs_erlang_place_name(enum hs_erlang_place place);

/* For the two producers. */
struct hs_holders *hs_holders_new(const char *subject);
const char *hs_holders_text(struct hs_holders *holders, const char *format, ...) G_GNUC_PRINTF(2, 3);
#define hs_holders_note(holders, ...) g_ptr_array_add((holders)->notes, (void *)hs_holders_text(holders, __VA_ARGS__))
/* The shared and the unreachable row name themselves: pass NULL. */
struct hs_holder *hs_holders_add(struct hs_holders *holders, enum hs_holder_kind kind, const char *root);
struct hs_owner *hs_holders_add_owner(struct hs_holders *holders, enum hs_holder_kind kind, const char *root);
/* Adds memory to the tree, below `frames`, which are outermost first. */
void hs_holders_add_branch(struct hs_holders *holders, const char *const *frames, uint32_t depth, uint64_t bytes,
                           uint64_t blocks);
/* Drops empty rows, sums and sorts. */
void hs_holders_finish(struct hs_holders *holders);

#endif
