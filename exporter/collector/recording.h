/* Decides which profiles one process gets, and when, from its first look to its `final`. It carries on from the files
 * that an earlier collector wrote. Times are those of hs_now. */
#ifndef HS_COLLECTOR_RECORDING_H
#define HS_COLLECTOR_RECORDING_H

#include "exporter/ledger/process.h"
#include "exporter/store/output.h"

struct hs_recording;

/* Told of each attempt to write; `path` is NULL if it failed. */
typedef void hs_write_listener(void *context, const struct hs_recording *recording, const char *path);

struct hs_view_record {
    uint32_t sequence;      /* the last one used */
    uint32_t peak_sequence; /* of the file; 0 if there is none */
    uint32_t failure_sequence;
    uint64_t peak_bytes; /* in that file */
    bool has_final;
};

struct hs_recording {
    /* Set by the owner; all else starts as 0. */
    struct hs_process *process;
    struct hs_output *output;
    hs_write_listener *listener;
    void *context;
    int64_t every;
    uint64_t keep_bytes; /* 0 if this process has no say in the cap */
    bool descendant;
    bool awaits_status; /* its parent is `run`, which has yet to say how it ended */

    /* For the owner to read. */
    int64_t next_look;
    struct hs_ledger_header header; /* as of the last look */
    bool dead;                      /* and if it is still here, its last profiles wait for the disk */

    struct hs_view_record views[HS_VIEW_COUNT];
    bool resumed, complained;
    int64_t seen_alive;  /* elapsed */
    int64_t newest_file; /* elapsed */
    int64_t next_periodic, next_sighting, next_retry, stirred, died;
    uint64_t sighted_serial, failures_written;
    int64_t failure_written_at;
};

/* Does what is due, and sets `next_look`. `known_dead` overrides the ledger's lock, which may outlast the process for a
 * moment. True once the process is dead and nothing more is to be written. */
bool hs_recording_look(struct hs_recording *recording, bool known_dead);

/* Something happened to the ledger's file: look now, and again soon. */
void hs_recording_stir(struct hs_recording *recording);

/* Writes a `request` profile, and gives its path. */
char *hs_recording_dump(struct hs_recording *recording, GError **error);

#endif
