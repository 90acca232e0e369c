/* A credential that is given as text or kept in a file. No error repeats it. */
#ifndef HS_HTTP_SECRET_H
#define HS_HTTP_SECRET_H

#include "exporter/base/error.h"

struct hs_secret {
    char *text;
    char *path; /* absolute; wins over `text`, and is read at each use, so that it can be rotated */
};

/* The same file from any current folder. A ".." stays, since it may follow a link. Free with g_free. */
char *hs_anchor_path(const char *path);

/* From VARIABLE and VARIABLE_FILE. Fails, as wrong usage, unless hs_secret_read would succeed. */
bool hs_secret_from_environment(struct hs_secret *secret, const char *variable, GError **error);
void hs_secret_clear(struct hs_secret *secret);

/* Gives the one line without a byte-order mark and surrounding blanks, or NULL if there is no secret. */
bool hs_secret_read(const struct hs_secret *secret, char **value, GError **error);

/* The value of an Authorization header for "USER:PASSWORD", "TOKEN", "Bearer TOKEN" or "Basic BASE64". */
char *hs_authorization(const char *credentials);

#endif
