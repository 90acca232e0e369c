/* Copies a ledger into memory of our own.
 * Trust:  the host may change, cut or forge the file at any time. It is read with pread, never mapped, and every
 *         offset, count and index in a copy has been checked.
 * Cost:   time and memory grow with the bytes read, up to the layout's limits.
 * Errors: they name the cause but not the file, which the caller knows. */
#ifndef HS_LEDGER_COPY_H
#define HS_LEDGER_COPY_H

#include "exporter/base/error.h"
#include "profiler/ledger/layout.h"

/* A moment is one of the marks, or this. */
#define HS_NOW HS_MARK_COUNT

struct hs_stack_copy {
    struct hs_ledger_stack record; /* `heap` is below HS_MAX_HEAPS */
    size_t first_frame;            /* in `frames` */
};

struct hs_ledger_copy {
    struct hs_ledger_header header;
    GArray *text;    /* char; use hs_ledger_text */
    GArray *modules; /* struct hs_ledger_module */
    GArray *frames;  /* uint64_t */
    GArray *stacks;  /* struct hs_stack_copy; the first HS_MAX_HEAPS are the overflow stacks */
    GArray *samples; /* struct hs_ledger_sample, live at the moment, in the order of `stack`, an index in `stacks` */
    uint32_t failed_stack; /* likewise */
    int64_t read_at;       /* by hs_now */
};

bool hs_ledger_read_header(int descriptor, struct hs_ledger_header *header, GError **error);
/* With no stacks and no samples. */
struct hs_ledger_copy *hs_ledger_read_names(int descriptor, GError **error);
/* Fails with HS_LEDGER_MOVED if the mark moved during each of a few tries. */
struct hs_ledger_copy *hs_ledger_read(int descriptor, enum hs_mark_kind moment, GError **error);
enum { HS_LEDGER_MOVED = 100, HS_LEDGER_OTHER_VERSION };

void hs_ledger_copy_free(struct hs_ledger_copy *copy);
typedef struct hs_ledger_copy hs_ledger_copy; /* for g_autoptr */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(hs_ledger_copy, hs_ledger_copy_free)

/* At most 8 KiB of any bytes; "" for a bad offset. */
const char *hs_ledger_text(const struct hs_ledger_copy *copy, uint32_t offset);
const char *hs_ledger_heap_name(const struct hs_ledger_copy *copy, uint32_t heap);

/* When the host started, by our own monotonic clock. */
int64_t hs_ledger_start(const struct hs_ledger_header *header);
/* The interval for the host's next allocation. A host that has gone idle cannot write that its storm is over. */
uint64_t hs_ledger_interval(const struct hs_ledger_header *header);

/* Whether the host still holds its lock or its beacon. */
bool hs_ledger_is_alive(int descriptor);

/* One collector at a time serves a ledger, and holds this claim until it closes the descriptor. */
bool hs_ledger_claim(int descriptor);
bool hs_ledger_is_claimed(int descriptor);
/* Whether a process has it mapped: the host, or a fork child that has no ledger of its own yet. */
bool hs_ledger_has_heirs(int descriptor);

/* The fields that the collector writes. */
void hs_ledger_watch_failures(int descriptor);
void hs_ledger_acknowledge_request(int descriptor, uint32_t requests);

#endif
