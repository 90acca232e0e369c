#include "exporter/formats/dump_rows.h"

#include <math.h>

#include "exporter/formats/pprof.h"

struct hs_dump hs_dump_start(const struct hs_input *input, const char *producer)
{
    return (struct hs_dump){
        .name = input->name,
        .producer = producer,
        .lines = {input->text, 0},
        .profile = hs_profile_new(),
        .addresses = g_array_new(FALSE, FALSE, sizeof(uint64_t)),
        .stack = g_array_new(FALSE, FALSE, sizeof(uint32_t)),
        .locations = g_hash_table_new(NULL, NULL),
    };
}

void hs_dump_clear(struct hs_dump *dump)
{
    hs_profile_free(dump->profile);
    g_array_unref(dump->addresses);
    g_array_unref(dump->stack);
    g_hash_table_unref(dump->locations);
}

bool hs_dump_refuse_line(const struct hs_dump *dump, const char *expected, GError **error)
{
    return hs_fail(error, "%s: line %zu is not %s of a %s heap dump%s", dump->name, dump->lines.number, expected,
                   dump->producer, *dump->lines.rest ? "" : "; the file seems to be cut short");
}

void hs_dump_set_period(struct hs_dump *dump, uint64_t period)
{
    struct hs_profile *profile = dump->profile;
    profile->period_type =
        (struct hs_value_type){hs_profile_string(profile, "space"), hs_profile_string(profile, "bytes")};
    profile->period = (int64_t)MAX(period, 1);
}

bool hs_dump_read_stack(struct hs_dump *dump, const char *text, GError **error)
{
    g_array_set_size(dump->stack, 0);
    for (uint64_t address; hs_take_number(&text, 16, &address);) {
        if (dump->stack->len == HS_STACK_DEPTH_LIMIT)
            return hs_fail(error, "%s: line %zu: the stack is deeper than the limit of %d frames", dump->name,
                           dump->lines.number, HS_STACK_DEPTH_LIMIT);
        uint32_t location = GPOINTER_TO_UINT(g_hash_table_lookup(dump->locations, GSIZE_TO_POINTER(address))) - 1;
        if (location == HS_NONE) {
            location = g_array_append_val(dump->addresses, address)->len - 1;
            g_hash_table_insert(dump->locations, GSIZE_TO_POINTER(address), GUINT_TO_POINTER(location + 1));
        }
        g_array_append_val(dump->stack, location);
    }
    return !*text || hs_dump_refuse_line(dump, "a row", error);
}

/* Fills `type` and the one after it. A row's blocks count as being of its mean size, which is all that it tells. */
static bool set_values(struct hs_profile *profile, struct hs_sample *sample, uint32_t type, struct hs_amount amount)
{
    if (amount.objects == 0)
        return amount.bytes == 0;
    const uint64_t seen[] = {amount.objects, amount.bytes};
    bool exact = profile->period <= 1 || amount.bytes == 0;
    double chance = exact ? 1 : 1 - exp(-(double)amount.bytes / (double)amount.objects / (double)profile->period);
    for (uint32_t i = 0; i < G_N_ELEMENTS(seen); i++) {
        double estimate = (double)seen[i] * (1 / chance);
        if (!(estimate < 0x1p63))
            return false;
        sample->values[type + i] = exact ? (int64_t)seen[i] : (int64_t)estimate;
        hs_sample_set_variance(profile, sample, type + i, estimate * estimate * (1 - chance) / (double)amount.objects);
    }
    return true;
}

bool hs_dump_add_row(struct hs_dump *dump, const char *heap, const struct hs_amount *amounts, GError **error)
{
    struct hs_profile *profile = dump->profile;
    const uint32_t *stack = hs_profile_add_stack(profile, (const void *)dump->stack->data, dump->stack->len);
    struct hs_sample *sample = hs_profile_add_sample(profile, stack, dump->stack->len);
    sample->heap = hs_profile_string(profile, heap);
    for (uint32_t type = 0; type < profile->type_count; type += 2)
        if (!set_values(profile, sample, type, amounts[type / 2]))
            return hs_fail(error, "%s: line %zu: its bytes do not fit its number of blocks", dump->name,
                           dump->lines.number);
    return true;
}
