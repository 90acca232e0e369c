/* The ELF files that a process has loaded. Names are looked up in each file's own tables, never in a debug file, so a
 * walk works the same with and without those. */
#ifndef HS_HOLDERS_PROCESS_IMAGES_H
#define HS_HOLDERS_PROCESS_IMAGES_H

#include <elfutils/libdwfl.h>

#include "exporter/holders/process/allowance.h"
#include "exporter/holders/process/snapshot.h"
#include "exporter/proc/core.h"
#include "exporter/symbols/elf_file.h"
#include "exporter/symbols/symbols.h"

struct hs_loaded {
    struct hs_area range; /* with .bss */
    struct hs_area gap;   /* the widest between two segments; the kernel lets others map there. It may be empty */
    uint64_t bias, first_mapping_end;
    uint64_t tls_size, dynamic_section;
    char *path;
    const char *name; /* without its folder */
    const struct hs_images *images;
    bool is_program, is_of_glibc, is_profiler;
    Dwfl_Module *unwinder;
    GHashTable *symbols;
    struct hs_module *module; /* for names that people read */
    enum hs_effort effort;    /* see hs_loaded_effort; HS_READ_NOTHING until that is asked */
    char *build_id;           /* these two only for a core; `file` is NULL if none was found */
    struct hs_elf_file *file;
};

struct hs_images {
    pid_t task; /* 0 for a core */
    const struct hs_core *core;
    GArray *all;            /* struct hs_loaded, by address */
    struct hs_loaded *libc; /* the program itself, if it is linked statically; NULL if there is no image at all */
    Dwfl *dwfl;
    struct hs_symbols *symbols;
    struct hs_allowance *allowance; /* set it before any DWARF is read */
    struct hs_snapshot *snapshot;   /* these two are set while a stack is unwound */
    const struct hs_thread *thread;
};

struct hs_images *hs_images_open(pid_t task, const GArray *regions);
/* `program` is the path that the user gave for it, or NULL. The core must outlast the images. */
struct hs_images *hs_images_open_core(struct hs_core *core, const char *program, GError **error);
void hs_images_free(struct hs_images *images);

/* Reads what a snapshot leaves out since it was never written, such as constants. */
bool hs_images_read(const struct hs_images *images, uint64_t address, void *bytes, size_t size);

static inline struct hs_loaded *hs_loaded_at(const struct hs_images *images, guint index)
{
    return &g_array_index(images->all, struct hs_loaded, index);
}

/* HS_READ_ALL if there is room for the image's DWARF, and else HS_READ_SYMBOLS. The answer never changes. */
enum hs_effort hs_loaded_effort(const struct hs_loaded *image);

/* Whether those bytes lie in a segment that its file marks as read-only. */
bool hs_loaded_is_constant(const struct hs_loaded *image, uint64_t address, size_t size);

/* Where a symbol that the image defines lies; all zeros if it has none of that name. */
struct hs_area hs_loaded_symbol(struct hs_loaded *image, const char *name);
/* The first image, libheapsip.so aside, that defines the symbol; or NULL. */
struct hs_loaded *hs_images_defining(const struct hs_images *images, const char *name);
/* glibc describes its private structures for debuggers in constants named _thread_db_*. Each gives 0 if absent. */
uint32_t hs_libc_size_of(const struct hs_images *images, const char *structure);
uint32_t hs_libc_offset_of(const struct hs_images *images, const char *structure_and_field);

struct hs_stack_frame {
    uint64_t instruction; /* inside the call */
    uint64_t stack_pointer;
    uint64_t saved[HS_SAVED_REGISTERS]; /* what the function keeps in registers across the call */
};

/* struct hs_stack_frame, innermost first; as many as could be found. Without a snapshot, it reads the paused
 * process. */
GArray *hs_images_unwind(struct hs_images *images, struct hs_snapshot *snapshot, const struct hs_thread *thread);

#endif
