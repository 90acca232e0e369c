/* Opens folders in places where other users can write, such as /tmp, without following what they planted. */
#ifndef HS_BASE_FOLDER_H
#define HS_BASE_FOLDER_H

#include <unistd.h>

#include "exporter/base/error.h"

/* For g_auto: a descriptor, or -1. */
typedef int hs_descriptor;
G_DEFINE_AUTO_CLEANUP_FREE_FUNC(hs_descriptor, close, -1)

enum hs_folder_flag {
    HS_FOLDER_CREATE = 1,    /* it and its parents, with mode 0700 */
    HS_FOLDER_PRIVATE = 2,   /* it must be our own, no link, and writable by no one else */
    HS_FOLDER_OF_ANYONE = 4, /* it may be another user's even where anyone could have made it */
};

/* `path` is absolute. A link on the way must belong to us, to root or to the owner of the folder that holds it. So must
 * the folder itself, if all users can write beside it. Gives a descriptor, or -1. */
int hs_folder_open(const char *path, unsigned flags, GError **error);

/* A subfolder that is no link and is ours. Gives a descriptor, or -1 with errno set. */
int hs_subfolder_open(int parent, const char *name, bool create);

/* The names in a folder, but for "." and ".."; none if it cannot be read. */
GPtrArray *hs_folder_list(int folder);

/* From the current folder, as the library would make it. Free with g_free. */
char *hs_make_absolute(const char *path, GError **error);

#endif
