/* The capture of a dead process. */
#include "exporter/base/text.h"
#include "exporter/holders/heaps/allocators.h"
#include "exporter/holders/live/capture.h"
#include "exporter/holders/process/core_copy.h"

enum { MOST_NAMED_FILES = 3, MOST_BLOCKS_PER_BYTE = 1 };

/* "a, b and 2 more", or NULL if there is none. */
static char *list_missing_files(const struct hs_images *images)
{
    g_autoptr(GString) text = g_string_new("");
    unsigned count = 0;
    for (guint i = 0; i < images->all->len; i++) {
        const struct hs_loaded *image = hs_loaded_at(images, i);
        if (!image->file && !image->is_profiler && count++ < MOST_NAMED_FILES)
            g_string_append_printf(text, "%s%s", count > 1 ? ", " : "", image->name);
    }
    if (count > MOST_NAMED_FILES)
        g_string_append_printf(text, " and %u more", count - MOST_NAMED_FILES);
    return count ? g_strdup_printf(
                       "No file of the same build was found for %s. Give the program with --exe, and a folder "
                       "with the libraries with --symbols.",
                       text->str)
                 : NULL;
}

static void note_cut(struct hs_capture *capture)
{
    const struct hs_core *core = capture->core;
    capture->result->cut = true;
    hs_holders_note(
        capture->result,
        "The core is cut: it has %s of %s%s. Blocks in the lost part are in no row, and what only that part "
        "points to shows as unreachable.",
        hs_format_bytes((double)core->size).text, hs_format_bytes((double)core->whole_size).text,
        core->threads->len ? "" : ", and none of its threads");
}

static void start_heap(struct hs_capture *capture)
{
    g_clear_pointer(&capture->heap, hs_heap_free);
    hs_capture_start_heap(capture);
    /* A damaged core may claim any number. */
    capture->heap->most_blocks =
        (uint32_t)MIN(capture->heap->most_blocks, capture->snapshot->copied * MOST_BLOCKS_PER_BYTE);
}

/* There is no second copy to be had, so glibc's chunks are then taken as far as they join up. */
static bool find_blocks(struct hs_capture *capture, GError **error)
{
    bool is_cut = hs_core_is_cut(capture->core);
    g_autoptr(GError) cause = NULL;
    start_heap(capture);
    bool known = hs_check_allocators(capture->images, &cause);
    if (known && hs_walk_heaps(capture->heap, &cause) && !capture->heap->overflowed)
        return true;
    if (capture->heap->overflowed)
        return hs_fail(error, "it has more than %u blocks, and there is no room for their graph",
                       capture->heap->most_blocks);
    start_heap(capture);
    if (known && (is_cut || cause->code != HS_ERROR_USAGE) && hs_walk_remains(capture->heap)) {
        g_autofree char *reason =
            is_cut ? g_strdup("what is left of malloc's own records is not enough")
                   : g_strdup_printf("%s, so the heap is corrupt or was being changed", cause->message);
        hs_holders_note(capture->result,
                        "The blocks were not checked against malloc's totals: %s. Some may be missing, "
                        "and some freed ones may count as used.",
                        reason);
        return true;
    }
    if (is_cut)
        return hs_fail(
            error, "is cut, at %s of %s, and too little of its allocator's records is left to find any block",
            hs_format_bytes((double)capture->core->size).text, hs_format_bytes((double)capture->core->whole_size).text);
    g_propagate_error(error, g_steal_pointer(&cause));
    return false;
}

static bool fill(struct hs_capture *capture, const char *program, GError **error)
{
    struct hs_core *core = capture->core = hs_core_open(capture->origin, error);
    if (!core || !(capture->images = hs_images_open_core(core, program, error)) ||
        !(capture->snapshot = hs_snapshot_of_core(core, &capture->allowance, error)))
        return hs_capture_fail(capture, error);
    hs_allowance_enforce(&capture->allowance);
    g_autofree char *file = g_path_get_basename(capture->origin);
    g_autofree char *subject =
        core->pid ? g_strdup_printf("%s (pid %d, in %s)", core->name, core->pid, file) : g_strdup(file);
    capture->result = hs_holders_new(subject);
    capture->result->copied_bytes = capture->snapshot->copied;
    if (hs_core_is_cut(core))
        note_cut(capture);
    g_autofree char *missing = list_missing_files(capture->images);
    if (missing)
        hs_holders_note(capture->result, "%s", missing);
    if (find_blocks(capture, error))
        return true;
    hs_capture_fail(capture, error);
    if (missing && error && *error) {
        g_autofree char *cause = (*error)->message;
        (*error)->message = g_strconcat(cause, ". ", missing, NULL);
    }
    return false;
}

struct hs_capture *hs_capture_core(const char *path, const char *program, struct hs_scan_limits limits, GError **error)
{
    g_autoptr(hs_capture) capture = g_new0(struct hs_capture, 1);
    capture->origin = g_strdup(path);
    capture->allowance = hs_allowance_new(limits);
    return fill(capture, program, error) ? g_steal_pointer(&capture) : NULL;
}
