/* One build of a program or library: its files, and what is known of its addresses. Addresses are the file's own. */
#ifndef HS_SYMBOLS_IMAGE_H
#define HS_SYMBOLS_IMAGE_H

#include "exporter/symbols/debug_info.h"
#include "exporter/symbols/search.h"
#include "exporter/symbols/table.h"

struct hs_image {
    struct hs_elf_file *files[HS_FILE_ROLES];
    char *unsearched; /* the module's path, until hs_search_elsewhere has been tried */

    /* Read from the files on demand. */
    GArray *tables[HS_SYMBOL_KINDS];
    struct hs_debug_info *debug_info;
    bool debug_info_tried;

    /* These outlast the files. */
    char *problem; /* the first, or NULL */
    GHashTable *answers;
    GStringChunk *strings;
    GStringChunk *variable_names;
};

/* Takes hold of the files, and reads only their headers. */
struct hs_image *hs_image_new(const struct hs_module_description *module);
/* Images are counted with g_rc_box_acquire. */
void hs_image_unref(struct hs_image *image);

/* A download waits until the image is asked something. Each look-up calls this. */
void hs_image_finish_search(struct hs_image *image);
/* The program, or else its debug file; NULL if neither was found. */
const struct hs_elf_file *hs_image_loaded_file(const struct hs_image *image);
enum hs_file_detail hs_image_detail(struct hs_image *image);

/* Valid until the next call. */
const struct hs_code_frames *hs_image_find_code(struct hs_image *image, uint64_t address, enum hs_effort effort);
const struct hs_code_frames *hs_image_keep_code(struct hs_image *image, uint64_t address,
                                                const struct hs_code_frames *code);
bool hs_image_find_variable(struct hs_image *image, enum hs_symbol_kind kind, uint64_t address,
                            struct hs_variable *variable);
uint64_t hs_image_dwarf_cost(struct hs_image *image);
void hs_image_list_units(struct hs_image *image, GArray *units);

#endif
