#include "exporter/render/churn.h"

#include <math.h>

#include "exporter/base/text.h"
#include "exporter/render/markup.h"
#include "exporter/render/site.h"

enum { MOST_SITES = 10 };

struct churn {
    const struct hs_named_stack *stack; /* one that allocated much */
    double allocated, blocks, live;
    bool leaks;
};

static double freed_by(const struct churn *churn)
{
    return churn->leaks ? 0 : churn->allocated - churn->live;
}

static int compare_churn(gconstpointer left, gconstpointer right)
{
    return (freed_by(left) < freed_by(right)) - (freed_by(left) > freed_by(right));
}

static double value_of(const struct hs_sample *sample, uint32_t type)
{
    return type == HS_NONE ? 0 : (double)sample->values[type];
}

/* By site, the one that freed most first. */
static GArray *measure_churn(const struct hs_profile *profile, const struct hs_bands *bands)
{
    uint32_t allocated = hs_profile_find_type(profile, "alloc_space"),
             live = hs_profile_find_type(profile, "inuse_space");
    uint32_t blocks = hs_profile_find_type(profile, "alloc_objects");
    g_autofree uint32_t *stacks = hs_stacks_add(bands->stacks, profile);
    GArray *sites = g_array_new(false, true, sizeof(struct churn));
    g_array_set_size(sites, hs_codes_count(hs_stacks_codes(bands->stacks)));
    for (uint32_t i = 0; i < profile->sample_count; i++) {
        const struct hs_sample *sample = &profile->samples[i];
        const struct hs_named_stack *stack = hs_stacks_at(bands->stacks, stacks[i]);
        if (!stack->depth)
            continue;
        struct churn *churn = &g_array_index(sites, struct churn, stack->code->index);
        if (!churn->stack || value_of(sample, allocated) > churn->allocated)
            churn->stack = stack;
        churn->allocated += value_of(sample, allocated);
        churn->blocks += value_of(sample, blocks);
        churn->live += fmax(0, value_of(sample, live));
        churn->leaks |= g_hash_table_contains(bands->leaks, GUINT_TO_POINTER(stacks[i]));
    }
    g_array_sort(sites, compare_churn);
    guint count = 0;
    while (count < MIN(sites->len, MOST_SITES) && freed_by(&g_array_index(sites, struct churn, count)) > 0)
        count++;
    return g_array_set_size(sites, count);
}

void hs_section_churn(GString *page, const struct hs_profile *profile, const struct hs_bands *bands)
{
    static const char *const columns[] = {"Freed", "A second", "Blocks allocated", "Mean block", "Still live"};
    g_autoptr(GArray) sites = measure_churn(profile, bands);
    double seconds = (double)hs_profile_fact_number(profile, "elapsed", 0) / 1e9;
    hs_markup(page, "<h2>Sites that churn most</h2>\n<p class=\"faint\">%s in the first %s.%s</p>\n",
              sites->len ? "What was allocated and freed again" : "Nothing that was sampled was freed",
              hs_format_seconds(seconds).text, g_hash_table_size(bands->leaks) ? " Sites that leak are left out." : "");
    if (sites->len == 0)
        return;
    hs_markup(page, "<table class=\"churn rows\">\n<tr><th>Site</th><th></th>");
    for (size_t i = 0; i < G_N_ELEMENTS(columns); i++)
        hs_markup(page, "<th class=\"number\">%s</th>", columns[i]);
    hs_markup(page, "</tr>\n");
    const struct churn *first = &g_array_index(sites, struct churn, 0);
    for (const struct churn *churn = first; churn < first + sites->len; churn++) {
        hs_markup(page, "<tr><td class=\"wide\">");
        hs_markup_site(page, &(struct hs_site_button){churn->stack->code, churn->stack->line, .heap = ""});
        hs_markup(page, "</td><td class=\"meter\"><i style=\"width: %g%%\"></i></td>",
                  100 * freed_by(churn) / freed_by(first));
        const struct hs_short_text cells[G_N_ELEMENTS(columns)] = {
            hs_format_bytes(freed_by(churn)),
            hs_format_bytes(freed_by(churn) / fmax(seconds, 1e-3)),
            hs_format_value(hs_round(churn->blocks), "count"),
            hs_format_bytes(churn->allocated / fmax(churn->blocks, 1)),
            hs_format_bytes(churn->live),
        };
        for (size_t i = 0; i < G_N_ELEMENTS(cells); i++)
            hs_markup(page, "<td class=\"number\" data-label=\"%s\">%s</td>", columns[i], cells[i].text);
        hs_markup(page, "</tr>\n");
    }
    hs_markup(page, "</table>\n");
}
