/* How `heapsip attach` drives a library that was loaded into a running host with dlopen(RTLD_NOW | RTLD_LOCAL).
 *
 * Such a copy does nothing until HS_ATTACH_FUNCTION is called. Call it on one of the host's threads, wherever dlopen
 * would be safe, while the others run. It prints nothing and keeps errno. The first start adds fork handlers.
 *
 * The host may hold pointers to `free`, so the hooks are jumps over the first instructions of the real functions. The
 * library only plans them: other threads must stand still meanwhile, and the host may forbid itself to change code. The
 * command writes them through /proc/PID/mem.
 *
 *   To attach:  HS_ATTACH_START. Then, with all threads stopped, write each change's `after`, from first to last.
 *   To detach:  HS_ATTACH_STOP. Then, with all threads stopped, write each change's `before`, from last to first.
 *               Repeat the call while it gives HS_ATTACH_BUSY.
 *
 * Skip a change whose bytes are there already. Before any other, move every thread that stands inside it
 * (hs_attach_resume_at). The host is sound after any prefix of these steps, and either sequence may be begun again from
 * any such state. A fork child inherits all of it, at the same addresses, records in a ledger of its own, and is
 * detached by itself. */
#ifndef HS_LEDGER_ATTACH_H
#define HS_LEDGER_ATTACH_H

#include <stdbool.h>
#include <stdint.h>

#define HS_ATTACH_FUNCTION "heapsip_attach"
#define HS_ATTACH_VERSION 1

enum hs_attach_request {
    HS_ATTACH_START, /* makes and publishes the ledger, and starts no collector */
    HS_ATTACH_STOP,  /* ends sampling at once, and lets go of the ledger, whose collector then sees it end */
};

enum hs_attach_status {
    HS_ATTACH_DONE,
    HS_ATTACH_BUSY,      /* a thread is still inside a hook, or inside this function: call again soon */
    HS_ATTACH_RECORDING, /* from a start: it records already, with the earlier settings, and nothing was changed */
    HS_ATTACH_PRELOADED, /* the host was started under heapsip */
    HS_ATTACH_FAILED,    /* see `error` */
};

enum { HS_ATTACH_PATCH_BYTES = 8, HS_ATTACH_MOST_CHANGES = 1024, HS_ATTACH_ERROR_BYTES = 512 };

/* Addresses are the host's. */
struct hs_attach_change {
    uint64_t address;
    uint64_t size;
    uint64_t after;  /* where the new bytes are */
    uint64_t before; /* where the old bytes are; 0 if the change is not undone. Else `size` is at most 8 */
    /* Where the instruction at each offset has its copy; 0 if none starts there. */
    uint64_t moved[HS_ATTACH_PATCH_BYTES];
};

struct hs_attach_plan {
    uint32_t version; /* stays first, in every version */
    uint32_t status;
    uint64_t ledger_id; /* as in its header and its name; 0 without a ledger */
    uint64_t changes;   /* the address of an array */
    uint64_t change_count;
    char error[HS_ATTACH_ERROR_BYTES]; /* a phrase, such as "cannot make a ledger in /x: Permission denied" */
};

/* `variables` stands in for the environment: strings such as "HEAPSIP_OUT=/x", each with its NUL, and then an empty
 * one. It is read only by a start, and only during the call. Paths are as the host sees them. */
typedef const struct hs_attach_plan *hs_attach_function(long request, const char *variables);

/* Where a thread goes on that was about to run the instruction at `counter`. The same holds for a counter that a signal
 * has saved on a stack. No other word there can have such a value, so all that match may be replaced. */
static inline uint64_t hs_attach_resume_at(const struct hs_attach_change *change, uint64_t counter, bool is_undoing)
{
    uint64_t offset = counter - change->address;
    if (offset == 0 || offset >= HS_ATTACH_PATCH_BYTES || !change->moved[offset])
        return counter;
    return is_undoing ? change->address : change->moved[offset];
}

#endif
