#include "exporter/formats/load.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "exporter/formats/format.h"
#include "exporter/formats/lines.h"
#include "exporter/profile/totals.h"
#include "exporter/symbols/symbols.h"

enum { READ_BYTES = 256 * 1024, HEADER_SEARCH_BYTES = 4096 };

static bool refuse_size(const char *name, GError **error)
{
    return hs_fail(error, "%s: is larger than the limit of %zu MiB", name, HS_MAX_PROFILE_BYTES >> 20);
}

/* pprof always holds a NUL, the length of its first string; one that was cut before it still opens with small numbers.
 */
static bool is_binary(const uint8_t *bytes, size_t size)
{
    for (size_t i = 0; i < MIN(size, 4); i++)
        if (bytes[i] < '\t')
            return true;
    return memchr(bytes, '\0', size) != NULL;
}

static bool check_start(const char *name, const char *bytes, size_t size, GError **error)
{
    if (size == 0)
        return hs_fail(error, "%s: is empty", name);
    if (size >= 2 && (memcmp(bytes, "\xff\xfe", 2) == 0 || memcmp(bytes, "\xfe\xff", 2) == 0))
        return hs_fail(error, "%s: is UTF-16 text; save it as UTF-8", name);
    return true;
}

/* Then no sum of rows can wrap around. */
static bool check_totals(const char *name, const struct hs_profile *profile, GError **error)
{
    for (uint32_t type = 0; type < profile->type_count; type++)
        if (hs_profile_add_magnitudes(0, profile, type) > INT64_MAX)
            return hs_fail(error, "%s: its values of %s are too large: their sum needs more than 63 bits", name,
                           profile->types[type].name);
    return true;
}

struct hs_profile *hs_load_plain(const char *name, const void *bytes, size_t size, struct hs_symbols *symbols,
                                 GError **error)
{
    if (!check_start(name, bytes, size, error))
        return NULL;
    g_autofree char *text = is_binary(bytes, size) ? NULL : g_strndup(bytes, size);
    g_autofree char *start = g_strndup(text ? text : "", HEADER_SEARCH_BYTES);
    struct hs_input input = {name, bytes, size, text, hs_next_line(&(struct hs_lines){start, 0}) ?: "", symbols};
    const struct hs_format *const *format = hs_formats;
    while (!(*format)->read || !(*format)->recognises(&input)) /* pprof takes any binary input, and folded any text */
        format++;
    g_autoptr(hs_profile) profile = (*format)->read(&input, error);
    return profile && check_totals(name, profile, error) ? g_steal_pointer(&profile) : NULL;
}

struct hs_profile *hs_load_bytes(const char *name, const void *bytes, size_t size, GError **error)
{
    if (size > HS_MAX_PROFILE_BYTES) {
        refuse_size(name, error);
        return NULL;
    }
    g_autoptr(hs_symbols) symbols = hs_symbols_new();
    if (!hs_is_gzip(bytes, size))
        return hs_load_plain(name, bytes, size, symbols, error);
    g_autoptr(GBytes) plain = hs_gunzip(bytes, size, HS_MAX_PROFILE_BYTES, error);
    if (!plain) {
        g_prefix_error(error, "%s: ", name);
        return NULL;
    }
    return hs_load_plain(name, g_bytes_get_data(plain, NULL), g_bytes_get_size(plain), symbols, error);
}

static bool read_to_end(int descriptor, const char *name, GString *contents, GError **error)
{
    struct stat status;
    if (fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode) && (size_t)status.st_size > HS_MAX_PROFILE_BYTES)
        return refuse_size(name, error);
    g_autofree char *part = g_malloc(READ_BYTES);
    for (ssize_t got; (got = TEMP_FAILURE_RETRY(read(descriptor, part, READ_BYTES)));) {
        if (got < 0)
            return hs_fail(error, "%s: %s", name, g_strerror(errno));
        if (contents->len + got > HS_MAX_PROFILE_BYTES)
            return refuse_size(name, error);
        g_string_append_len(contents, part, got);
    }
    return true;
}

struct hs_profile *hs_load_file(const char *path, GError **error)
{
    bool standard = strcmp(path, "-") == 0;
    const char *name = standard ? "standard input" : path;
    int descriptor = standard ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (descriptor < 0) {
        (void)hs_fail(error, "%s: %s", name, g_strerror(errno));
        return NULL;
    }
    g_autoptr(GString) contents = g_string_new(NULL);
    bool whole = read_to_end(descriptor, name, contents, error);
    if (!standard)
        close(descriptor);
    return whole ? hs_load_bytes(name, contents->str, contents->len, error) : NULL;
}
