/* What differs between the servers that profiles are pushed to. Each has a file here that defines hs_ID_protocol. */
#ifndef HS_PUSH_PROTOCOL_H
#define HS_PUSH_PROTOCOL_H

#include "exporter/profile/profile.h"

/* A row's ID gives it the options --ID and --ID-auth-file, their variables, and its label in /metrics. */
#define HS_EACH_PROTOCOL(ROW) \
    ROW(pyroscope, "Pyroscope") \
    ROW(parca, "Parca")

struct hs_push_message {
    GTree *labels; /* name -> value */
    const struct hs_profile *profile;
    GBytes *packed; /* the profile, as gzip pprof */
};

struct hs_protocol {
    const char *path; /* under the server's URL */
    const char *content_type;
    const char *program_label;
    bool wants_deltas; /* of allocations; then nothing may be sent twice */
    uint32_t most_rows;
    size_t most_bytes;
    uint64_t most_age; /* nanoseconds */
    /* Gives the body, and may add a query to `url`. */
    GBytes *(*wrap)(const struct hs_push_message *message, GString *url);
};

#define HS_DECLARE_PROTOCOL(id, name) extern const struct hs_protocol hs_##id##_protocol;
HS_EACH_PROTOCOL(HS_DECLARE_PROTOCOL)

#define HS_NUMBER_PROTOCOL(id, name) HS_SERVER_##id,
enum hs_server_kind { HS_EACH_PROTOCOL(HS_NUMBER_PROTOCOL) HS_SERVER_KINDS };

struct hs_server_row {
    const char *id, *name;
    const struct hs_protocol *protocol;
};
extern const struct hs_server_row hs_servers[HS_SERVER_KINDS];

/* The variable that holds a server's URL, such as HEAPSIP_PARCA. Free with g_free. */
char *hs_server_variable(enum hs_server_kind kind);

#endif
