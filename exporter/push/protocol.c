#include "exporter/push/protocol.h"

#define ROW(id, name) {#id, name, &hs_##id##_protocol},
const struct hs_server_row hs_servers[HS_SERVER_KINDS] = {HS_EACH_PROTOCOL(ROW)};

char *hs_server_variable(enum hs_server_kind kind)
{
    g_autofree char *id = g_ascii_strup(hs_servers[kind].id, -1);
    return g_strconcat("HEAPSIP_", id, NULL);
}
