#include "exporter/symbols/folders.h"

#include <ftw.h>

#include "exporter/base/text.h"
#include "exporter/symbols/elf_file.h"

/* The key is the start of an id, since a ledger has room for only so much of a long one. */
enum { KEY_DIGITS = 16, OPEN_FOLDERS = 16 };

static GQueue unread_folders;
static GHashTable *paths_by_key; /* -> GSList */

void hs_symbol_folders_add(const char *path)
{
    g_queue_push_tail(&unread_folders, g_strdup(path));
}

static int index_file(const char *path, const struct stat *status G_GNUC_UNUSED, int kind,
                      struct FTW *place G_GNUC_UNUSED)
{
    if (kind == FTW_DNR)
        hs_say("%s: this folder of symbols cannot be read", path);
    struct hs_elf_file *file = kind == FTW_F ? hs_elf_file_open(path, "") : NULL;
    if (file && *file->build_id) {
        char *key = g_strndup(file->build_id, KEY_DIGITS);
        g_hash_table_insert(paths_by_key, key, g_slist_prepend(g_hash_table_lookup(paths_by_key, key), g_strdup(path)));
    }
    hs_elf_file_close(file);
    return 0;
}

const GSList *hs_symbol_folders_find(const char *build_id)
{
    if (!paths_by_key)
        paths_by_key = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (char *folder; (folder = g_queue_pop_head(&unread_folders)); g_free(folder))
        nftw(folder, index_file, OPEN_FOLDERS, 0); /* follows links, and enters each folder once */
    g_autofree char *key = g_strndup(build_id, KEY_DIGITS);
    return g_hash_table_lookup(paths_by_key, key);
}
