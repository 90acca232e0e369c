#include "exporter/http/secret.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { MOST_SECRET_BYTES = 8192 };

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static bool clean_line(const char *text, size_t size, const char *origin, char **value, GError **error)
{
    if (size > MOST_SECRET_BYTES)
        return hs_fail_usage(error, "%s: is longer than %d bytes", origin, MOST_SECRET_BYTES);
    if (strlen(text) != size)
        return hs_fail_usage(error, "%s: is not UTF-8 text", origin);
    g_autofree char *line = g_strdup(g_str_has_prefix(text, BYTE_ORDER_MARK) ? text + strlen(BYTE_ORDER_MARK) : text);
    if (!*g_strstrip(line))
        return hs_fail_usage(error, "%s: is empty", origin);
    for (const char *at = line; *at; at++)
        if (g_ascii_iscntrl(*at))
            return hs_fail_usage(error, "%s: must be one line, without control characters", origin);
    *value = g_steal_pointer(&line);
    return true;
}

static bool read_file(const char *path, char **value, GError **error)
{
    /* A pipe, as from the shell's <(...), could be read only once, and might never end. */
    if (g_file_test(path, G_FILE_TEST_EXISTS) && !g_file_test(path, G_FILE_TEST_IS_REGULAR))
        return hs_fail_usage(error, "%s: must be a regular file, because it is read at each use", path);
    FILE *file = fopen(path, "re");
    if (!file)
        return hs_fail_usage(error, "%s: %s", path, g_strerror(errno));
    char text[MOST_SECRET_BYTES + 2] = "";
    size_t size = fread(text, 1, sizeof text - 1, file);
    int cause = ferror(file) ? errno : 0;
    fclose(file);
    return cause ? hs_fail_usage(error, "%s: %s", path, g_strerror(cause)) : clean_line(text, size, path, value, error);
}

char *hs_anchor_path(const char *path)
{
    char current[PATH_MAX];
    return *path != '/' && getcwd(current, sizeof current) ? g_build_filename(current, path, NULL) : g_strdup(path);
}

bool hs_secret_from_environment(struct hs_secret *secret, const char *variable, GError **error)
{
    g_autofree char *file_variable = g_strconcat(variable, "_FILE", NULL);
    const char *path = g_getenv(file_variable), *text = g_getenv(variable);
    if (!path || !*path)
        return !text || !*text || clean_line(text, strlen(text), variable, &secret->text, error);
    secret->path = hs_anchor_path(path);
    g_autofree char *value = NULL;
    return read_file(path, &value, error);
}

void hs_secret_clear(struct hs_secret *secret)
{
    g_clear_pointer(&secret->text, g_free);
    g_clear_pointer(&secret->path, g_free);
}

bool hs_secret_read(const struct hs_secret *secret, char **value, GError **error)
{
    if (secret->path)
        return read_file(secret->path, value, error);
    *value = g_strdup(secret->text);
    return true;
}

char *hs_authorization(const char *credentials)
{
    static const char *const schemes[] = {"Bearer ", "Basic "};
    for (size_t i = 0; i < G_N_ELEMENTS(schemes); i++)
        if (g_ascii_strncasecmp(credentials, schemes[i], strlen(schemes[i])) == 0)
            return g_strconcat(schemes[i], credentials + strlen(schemes[i]), NULL);
    if (!strchr(credentials, ':'))
        return g_strconcat("Bearer ", credentials, NULL);
    g_autofree char *encoded = g_base64_encode((const guchar *)credentials, strlen(credentials));
    return g_strconcat("Basic ", encoded, NULL);
}
