#include "exporter/holders/process/thread_data.h"

#include <link.h>

enum {
    MAX_LINK_MAPS = 1 << 16,
    VECTOR_ENTRY = 16,
    USUAL_DESCRIPTOR_SIZE = HS_LOCALS_ARE_ABOVE ? 1792 : 2304,
    MAX_DESCRIPTOR_PADDING = HS_LOCALS_ARE_ABOVE ? 1 << 24 : 1 << 16,
};

/* A block is a fixed distance from the thread pointer, or else the thread's vector has it, once it was used. */
static void add_locals(GArray *list, struct hs_snapshot *snapshot, struct hs_loaded *image, uint64_t distance,
                       uint64_t module_id)
{
    for (guint i = 0; i < snapshot->threads->len && image->tls_size; i++) {
        const struct hs_thread *thread = &g_array_index(snapshot->threads, struct hs_thread, i);
        uint64_t pointer = hs_thread_pointer(thread), start = pointer + (HS_LOCALS_ARE_ABOVE ? distance : -distance);
        if ((int64_t)distance <= 0) {
            uint64_t vector = hs_snapshot_word(snapshot, pointer + HS_TLS_VECTOR_AT);
            bool listed = module_id && module_id <= hs_snapshot_word(snapshot, vector - VECTOR_ENTRY);
            start = listed ? hs_snapshot_word(snapshot, vector + module_id * VECTOR_ENTRY) : 0;
        }
        struct hs_locals locals = {{start, start + image->tls_size}, image, thread};
        if (pointer && (int64_t)start > 0)
            g_array_append_val(list, locals);
    }
}

/* For a core whose loader's file is missing. The loader has put the address in the program's dynamic section. */
static uint64_t debug_record_of_program(struct hs_snapshot *snapshot, const struct hs_images *images)
{
    for (guint i = 0; images->core && i < images->all->len; i++) {
        const struct hs_loaded *image = hs_loaded_at(images, i);
        for (uint64_t entry = image->dynamic_section;
             image->is_program && entry && hs_snapshot_word(snapshot, entry) != DT_NULL; entry += sizeof(Elf64_Dyn))
            if (hs_snapshot_word(snapshot, entry) == DT_DEBUG)
                return hs_snapshot_word(snapshot, entry + HS_WORD);
    }
    return 0;
}

GArray *hs_link_maps(struct hs_snapshot *snapshot, const struct hs_images *images)
{
    GArray *maps = g_array_new(false, false, sizeof(uint64_t));
    struct hs_loaded *loader = hs_images_defining(images, "_rtld_global");
    uint64_t debug = loader ? hs_loaded_symbol(loader, "_r_debug").start : debug_record_of_program(snapshot, images);
    for (uint64_t map = hs_snapshot_word(snapshot, debug + offsetof(struct r_debug, r_map));
         map && maps->len < MAX_LINK_MAPS; map = hs_snapshot_word(snapshot, map + offsetof(struct link_map, l_next)))
        g_array_append_val(maps, map);
    return maps;
}

GArray *hs_locals_list(struct hs_snapshot *snapshot, const struct hs_images *images)
{
    GArray *list = g_array_new(false, false, sizeof(struct hs_locals));
    uint32_t distance_at = hs_libc_offset_of(images, "link_map_l_tls_offset");
    uint32_t module_id_at = hs_libc_offset_of(images, "link_map_l_tls_modid");
    g_autoptr(GArray) maps = hs_link_maps(snapshot, images);
    if (maps->len == 0) /* linked statically */
        add_locals(list, snapshot, images->libc, 0, 1);
    for (guint i = 0, modules = 0; i < maps->len; i++) {
        uint64_t map = g_array_index(maps, uint64_t, i);
        uint64_t dynamic_section = hs_snapshot_word(snapshot, map + offsetof(struct link_map, l_ld));
        struct hs_loaded *image = hs_areas_find(images->all, dynamic_section);
        if (image && distance_at && module_id_at)
            add_locals(list, snapshot, image, hs_snapshot_word(snapshot, map + distance_at),
                       hs_snapshot_word(snapshot, map + module_id_at));
        else if (image &&
                 image->tls_size) /* before 2.34, libc does not tell; modules are numbered as they are loaded */
            add_locals(list, snapshot, image, 0, ++modules);
    }
    return list;
}

uint64_t hs_descriptor_size(const struct hs_images *images)
{
    return hs_libc_size_of(images, "pthread") ?: USUAL_DESCRIPTOR_SIZE;
}

uint64_t hs_descriptor_distance(uint64_t size)
{
    return HS_LOCALS_ARE_ABOVE ? size : 0;
}

/* The fields `stackblock` and `stackblock_size` move from version to version, but only they describe a range that
 * ends just after the descriptor, and any thread-locals above it. */
struct hs_area hs_descriptor_stack(struct hs_snapshot *snapshot, uint64_t address, uint64_t size)
{
    uint64_t self = address + HS_DESCRIPTOR_SELF;
    if (hs_snapshot_word(snapshot, self) != self ||
        hs_snapshot_word(snapshot, address + HS_DESCRIPTOR_SECOND_SELF) != self)
        return (struct hs_area){0};
    for (uint64_t field = address + size / 2 / HS_WORD * HS_WORD; field < address + size; field += HS_WORD) {
        uint64_t start = hs_snapshot_word(snapshot, field), length = hs_snapshot_word(snapshot, field + HS_WORD);
        if (start && start < address && length < address && start + length - (address + size) < MAX_DESCRIPTOR_PADDING)
            return (struct hs_area){start, start + length};
    }
    return (struct hs_area){0};
}
