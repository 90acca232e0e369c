#include "exporter/store/output.h"

#include <errno.h>
#include <fcntl.h>

#include "exporter/base/clock.h"
#include "exporter/base/folder.h"
#include "exporter/store/thinning.h"

enum { BLOCK_BYTES = 4096, QUIET_SECONDS = 3600 };

struct hs_output *hs_output_new(const char *path, uint64_t keep_bytes)
{
    struct hs_output *output = g_new(struct hs_output, 1);
    *output = (struct hs_output){.path = g_strdup(path),
                                 .keep_bytes = keep_bytes,
                                 .said = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
    return output;
}

void hs_output_free(struct hs_output *output)
{
    g_hash_table_unref(output->said);
    g_free(output->path);
    g_free(output->fault);
    g_free(output);
}

/* A disk that hovers around full fails and recovers all day. */
void hs_output_say_once(struct hs_output *output, const char *message)
{
    guint now = (guint)(hs_now() / HS_SECOND) + 1, last = GPOINTER_TO_UINT(g_hash_table_lookup(output->said, message));
    if (!last || now - last > QUIET_SECONDS)
        hs_say("%s", message);
    g_hash_table_insert(output->said, g_strdup(message), GUINT_TO_POINTER(now));
}

static void set_fault(struct hs_output *output, const char *place_and_cause)
{
    g_free(output->fault);
    output->fault = g_strdup_printf("cannot write profiles to %s; heapsip keeps trying", place_and_cause);
    hs_output_say_once(output, output->fault);
}

static int open_out(struct hs_output *output)
{
    int out = hs_folder_open(output->path, 0, NULL);
    if (out < 0) {
        g_autoptr(GError) error = NULL;
        out = hs_folder_open(output->path, HS_FOLDER_CREATE, &error);
        g_autofree char *remade = g_strdup_printf("%s was deleted; it is made again for new profiles", output->path);
        if (error)
            set_fault(output, error->message);
        else if (output->existed && !output->fault)
            hs_output_say_once(output, remade);
        output->surveyed = false;
    }
    output->existed = out >= 0;
    return out;
}

static void set_fault_from_errno(struct hs_output *output)
{
    g_autofree char *cause = g_strdup_printf("%s: %s", output->path, g_strerror(errno));
    set_fault(output, cause);
}

void hs_output_prepare(struct hs_output *output)
{
    g_auto(hs_descriptor) out = open_out(output);
    if (out >= 0 && faccessat(out, ".", W_OK, AT_EACCESS) != 0)
        set_fault_from_errno(output);
}

/* Thins a tenth below the cap, so as to count the folder rarely; but counts now and then, as others write too. */
static void make_room(struct hs_output *output, int out, const char *folder_name, uint64_t size)
{
    uint64_t needed = (size + BLOCK_BYTES - 1) / BLOCK_BYTES * BLOCK_BYTES, keep = output->keep_bytes;
    uint64_t room = keep - MIN(keep, needed + BLOCK_BYTES); /* the output folder takes a block too */
    if (room == 0) {
        g_autofree char *message = g_strdup_printf("--keep (%s) is too small for one profile; only the newest is kept",
                                                   hs_format_bytes((double)keep).text);
        hs_output_say_once(output, message);
    }
    if (!output->surveyed || output->used > room || output->unsurveyed > keep / 10) {
        output->used = hs_thin(out, folder_name, room, room - room / 10);
        output->unsurveyed = 0;
        output->surveyed = true;
    }
    output->used += needed;
    output->unsurveyed += needed;
}

char *hs_output_write(struct hs_output *output, const char *folder_name, enum hs_view view, uint32_t sequence,
                      enum hs_reason reason, GBytes *bytes)
{
    g_auto(hs_descriptor) out = open_out(output);
    if (out < 0)
        return NULL;
    g_auto(hs_descriptor) shelf = hs_shelf_open(out, folder_name, view, false);
    if (shelf < 0) {
        output->used += (view + 1) * BLOCK_BYTES;
        shelf = hs_shelf_open(out, folder_name, view, true);
    }
    struct hs_short_text name = hs_profile_file_name(sequence, reason);
    if (shelf >= 0)
        make_room(output, out, folder_name, g_bytes_get_size(bytes));
    if (shelf < 0 || !hs_shelf_store(shelf, name.text, bytes)) {
        set_fault_from_errno(output);
        hs_shelf_remove_empty(out, folder_name);
        return NULL;
    }
    g_clear_pointer(&output->fault, g_free);
    return g_build_filename(output->path, folder_name, view == HS_VIEW_HEAPS ? "" : HS_MAPPINGS_FOLDER, name.text,
                            NULL);
}

void hs_output_delete(struct hs_output *output, const char *folder_name, enum hs_view view, uint32_t sequence,
                      enum hs_reason reason)
{
    g_auto(hs_descriptor) out = hs_folder_open(output->path, 0, NULL);
    g_auto(hs_descriptor) shelf = hs_shelf_open(out, folder_name, view, false);
    unlinkat(shelf, hs_profile_file_name(sequence, reason).text, 0);
}

GArray *hs_output_list(struct hs_output *output, const char *folder_name, enum hs_view view)
{
    g_auto(hs_descriptor) out = hs_folder_open(output->path, 0, NULL);
    g_auto(hs_descriptor) shelf = hs_shelf_open(out, folder_name, view, false);
    return hs_shelf_list(shelf);
}
