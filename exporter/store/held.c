#include "exporter/store/held.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <string.h>
#include <sys/stat.h>

#include "exporter/base/folder.h"
#include "exporter/store/shelf.h"

enum { LARGEST_FILE = 4 << 20 };

static void clear_owner(gpointer data)
{
    struct hs_stored_owner *owner = data;
    g_free(owner->site);
    g_free(owner->heap);
    g_free(owner->file);
    g_strfreev(owner->stack);
    g_free(owner->skipped);
    g_free(owner->root);
    g_free(owner->kind);
    g_strfreev(owner->path);
}

GArray *hs_stored_owners_new(void)
{
    GArray *owners = g_array_new(false, true, sizeof(struct hs_stored_owner));
    g_array_set_clear_func(owners, clear_owner);
    return owners;
}

static char **texts_from(const json_t *list)
{
    char **texts = g_new0(char *, json_array_size(list) + 1);
    for (size_t i = 0; i < json_array_size(list); i++)
        texts[i] = g_strdup(json_string_value(json_array_get(list, i)) ?: "");
    return texts;
}

static bool add_owner(GArray *owners, json_t *entry, json_error_t *fault)
{
    const char *site, *heap, *file = "", *skipped = NULL, *root = NULL, *kind = NULL;
    json_t *stack, *path = NULL;
    json_int_t leak_bytes, bytes = 0, earlier_bytes = -1;
    double time, share = 0;
    if (json_unpack_ex(entry, fault, 0, "{ss s?s ss so sI sF s?s}", "site", &site, "file", &file, "heap", &heap,
                       "stack", &stack, "leak_bytes", &leak_bytes, "time", &time, "skipped", &skipped) != 0 ||
        (!skipped && json_unpack_ex(entry, fault, 0, "{ss ss so sI sF s?I}", "root", &root, "kind", &kind, "path",
                                    &path, "bytes", &bytes, "share", &share, "earlier_bytes", &earlier_bytes) != 0))
        return false;
    struct hs_stored_owner owner = {
        .site = g_strdup(site),
        .heap = g_strdup(heap),
        .file = g_strdup(file),
        .stack = texts_from(stack),
        .leak_bytes = leak_bytes,
        .time = time,
        .skipped = g_strdup(skipped),
        .root = g_strdup(root),
        .kind = g_strdup(kind),
        .path = texts_from(path),
        .bytes = bytes,
        .earlier_bytes = earlier_bytes,
        .share = share,
    };
    g_array_append_val(owners, owner);
    return true;
}

static bool read_owners(const char *path, GArray *owners, GError **error)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return errno == ENOENT || hs_fail(error, "%s: %s", path, g_strerror(errno));
    if (!S_ISREG(status.st_mode) || status.st_size > LARGEST_FILE)
        return hs_fail(error, "%s: is no file of at most 4 MiB", path);
    g_autofree char *text = NULL;
    if (!g_file_get_contents(path, &text, NULL, error))
        return false;
    json_error_t fault;
    json_auto_t *whole = json_loads(text + (g_str_has_prefix(text, "\xef\xbb\xbf") ? 3 : 0), 0, &fault);
    json_t *leaks = NULL;
    bool good = whole && json_unpack_ex(whole, &fault, 0, "{so}", "leaks", &leaks) == 0;
    for (size_t i = 0; good && i < json_array_size(leaks); i++)
        good = add_owner(owners, json_array_get(leaks, i), &fault);
    return good || hs_fail(error, "%s: is damaged: %s", path, fault.text);
}

GArray *hs_stored_owners_read(const char *folder, GError **error)
{
    g_autofree char *path = g_build_filename(folder, HS_OWNERS_FILE, NULL);
    g_autoptr(GArray) owners = hs_stored_owners_new();
    return read_owners(path, owners, error) ? g_steal_pointer(&owners) : NULL;
}

static json_t *as_list(char *const *texts)
{
    json_t *list = json_array();
    for (; *texts; texts++)
        json_array_append_new(list, json_string(*texts));
    return list;
}

static json_t *as_json(const struct hs_stored_owner *owner)
{
    json_t *entry = json_pack("{ss ss ss so sI sf ss*}", "site", owner->site, "file", owner->file, "heap", owner->heap,
                              "stack", as_list(owner->stack), "leak_bytes", (json_int_t)owner->leak_bytes, "time",
                              owner->time, "skipped", owner->skipped);
    if (!owner->skipped)
        json_object_update_new(entry, json_pack("{ss ss so sI sf so*}", "root", owner->root, "kind", owner->kind,
                                                "path", as_list(owner->path), "bytes", (json_int_t)owner->bytes,
                                                "share", owner->share, "earlier_bytes",
                                                owner->earlier_bytes < 0 ? NULL : json_integer(owner->earlier_bytes)));
    return entry;
}

bool hs_stored_owners_write(const char *folder, const GArray *owners, GError **error)
{
    json_t *leaks = json_array();
    json_auto_t *whole = json_pack("{so}", "leaks", leaks);
    for (guint i = 0; i < owners->len; i++)
        json_array_append_new(leaks, as_json(&g_array_index(owners, struct hs_stored_owner, i)));
    g_autofree char *text = json_dumps(whole, JSON_COMPACT);
    g_autoptr(GBytes) bytes = g_bytes_new_static(text, strlen(text));
    g_auto(hs_descriptor) shelf = hs_folder_open(folder, 0, error);
    return shelf >= 0 && (hs_shelf_replace(shelf, HS_OWNERS_FILE, bytes) ||
                          hs_fail(error, "%s/" HS_OWNERS_FILE ": %s", folder, g_strerror(errno)));
}
