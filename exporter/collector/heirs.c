#include "exporter/collector/heirs.h"

#include <fcntl.h>
#include <unistd.h>

#include "exporter/base/clock.h"

#define SECOND ((int64_t)HS_SECOND)

struct estate {
    int descriptor;
    uint64_t family;
    int64_t since, next_look;
};

struct hs_heirs {
    GArray *estates;
    hs_heirs_listener *listener;
    void *context;
};

static void clear_estate(gpointer estate)
{
    close(((struct estate *)estate)->descriptor);
}

struct hs_heirs *hs_heirs_new(hs_heirs_listener *listener, void *context)
{
    struct hs_heirs *heirs = g_new(struct hs_heirs, 1);
    *heirs = (struct hs_heirs){g_array_new(false, false, sizeof(struct estate)), listener, context};
    g_array_set_clear_func(heirs->estates, clear_estate);
    return heirs;
}

void hs_heirs_free(struct hs_heirs *heirs)
{
    g_array_unref(heirs->estates);
    g_free(heirs);
}

void hs_heirs_add(struct hs_heirs *heirs, int descriptor, uint64_t family)
{
    int copy = hs_ledger_has_heirs(descriptor) ? fcntl(descriptor, F_DUPFD_CLOEXEC, 0) : -1;
    if (copy >= 0)
        g_array_append_vals(heirs->estates, &(struct estate){copy, family, hs_now(), 0}, 1);
}

/* The first looks come soon, since the parent itself may hold the ledger for a last moment. False if it is removed. */
static bool look_at(struct hs_heirs *heirs, guint index)
{
    struct estate *estate = &g_array_index(heirs->estates, struct estate, index);
    bool has_heirs = hs_ledger_has_heirs(estate->descriptor);
    struct hs_ledger_header header;
    if (hs_ledger_read_header(estate->descriptor, &header, NULL))
        heirs->listener(heirs->context, &header, !has_heirs);
    estate->next_look = hs_now() + CLAMP(hs_now() - estate->since, SECOND / 1000, SECOND);
    if (!has_heirs)
        g_array_remove_index_fast(heirs->estates, index);
    return has_heirs;
}

unsigned hs_heirs_look(struct hs_heirs *heirs, int64_t *next_look)
{
    for (guint i = heirs->estates->len; i-- > 0;) {
        const struct estate *estate = &g_array_index(heirs->estates, struct estate, i);
        if (estate->next_look > hs_now() || look_at(heirs, i))
            *next_look = MIN(*next_look, estate->next_look);
    }
    return heirs->estates->len;
}

unsigned hs_heirs_count(struct hs_heirs *heirs, uint64_t family)
{
    unsigned count = 0;
    for (guint i = heirs->estates->len; i-- > 0;)
        count += g_array_index(heirs->estates, struct estate, i).family == family && look_at(heirs, i);
    return count;
}
