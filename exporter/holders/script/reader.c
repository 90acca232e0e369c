/* Finds the interpreter, and keeps the names, edges and roots that its reader adds. */
#include "exporter/holders/script/reader.h"

static void free_root(void *root)
{
    g_array_unref(((struct hs_script_root *)root)->edges);
    g_free(root);
}

void hs_objects_free(struct hs_objects *objects)
{
    g_ptr_array_unref(objects->names);
    g_array_unref(objects->references);
    g_array_unref(objects->roots);
    g_free(objects->of_blocks);
    g_free(objects);
}

static struct hs_objects *finish(const struct hs_script_reader *reader)
{
    struct hs_objects *objects = g_new(struct hs_objects, 1);
    *objects = (struct hs_objects){.names = g_ptr_array_ref(reader->names),
                                   .of_blocks = hs_large_array(struct hs_object, reader->heap->blocks->len + 1),
                                   .references = g_array_ref(reader->edges),
                                   .roots = g_array_new(false, false, sizeof(struct hs_object_root))};
    for (uint32_t i = 0; i < reader->heap->blocks->len; i++) {
        const struct hs_script_block *block = &reader->blocks[i];
        objects->of_blocks[i] =
            (struct hs_object){block->type, !block->is_object, block->first_edge, block->edge_count};
    }
    for (guint i = 0; i < reader->roots->len; i++) {
        const struct hs_script_root *root = reader->roots->pdata[i];
        struct hs_object_root flat = {root->name, root->kind, root->rank, reader->edges->len, root->edges->len};
        if (flat.count) {
            g_array_append_val(objects->roots, flat);
            g_array_append_vals(objects->references, root->edges->data, flat.count);
        }
    }
    for (guint i = 0; i < objects->references->len; i++)
        g_array_index(objects->references, struct hs_reference, i).step &= ~HS_STEP_GUESSED;
    return objects;
}

static struct hs_objects *read_language(const struct hs_language *language, struct hs_loaded *image,
                                        struct hs_heap *heap, GError **error)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) roots = g_ptr_array_new_with_free_func(free_root);
    g_autoptr(GArray) edges = g_array_new(false, false, sizeof(struct hs_reference));
    g_autoptr(GHashTable) name_indexes = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) roots_by_name = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) pages = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    struct hs_script_reader reader = {.heap = heap,
                                      .names = names,
                                      .edges = edges,
                                      .roots = roots,
                                      .name_indexes = name_indexes,
                                      .roots_by_name = roots_by_name,
                                      .file_pages = pages};
    hs_reader_name(&reader, "%s", "");
    hs_reader_name(&reader, "[…]");
    hs_reader_name(&reader, "(internal)");
    struct hs_objects *objects = language->read(&reader, image, error) ? finish(&reader) : NULL;
    g_free(reader.blocks);
    return objects;
}

struct hs_objects *hs_script_read(struct hs_heap *heap, struct hs_holders *result)
{
    static const struct hs_language *const languages[] = {&hs_python_language, &hs_ruby_language};
    struct hs_objects *objects = NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(languages); i++) {
        struct hs_loaded *image = hs_images_defining(heap->images, languages[i]->symbol);
        g_autoptr(GError) error = NULL;
        if (image && objects)
            (void)hs_fail(&error, "only one interpreter in a process is read");
        else if (image)
            objects = read_language(languages[i], image, heap, &error);
        if (error)
            hs_holders_note(result, "%s's variables and objects are not named: %s.", languages[i]->name,
                            error->message);
    }
    return objects;
}

bool hs_reader_begin(struct hs_script_reader *reader)
{
    struct hs_heap *heap = reader->heap;
    hs_heap_index(heap);
    heap->most_blocks /= 2; /* with its type and its references, an object takes twice the room of a plain block */
    heap->overflowed |= heap->blocks->len > heap->most_blocks;
    if (heap->overflowed)
        return false;
    reader->blocks = hs_large_array(struct hs_script_block, heap->blocks->len + 1);
    return true;
}

uint32_t hs_reader_name(struct hs_script_reader *reader, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *name = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    void *index;
    if (!g_hash_table_lookup_extended(reader->name_indexes, name, NULL, &index)) {
        index = GUINT_TO_POINTER(reader->names->len);
        g_hash_table_insert(reader->name_indexes, name, index);
        g_ptr_array_add(reader->names, g_steal_pointer(&name));
    }
    return GPOINTER_TO_UINT(index);
}

void hs_reader_from_block(struct hs_script_reader *reader, uint32_t block)
{
    reader->source = block;
    hs_reader_block(reader, block)->first_edge = reader->edges->len;
    hs_reader_block(reader, block)->edge_count = 0;
}

void hs_reader_from_root(struct hs_script_reader *reader, enum hs_root_rank rank, enum hs_holder_kind kind,
                         const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *name = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    uint32_t index = hs_reader_name(reader, "%s", name);
    reader->source = HS_NONE;
    reader->root = g_hash_table_lookup(reader->roots_by_name, GUINT_TO_POINTER(index));
    if (reader->root)
        return;
    reader->root = g_new(struct hs_script_root, 1);
    *reader->root = (struct hs_script_root){index, kind, rank, g_array_new(false, false, sizeof(struct hs_reference))};
    g_hash_table_insert(reader->roots_by_name, GUINT_TO_POINTER(index), reader->root);
    g_ptr_array_add(reader->roots, reader->root);
}

void hs_reader_edge(struct hs_script_reader *reader, uint32_t target, uint32_t step)
{
    struct hs_reference edge = {target, step};
    if (reader->source == HS_NONE) {
        g_array_append_val(reader->root->edges, edge);
    } else if (reader->edges->len < HS_MAX_EDGES) {
        g_array_append_val(reader->edges, edge);
        hs_reader_block(reader, reader->source)->edge_count++;
    }
}

void hs_reader_refer(struct hs_script_reader *reader, uint64_t address, uint32_t step)
{
    uint32_t object = hs_reader_object(reader, address);
    if (object != HS_NONE)
        hs_reader_edge(reader, object, step);
}

void hs_reader_refer_all(struct hs_script_reader *reader, uint64_t address, uint64_t count, uint32_t step)
{
    count = count ? hs_reader_fit(reader, address, count, HS_WORD) : 0;
    for (uint64_t i = 0; i < count; i++)
        hs_reader_refer(reader, hs_reader_word(reader, address + i * HS_WORD), step);
}

void hs_reader_own(struct hs_script_reader *reader, uint64_t address)
{
    uint32_t block = hs_heap_find(reader->heap, address);
    if (block == HS_NONE || hs_reader_block(reader, block)->is_object)
        return;
    struct hs_script_block *buffer = hs_reader_block(reader, block);
    if (!buffer->type)
        buffer->type = reader->source == HS_NONE ? HS_TYPE_INTERNAL : hs_reader_block(reader, reader->source)->type;
    hs_reader_edge(reader, block, HS_STEP_NONE);
}

void hs_reader_guess(struct hs_script_reader *reader, uint64_t word, uint32_t step)
{
    uint32_t block = hs_heap_find(reader->heap, word);
    if (block == HS_NONE || block == reader->source)
        return;
    if (hs_reader_address(reader, block) == word)
        hs_reader_edge(reader, block, step | HS_STEP_GUESSED);
    else if (!hs_reader_block(reader, block)->is_object)
        hs_reader_edge(reader, block | HS_EDGE_DOUBTFUL, step);
}

void hs_reader_guess_all(struct hs_script_reader *reader, struct hs_area range)
{
    for (struct hs_cursor at = hs_cursor_over(range); hs_snapshot_next(reader->heap->snapshot, &at);)
        hs_reader_guess(reader, at.value, HS_STEP_NONE);
}
