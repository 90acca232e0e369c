/* The ledger: one file per process image, written by the host and read by the collector.
 *
 * It is valid at whichever instruction the host dies. A reader trusts none of it, and the host may change it during a
 * read. Users may hold ledgers that a crash left, so a change to this layout needs a new version and a reader for the
 * old one. Only a field at the header's end may be added without that, if 0 means its absence. All times are
 * nanoseconds.
 *
 * Life:  the host makes the file under a name that starts with a dot, takes flock(LOCK_EX), fills the header and
 *        renames it. The lock lasts until death or exec, so a reader that wins flock(LOCK_SH | LOCK_NB) has a dead one,
 *        unless its beacon is there.
 * Heirs: the host's other mappings keep an open file description lock on the byte HS_HEIRS_BYTE. Fork children share
 *        it until they have ledgers of their own, so if it outlasts the host, more ledgers may come.
 * Holes: the file is sparse. Only the header and the first `used` bytes of each region have pages behind them. */
#ifndef HS_LEDGER_LAYOUT_H
#define HS_LEDGER_LAYOUT_H

#include <stddef.h>
#include <stdint.h>

#include "profiler/ledger/settings.h"

#define HS_LEDGER_MAGIC UINT64_C(0x0a70697370616568) /* "heapsip\n" */
#define HS_LEDGER_VERSION 1

/* Ledgers are FOLDER/KEY.PID.ID.ledger, and their collector holds flock(LOCK_EX) on FOLDER/KEY.lock. KEY is
 * hs_out_key() and ID the header's, both as 16 hexadecimal digits. FOLDER is HS_LEDGER_FOLDER and the effective user
 * id, unless the user names one.
 *
 * A process that descends from root's but runs as another user cannot reach that folder. Its ledger is
 * HS_GUEST_PREFIX then KEY.PID.ID.ledger, and counts only if its `family` is that of one of root's own. */
#define HS_LEDGER_FOLDER "/dev/shm/heapsip-"
#define HS_GUEST_PREFIX "/dev/shm/heapsip-guest."
#define HS_LEDGER_SUFFIX ".ledger"
#define HS_LOCK_SUFFIX ".lock"

/* A host that finds no collector runs `heapsip collect --detached --out DIR [--ledgers FOLDER]` with its own
 * environment less LD_PRELOAD, /dev/null as descriptors 0 to 2, and KEY.lock, already locked, as this one. It
 * publishes its ledger before it tries the lock, so a collector looks once more after it has let go. */
#define HS_COLLECTOR_LOCK_DESCRIPTOR 3

enum {
    HS_LEDGER_HEADER_BYTES = 4096,
    HS_MAX_DEPTH = 256,
    HS_MAX_HEAPS = 32,
    HS_MAX_NOTES = 16,
    HS_MAX_SAMPLES = 1 << 21,
    HS_MAX_CELLS = 1 << 20,
    HS_MAX_TEXT_BYTES = 1 << 22,
    HS_MAX_MODULES = 1 << 12,
    HS_MAX_BUILD_ID = 32,
    HS_RECENT_CHILDREN = 64,
    HS_HEIRS_BYTE = 1,
};

enum hs_region_kind {
    HS_REGION_TEXT,    /* NUL-terminated strings, never changed; a "text" is an offset here, and 0 is "" */
    HS_REGION_MODULES, /* struct hs_ledger_module, never changed once published; 0 is unused, 1 the program */
    HS_REGION_CELLS,   /* union hs_ledger_cell; reused */
    HS_REGION_SAMPLES, /* struct hs_ledger_sample; reused; 0 is unused */
    HS_REGION_COUNT,
};

struct hs_ledger_region {
    uint64_t offset;
    uint64_t capacity;
    uint64_t used; /* bytes; only grows, and may end in zeroed records or part of one */
};

struct hs_ledger_module {
    uint64_t start; /* stored last; 0 while unpublished */
    uint64_t end;
    uint64_t bias; /* address in memory less address in the ELF file */
    uint32_t path; /* text; absolute where the host could tell */
    uint32_t build_id_size;
    uint8_t build_id[HS_MAX_BUILD_ID];
};

/* A frame is 64 bits. Native: a module's index (0 for generated code) above a 48-bit return address, which points past
 * the call. Script: HS_FRAME_SCRIPT above a 24-bit text and a 24-bit line; the text is "FUNCTION\nFILE". */
#define HS_FRAME_SCRIPT 0xffffu
#define HS_FRAME_MODULE(frame) ((uint32_t)((frame) >> 48))
#define HS_FRAME_ADDRESS(frame) ((frame) & ((UINT64_C(1) << 48) - 1))
#define HS_FRAME_TEXT(frame) ((uint32_t)((frame) >> 24) & 0xffffffu)
#define HS_FRAME_LINE(frame) ((uint32_t)(frame)&0xffffffu)

enum {
    HS_CELL_FRAMES = 7,
    HS_OBJECT_SCALE = 256,
    /* Cell N below HS_MAX_HEAPS is heap N's overflow stack, with no frames. It takes the samples whose stack found no
     * room, and the totals of stacks that were evicted because nothing of theirs was live. */
    HS_FIRST_FREE_CELL = HS_MAX_HEAPS,
};

enum hs_cell_kind { HS_CELL_FREE, HS_CELL_STACK, HS_CELL_LINK };

enum hs_stack_flag {
    HS_STACK_TOO_DEEP = 1, /* outer frames past HS_MAX_DEPTH are missing */
    HS_STACK_BROKEN = 2,   /* the walk ended before the outermost frame */
};

/* `kind` is stored last. A stack can be evicted during a read: accept a copy only if its frames give its `check`
 * (hs_stack_check), and attach a sample only if the two checks are equal. Equal stacks may occur twice. */
struct hs_ledger_stack {
    uint8_t kind;
    uint8_t heap;
    uint16_t depth : 12;
    uint16_t flags : 4;
    uint32_t next;  /* cell of the innermost frames */
    uint32_t label; /* text, from heapsip_label() */
    uint32_t check;
    uint64_t private_to_host;
    /* Estimates since the process began. A fork child starts with what it inherited. */
    uint64_t allocated_bytes;
    uint64_t allocated_objects; /* times HS_OBJECT_SCALE */
    uint64_t objects_variance;
    uint64_t bytes_variance_low;
    uint64_t bytes_variance_high; /* times 2^64 */
};

struct hs_ledger_link {
    uint8_t kind;
    uint32_t next;
    uint64_t frames[HS_CELL_FRAMES]; /* innermost first */
};

union hs_ledger_cell {
    struct hs_ledger_stack stack;
    struct hs_ledger_link link;
};

static inline uint32_t hs_stack_check(const uint64_t *frames, uint32_t depth, uint32_t heap, uint32_t label)
{
    uint64_t hash = (uint64_t)heap << 32 | label;
    for (uint32_t i = 0; i < depth; i++)
        hash = ((hash << 23 | hash >> 41) ^ frames[i]) * UINT64_C(0x9e3779b97f4a7c15);
    return depth ? (uint32_t)(hash >> 32) : 0;
}

/* `serial` is stored last and cleared first: a copy counts if it was the same, and not 0, before and after. */
struct hs_ledger_sample {
    uint64_t serial;         /* order of birth, and the sample's identity */
    uint64_t death;          /* 0 while live, then the header's `serial` at the free; kept while a mark needs it */
    uint64_t hidden_address; /* complemented, so that no conservative scan takes it for a pointer */
    uint64_t size;
    uint64_t weight; /* size / p: the bytes that it stands for; as objects, weight / size, or 1 for size 0 */
    uint64_t born;   /* since the header's start; negative, as int64_t, if inherited */
    uint32_t stack;
    uint32_t stack_check;
};

/* A mark names a past moment, and the host keeps every sample that was live then. Once the mark moves, those samples
 * may be reused: a scan counts only if `serial` is the same after it. */
enum hs_mark_kind {
    HS_MARK_PEAK,         /* highest total of all heaps but HS_HEAP_MMAP */
    HS_MARK_MAPPING_PEAK, /* highest total of HS_HEAP_MMAP */
    HS_MARK_FAILURE,      /* the latest allocation that failed */
    HS_MARK_REQUEST,      /* the latest heapsip_request_profile() */
    HS_MARK_COUNT,
};

struct hs_ledger_mark {
    uint64_t serial; /* 0 if never set */
    uint64_t time;   /* since the header's start */
    uint64_t value;  /* peaks: the total. Others: how often it was set */
};

static inline int hs_sample_live_at(uint64_t serial, uint64_t death, uint64_t mark)
{
    return serial <= mark && (death == 0 || death >= mark);
}

enum { HS_HEAP_MALLOC, HS_HEAP_MMAP };

/* The label of those records of HS_HEAP_MMAP that are the stacks of threads. */
#define HS_THREAD_STACK_LABEL "thread stack"

enum hs_ledger_flag {
    HS_LEDGER_FORKED = 1,
    HS_LEDGER_WIDENED_FOR_BUDGET = 2,
    HS_LEDGER_WIDENED_FOR_ROOM = 4,
    /* What was lost. These are flags, and not notes, because a note needs room and may need a system call. */
    HS_LEDGER_LOST_LABELS = 1 << 3,
    HS_LEDGER_LOST_NAMES = 1 << 4,
    HS_LEDGER_LOST_NOTES = 1 << 5,
    HS_LEDGER_LOST_HEAPS = 1 << 6,
    HS_LEDGER_LOST_MODULES = 1 << 7,
    HS_LEDGER_LOST_MAPPING_CHANGES = 1 << 8,
    HS_LEDGER_LOST_STRICT_THREAD = 1 << 9,
    /* The header's start is that of the recording, in a process that was running already, or in a fork of one. */
    HS_LEDGER_ATTACHED = 1 << 10,
    HS_LEDGER_DETACHED = 1 << 11, /* the recording has ended, and the process ran on */
};

/* Where the file system does not keep the host's lock, as overlayfs does not, the host attaches an empty System V
 * segment and removes it. The kernel destroys it at the host's death or exec. Ids repeat in other IPC namespaces, so a
 * segment is the beacon only if its random size and its time agree too. */
struct hs_ledger_beacon {
    int32_t segment;
    uint32_t size; /* 0 if there is no beacon */
    int64_t created;
    uint64_t ipc_namespace; /* its inode, or 0 */
};

/* Takes what shmctl's SHM_STAT_ANY gives for the beacon's segment. */
static inline int hs_beacon_is(const struct hs_ledger_beacon *beacon, long segment, uint64_t size, int64_t created)
{
    return segment == beacon->segment && size == beacon->size && created == beacon->created;
}

struct hs_ledger_header {
    uint64_t magic;
    uint32_t version;
    uint32_t flags;
    uint64_t id;
    uint64_t family; /* a secret shared by a process tree: HEAPSIP_FAMILY (16 hexadecimal digits), or random */
    uint64_t out_key;
    uint64_t pid_namespace; /* its inode, or 0; `pid` means something only in there */
    int32_t pid;
    int32_t parent_pid;
    uint64_t start_realtime;
    uint64_t start_monotonic;
    struct hs_settings settings;
    uint32_t program;                  /* text: the path that was executed, which may be a link's or a script's */
    uint32_t command_line;             /* text: the arguments, joined by \x1f */
    uint32_t out;                      /* text: absolute; for people to read, never a place to write */
    uint32_t heap_names[HS_MAX_HEAPS]; /* text */
    uint32_t notes[HS_MAX_NOTES];      /* text: sentences for the user, such as a heap that is unseen */
    struct hs_ledger_region regions[HS_REGION_COUNT];

    /* Written by the collector. */
    uint32_t watch_failures; /* not 0: the host has a memory limit now, so any allocation may fail */
    uint32_t requests_taken; /* the request mark's value, once written; followed by a shared FUTEX_WAKE */

    /* Written by the host as it runs. After a request it touches the file's times, to wake the collector. */
    _Alignas(64) uint64_t serial;   /* samples and marks so far */
    uint64_t live_bytes[2];         /* by HS_MARK_PEAK and HS_MARK_MAPPING_PEAK; the samples are the authority */
    uint64_t last_sample_time;      /* since the start */
    _Alignas(64) uint64_t interval; /* now; above settings.sample_bytes while widened */
    uint64_t widest_interval;
    uint64_t lost_samples; /* counted as allocated, but found no room among the live */
    uint64_t lost_bytes;
    uint64_t evicted_stacks;
    uint64_t lost_children; /* forks that could make no ledger: under a system call filter, say, or in a chroot */
    struct hs_ledger_mark marks[HS_MARK_COUNT];
    uint64_t failed_size;  /* these two are stored before the failure mark moves */
    uint64_t failed_stack; /* its check above its 32-bit cell */
    uint64_t failed_pair;  /* hs_failed_pair of the two once they are whole; HS_PAIR_BUSY while a thread stores them */

    struct hs_ledger_beacon beacon;
    uint64_t time_namespace; /* its inode, or 0; `start_monotonic` means something only in there */
    uint64_t widened_until;  /* since the start; after that, `interval` is out of date and `calm_interval` holds */
    uint64_t calm_interval;
    uint64_t widest_mapping_interval; /* 0 while every mapping was recorded */
    uint64_t removed_ledgers;         /* of dead processes, by this one or its fork children, while no collector ran */
    uint64_t thread_stack_bytes;      /* of all threads so far; they count in HS_HEAP_MMAP while they last */
    uint64_t earlier_bytes;           /* if attached: the anonymous memory that was resident then; 0 if unknown */
    /* Of a fork child, as `live_bytes`: 1 more than the highest total of what it did not inherit. */
    uint64_t own_peaks[2];
    /* Also written by fork children, and by theirs while they have no ledger. */
    uint32_t forks;
    int32_t children[HS_RECENT_CHILDREN]; /* the ids of the latest, or 0 */
};

#define HS_BEACON_OFFSET offsetof(struct hs_ledger_header, beacon)
#define HS_PAIR_BUSY 1

static inline uint64_t hs_failed_pair(uint64_t size, uint64_t stack)
{
    return (size * UINT64_C(0x9e3779b97f4a7c15) ^ stack) | 2;
}

_Static_assert(sizeof(union hs_ledger_cell) == 64 && sizeof(struct hs_ledger_sample) == 56 &&
                   sizeof(struct hs_ledger_module) == 64 && sizeof(struct hs_ledger_header) <= HS_LEDGER_HEADER_BYTES,
               "the layout is a stored format");

#endif
