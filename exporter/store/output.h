/* The output folder: writes profiles there under its disk cap, and says once what is wrong with it.
 * The path is followed anew for each profile, so writing resumes after the folder was deleted, replaced or mended. */
#ifndef HS_STORE_OUTPUT_H
#define HS_STORE_OUTPUT_H

#include "exporter/store/shelf.h"

struct hs_output {
    char *path;
    uint64_t keep_bytes;
    char *fault; /* why the last write failed; NULL if it did not */

    GHashTable *said; /* cause -> when it was last said */
    bool existed;
    uint64_t used, unsurveyed; /* disk bytes: in all, and written since the folder was last counted */
    bool surveyed;
};

struct hs_output *hs_output_new(const char *path, uint64_t keep_bytes);
void hs_output_free(struct hs_output *output);
/* Tries to make the folder, so that a fault is told before the first period ends. */
void hs_output_prepare(struct hs_output *output);

/* hs_say, unless that message was due within the last hour too. */
void hs_output_say_once(struct hs_output *output, const char *message);

/* Gives the file's path (g_free), or NULL with `fault` set. */
char *hs_output_write(struct hs_output *output, const char *folder_name, enum hs_view view, uint32_t sequence,
                      enum hs_reason reason, GBytes *bytes);
void hs_output_delete(struct hs_output *output, const char *folder_name, enum hs_view view, uint32_t sequence,
                      enum hs_reason reason);
/* As hs_shelf_list. */
GArray *hs_output_list(struct hs_output *output, const char *folder_name, enum hs_view view);

#endif
