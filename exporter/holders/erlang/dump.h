/* What an Erlang crash dump says of memory. It is read as a stream: only a record for each process, table and
 * reference-counted binary is kept. erts/emulator/beam/erl_process_dump.c writes the terms. */
#ifndef HS_HOLDERS_ERLANG_DUMP_H
#define HS_HOLDERS_ERLANG_DUMP_H

#include "exporter/holders/holders.h"

struct hs_binary {
    uint64_t id;
    uint64_t size;
    bool sized;        /* it has a section of its own, which the VM omits if only a local sub-binary refers to it */
    uint64_t extent;   /* the furthest byte that a term shows */
    uint64_t used;     /* the sum of the terms' sizes */
    uint64_t estimate; /* from its holders' virtual heaps; UINT64_MAX if there is none */
    enum hs_erlang_place place;
    uint64_t holder_count;
    struct hs_holder *holders[HS_MAX_SHARERS];
    const struct hs_holder *latest_holder;
    guint latest_handles; /* its index in `handles`, plus 1 */
};

/* The `Yc` terms by which one process or the literals refer to one binary. */
struct hs_handles {
    struct hs_holder *holder;
    const struct hs_binary *binary;
    uint64_t count, listed_bytes;
};

struct hs_crash_dump {
    struct hs_holders *result; /* gets the rows of processes and tables, `cut`, the slogan and the claims */
    GPtrArray *binaries;       /* struct hs_binary */
    GHashTable *by_id;
    GArray *handles; /* struct hs_handles */
    uint64_t damaged_lines;
    uint64_t atom_bytes, atoms, atom_limit;
    uint64_t unmeasured; /* processes without a `Memory:` line */
};

bool hs_crash_dump_read(struct hs_crash_dump *dump, const char *path, GError **error);

#endif
