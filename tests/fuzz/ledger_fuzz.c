/* Whatever a host does to its ledger, it is refused or gives valid profiles under a harmless name.
 * The input is a list of changes to a valid ledger, since random bytes would never get past the checks. */
#include "exporter/formats/pprof.h"
#include "exporter/ledger/process.h"
#include "exporter/store/names.h"
#include "tests/support/forged_ledger.h"

enum { SET_BYTE, FILL_WORD, SEAL, CUT, CHANGE_KINDS };

/* Gives the size of the file. */
static size_t apply_changes(struct forged_ledger *ledger, const uint8_t *data, size_t size)
{
    size_t file_size = sizeof *ledger;
    for (; size >= 4; data += 4, size -= 4) {
        size_t offset = (size_t)(data[1] << 8 | data[2]) % sizeof *ledger;
        int kind = data[0] % CHANGE_KINDS;
        if (kind == SET_BYTE)
            ((uint8_t *)ledger)[offset] = data[3];
        else if (kind == FILL_WORD)
            memset((uint8_t *)ledger + offset / 8 * 8, data[3], 8);
        else if (kind == SEAL)
            seal_stack(ledger, data[3] % 2 ? FORGED_STACK : FORGED_MAPPING_STACK);
        else if (data[3] == 0)
            file_size = offset;
    }
    return file_size;
}

static void check_profile(const struct hs_profile *profile)
{
    g_autoptr(GBytes) bytes = hs_pprof_encode(profile, HS_PPROF_WHOLE);
    g_autoptr(GError) error = NULL;
    g_autoptr(hs_profile) back = hs_pprof_read(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), "it", &error);
    g_assert_no_error(error);
    for (uint32_t type = 0; type < back->type_count; type++) {
        int64_t total = 0;
        for (uint32_t i = 0; i < back->sample_count; i++) {
            g_assert_cmpint(back->samples[i].values[type], >=, 0);
            g_assert_false(__builtin_add_overflow(total, back->samples[i].values[type], &total));
        }
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct forged_ledger ledger;
    forge_ledger(&ledger);
    int file = store_ledger(&ledger, apply_changes(&ledger, data, size));
    g_autoptr(hs_symbols) symbols = hs_symbols_new();
    g_autoptr(hs_process) process = hs_process_open(file, symbols, NULL);
    if (!process)
        return 0;
    g_assert_true(hs_is_process_folder_name(process->folder_name));
    enum hs_mark_kind moment = size % (HS_NOW + 1);
    g_autoptr(hs_ledger_copy) copy = hs_ledger_read(process->descriptor, moment, NULL);
    for (enum hs_view view = 0; copy && view < HS_VIEW_COUNT; view++) {
        g_autoptr(hs_profile) profile = hs_process_profile(process, copy, moment, view, HS_REASON_FAILURE, NULL);
        check_profile(profile);
    }
    return 0;
}
