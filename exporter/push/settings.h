/* Where to listen and push, from the HEAPSIP_* variables that docs/integrations.md lists. */
#ifndef HS_PUSH_SETTINGS_H
#define HS_PUSH_SETTINGS_H

#include "exporter/http/client.h"
#include "exporter/push/protocol.h"

struct hs_net_settings {
    char *listen_host; /* NULL if listening is off; "" for every interface */
    unsigned listen_port;
    struct hs_secret listen_token;
    struct hs_endpoint servers[HS_SERVER_KINDS]; /* `url` is NULL where pushing is off */
    GHashTable *labels;                          /* name -> value */
};

/* An empty variable counts as unset. Errors are wrong usage, and name the option. If `lenient`, they are said instead,
 * and turn off only the listener, the server or the labels that they concern. */
struct hs_net_settings *hs_net_settings_read(bool lenient, GError **error);
/* Whether any server is named. */
bool hs_net_settings_push(const struct hs_net_settings *settings);
void hs_net_settings_free(struct hs_net_settings *settings);
typedef struct hs_net_settings hs_net_settings; /* for g_autoptr */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(hs_net_settings, hs_net_settings_free)

#endif
