#include "exporter/http/url.h"

#include <glib.h>
#include <string.h>

bool hs_is_url(const char *text)
{
    return g_ascii_strncasecmp(text, "http://", strlen("http://")) == 0 ||
           g_ascii_strncasecmp(text, "https://", strlen("https://")) == 0;
}

char *hs_hide_credentials(const char *text)
{
    /* Up to the word's last "@": people paste passwords with "/" and "@" in them, and hiding too much is harmless. */
    g_autoptr(GRegex) credentials = g_regex_new("://(?:(?!://)[^\\s\\x1f])*@", G_REGEX_RAW, 0, NULL);
    char *hidden = g_regex_replace_literal(credentials, text, -1, 0, "://", 0, NULL);
    return hidden ? hidden : g_strdup("");
}
