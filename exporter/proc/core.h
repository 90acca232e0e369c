/* An ELF core file, as the kernel or gcore writes it, of this CPU.
 * Trust:   any file. One that is cut gives what it has.
 * Threads: one at a time. */
#ifndef HS_PROC_CORE_H
#define HS_PROC_CORE_H

#include "exporter/proc/maps.h"

/* Memory that the file has. */
struct hs_core_piece {
    struct hs_area range;
    uint64_t offset;
};

struct hs_core {
    int descriptor;
    uint64_t size, whole_size; /* the second is larger if it is cut */
    pid_t pid;                 /* 0 if unknown */
    char name[16];
    uint64_t entry;  /* an address in the program; 0 if unknown */
    bool has_paths;  /* without them, all regions look anonymous */
    GArray *regions; /* struct hs_region, by address */
    GArray *pieces;  /* struct hs_core_piece, by address */
    GArray *threads; /* struct hs_thread. gcore writes these and the paths last, so a cut takes them first */
};

/* Whether it is a regular file that starts as ELF files do. */
bool hs_may_be_core(const char *path);
/* The error does not name the file. */
struct hs_core *hs_core_open(const char *path, GError **error);
void hs_core_free(struct hs_core *core);

static inline bool hs_core_is_cut(const struct hs_core *core)
{
    return core->size < core->whole_size;
}

/* False unless the file has all these bytes. It leaves out most that were never written, such as code. */
bool hs_core_read(const struct hs_core *core, uint64_t address, void *bytes, size_t size);

/* For core.c: reads the notes, after the regions that the segments give. */
bool hs_core_read_notes(struct hs_core *core, const uint8_t *notes, size_t size, GError **error);

#endif
