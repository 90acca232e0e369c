/* The collector's network side: --listen, --pyroscope and --parca. It works on threads of its own, which block all
 * signals; no call here waits for the network, except hs_network_close. Every function takes a network with nothing
 * switched on, and NULL too. */
#ifndef HS_SERVE_NETWORK_H
#define HS_SERVE_NETWORK_H

#include "exporter/base/error.h"
#include "exporter/profile/profile.h"

/* A live process. The strings are from g_malloc, and the server frees them. */
struct hs_live_process {
    uint64_t id; /* the ledger's; in hexadecimal, the `process` fact */
    int pid;
    char *name;
    char *command_line; /* the arguments, joined by \x1f */
    char *folder;       /* where its profiles are, or will be */
    uint64_t samples;   /* taken so far */
    uint64_t interval;  /* mean bytes between samples, now */
};

/* What the server asks of the collector. It calls from its own threads, one call at a time, and rests between calls
 * so that they take a small share of the time, however many clients there are. */
struct hs_network_source {
    void *context;
    /* Appends a struct hs_live_process for each live process. */
    void (*list)(void *context, GArray *processes);
    /* That process now, with the facts of a file; no file is written. NULL if it has gone, or, for the view of
     * `mappings`, if it has none; NULL with `error` if there is no memory for it. The caller frees it. */
    struct hs_profile *(*snapshot)(void *context, uint64_t id, bool mappings, GError **error);
    const char *out; /* the output folder */
};

/* Reads the HEAPSIP_* variables (a bad one is wrong usage), loads the libraries that they need and binds the port.
 * To learn whether a collector that is yet to be executed will be able to start, open and close one.
 * If `lenient`, a part that fails is said and left off, and the others work. */
struct hs_network *hs_network_open(bool lenient, GError **error);

/* Whether anything is switched on. */
bool hs_network_is_wanted(const struct hs_network *network);

/* Starts to answer and push. Copies `source`, which is used until hs_network_close. */
bool hs_network_start(struct hs_network *network, const struct hs_network_source *source, GError **error);

/* Call after each profile is written, whatever its reason or view. The file is read before this returns. */
void hs_network_profile_written(struct hs_network *network, const char *path);
/* Call for each profile that could not be written. */
void hs_network_write_failed(struct hs_network *network);

/* Stops listening, gives what is not yet pushed up to 10 seconds, and frees it. It waits for a call to the
 * source that is under way, so hold no lock that such a call needs. */
void hs_network_close(struct hs_network *network);

#endif
