#include "exporter/formats/save.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "exporter/formats/format.h"

enum { MAX_LINKS = 40 };

bool hs_has_extension(const char *path, const char *extension)
{
    size_t length = strlen(path), wanted = strlen(extension);
    return length >= wanted && g_ascii_strcasecmp(path + length - wanted, extension) == 0;
}

char *hs_profile_extensions(void)
{
    GString *list = g_string_new(NULL);
    for (const struct hs_format *const *format = hs_formats; *format; format++)
        if ((*format)->write)
            g_string_append_printf(list, "%s%s", list->len ? ", " : "", (*format)->extension);
    return g_string_free(list, false);
}

static const struct hs_format *find_format(const char *path, GError **error)
{
    for (const struct hs_format *const *format = hs_formats; *format; format++)
        if ((*format)->write && hs_has_extension(path, (*format)->extension))
            return *format;
    g_autofree char *extensions = hs_profile_extensions();
    (void)hs_fail_usage(error, "%s: the name must end in one of %s", path, extensions);
    return NULL;
}

bool hs_check_profile_extension(const char *path, GError **error)
{
    return find_format(path, error) != NULL;
}

bool hs_save_profile(const struct hs_profile *profile, uint32_t type, const char *path, GError **error)
{
    const struct hs_format *format = find_format(path, error);
    if (!format)
        return false;
    g_autoptr(GBytes) bytes = format->write(profile, type);
    return hs_save_bytes(path, g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), error);
}

static bool write_stream(FILE *stream, const char *name, const void *bytes, size_t size, GError **error)
{
    if (!stream || fwrite(bytes, 1, size, stream) != size || fflush(stream) != 0)
        return hs_fail(error, "%s: %s", name, g_strerror(errno));
    return true;
}

/* The name that a new file must take, or NULL if `path` is something to write into, as /dev/stdout is. */
static char *find_name_to_replace(const char *path)
{
    g_autofree char *name = g_strdup(path);
    for (int links = 0; links < MAX_LINKS; links++) {
        struct stat status;
        if (lstat(name, &status) != 0 || S_ISREG(status.st_mode))
            return g_steal_pointer(&name);
        g_autofree char *target = g_file_read_link(name, NULL);
        if (!target || g_str_has_prefix(name, "/proc/") || g_str_has_prefix(name, "/dev/fd/"))
            return NULL;
        g_autofree char *folder = g_path_get_dirname(name);
        g_free(name);
        name = g_build_filename(*target == '/' ? "" : folder, target, NULL);
    }
    return NULL;
}

bool hs_save_bytes(const char *path, const void *bytes, size_t size, GError **error)
{
    bytes = size ? bytes : "";
    if (strcmp(path, "-") == 0)
        return write_stream(stdout, "standard output", bytes, size, error);
    g_autofree char *name = find_name_to_replace(path);
    if (!name) {
        FILE *stream = fopen(path, "ae");
        bool written = write_stream(stream, path, bytes, size, error);
        if (stream)
            fclose(stream);
        return written;
    }
    g_autoptr(GError) cause = NULL;
    if (g_file_set_contents(name, bytes, (gssize)size, &cause))
        return true;
    /* GLib's message names its temporary file, and ends with the cause. */
    const char *reason = g_strrstr(cause->message, ": ");
    return hs_fail(error, "%s: cannot be written: %s", path, reason ? reason + 2 : cause->message);
}
