#include "exporter/http/microhttpd.h"

#define ADDRESS(name) name,

bool hs_microhttpd_load(struct hs_microhttpd *functions, G_GNUC_UNUSED GError **error)
{
    *functions = (struct hs_microhttpd){HS_MICROHTTPD_FUNCTIONS(ADDRESS)};
    return true;
}

/* Debian's libmicrohttpd refers to GnuTLS, which is not linked. A server without TLS calls only these two functions,
 * and scripts/link-static points the others at abort. */
int gnutls_global_init(void)
{
    return 0;
}

void gnutls_global_deinit(void)
{
}
