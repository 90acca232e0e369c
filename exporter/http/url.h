/* URLs as people type them. */
#ifndef HS_HTTP_URL_H
#define HS_HTTP_URL_H

#include <stdbool.h>

/* Starts with http:// or https://, in any letter case. */
bool hs_is_url(const char *text);

/* A copy of any text, such as a command line, in which each SCHEME://USER:PASSWORD@ has become SCHEME://. Free with
 * g_free. */
char *hs_hide_credentials(const char *text);

#endif
