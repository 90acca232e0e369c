#include "exporter/analysis/verdict/past.h"

#include <math.h>

/* Every choice among the fastest sites is tried. Slower ones are too small to show in the size of the process. */
enum { MOST_WEIGHED = 10 };

/* Bytes a second. */
struct pace {
    double rate, variance;
};

static int by_rate(gconstpointer left, gconstpointer right)
{
    double first = (*(struct hs_suspect *const *)left)->rate, second = (*(struct hs_suspect *const *)right)->rate;
    return (first < second) - (first > second);
}

static struct pace pace_of(struct hs_suspect *const *sites, unsigned choice)
{
    struct pace sum = {0};
    for (; choice; choice &= choice - 1) {
        sum.rate += sites[__builtin_ctz(choice)]->rate;
        sum.variance += pow(sites[__builtin_ctz(choice)]->deviation, 2);
    }
    return sum;
}

/* How badly these sites account for the growth. Blocks bring overhead with them, so too little is the smaller fault. */
static double misfit(struct pace sites, double growth)
{
    double error = fmin(HS_LIKELY * sqrt(sites.variance), HS_COMPARABLE * sites.rate);
    double gap = fabs(sites.rate - growth) - error - HS_SIZE_SLACK * growth;
    return fmax(0, gap) * (sites.rate < growth ? HS_COMPARABLE : 1);
}

static void clear(struct hs_suspect *site)
{
    site->kind = HS_FINDING_STEADY;
    site->growth.pattern = HS_PATTERN_NONE;
    site->past = HS_PAST_REPLACED;
}

/* `growth` is the process's, in bytes a second. It `is_steady` if it would pass for a leak by itself. */
static void share_growth(struct hs_suspect *const *sites, unsigned count, double growth, bool is_steady)
{
    unsigned all = (1U << count) - 1, in_some = 0, in_each = all;
    double best = INFINITY;
    if (growth >= HS_MOST_OF * pace_of(sites, all).rate)
        return;
    for (unsigned choice = 0; choice <= all; choice++)
        best = fmin(best, misfit(pace_of(sites, choice), growth));
    for (unsigned choice = 0; choice <= all; choice++) {
        if (misfit(pace_of(sites, choice), growth) <= best) {
            in_some |= choice;
            in_each &= choice;
        }
    }
    double left = growth - pace_of(sites, in_some).rate;
    for (unsigned i = 0; i < count; i++) {
        struct hs_suspect *site = sites[i];
        if (in_some >> i & 1) {
            site->past = in_each >> i & 1 ? HS_PAST_NO_PART : HS_PAST_DOUBTFUL;
        } else if (is_steady && left >= fmax(HS_COMPARABLE * growth, HS_NET_GROWTH * site->rate) && left < site->rate) {
            site->past = HS_PAST_PARTLY;
            site->deviation *= left / site->rate;
            site->rate = left;
            left = 0;
        } else if (is_steady && left >= fmax(HS_COMPARABLE * growth, HS_CREEP * site->rate) && left < site->rate) {
            site->past = HS_PAST_DOUBTFUL;
            site->kind = HS_FINDING_TOO_SHORT;
            left = 0;
        } else {
            clear(site);
        }
    }
}

/* The bytes that a line through the levels adds in a whole history. Unlike the floor, it does not rise with noise. */
static double fitted_pace(const double *level, unsigned start)
{
    double middle = (start + HS_TICKS) / 2.0, products = 0, squares = 0;
    for (unsigned tick = start; tick <= HS_TICKS; tick++) {
        products += (tick - middle) * level[tick];
        squares += pow(tick - middle, 2);
    }
    return products / squares * HS_TICKS;
}

/* The process has grown, since attaching, by all that the sites hold. So nothing earlier need have gone, and a leak
 * may be filling what a later spike has left free. */
static bool has_room_for_all(const struct hs_timeline *heaps)
{
    double gained = heaps->footprints[HS_VIEW_HEAPS].level[HS_TICKS] - heaps->earlier;
    return heaps->earlier > 0 && gained >= HS_LEAST_RESIDENT_RISE + HS_MOST_OF * heaps->trail[HS_TICKS];
}

static void weigh_sites(struct hs_suspect **sites, guint count, const struct hs_footprint *footprint, double taken)
{
    struct hs_curve curve = hs_curve_of_levels(footprint->level, NULL);
    struct hs_growth growth = hs_measure(&curve, MAX(sites[0]->growth.start, HS_WARM_UP_TICK));
    double pace = fmin(hs_pace(&growth), fitted_pace(footprint->level, growth.start));
    bool is_steady = growth.bytes >= HS_LEAST_RESIDENT_RISE &&
                     growth.windows[2] >= HS_FADING * HS_FADING * fmax(growth.windows[0], growth.windows[1]);
    share_growth(sites, MIN(count, MOST_WEIGHED), fmax(0, pace / footprint->seconds - taken), is_steady);
    /* If none of the fastest leaks, the process does not grow, and then neither do the others. */
    bool is_any_left = false;
    for (guint i = 0; i < count; i++) {
        if (i >= MOST_WEIGHED && !is_any_left)
            clear(sites[i]);
        is_any_left |= sites[i]->past != HS_PAST_REPLACED;
    }
}

/* `taken` is the growth that the leaks of the other view account for. Returns what those of this one add to RSS. */
static double weigh_view(struct hs_trial *trial, guint process, enum hs_view view, double taken)
{
    const struct hs_timeline *heaps = trial->processes[process].views[HS_VIEW_HEAPS];
    g_autoptr(GPtrArray) list = g_ptr_array_new();
    for (guint i = 0; i < trial->suspects->len; i++) {
        struct hs_suspect *site = &g_array_index(trial->suspects, struct hs_suspect, i);
        if (site->process == process && site->view == view && site->kind <= HS_FINDING_TOO_SHORT && site->rate > 0)
            g_ptr_array_add(list, site);
    }
    g_ptr_array_sort(list, by_rate);
    struct hs_suspect **sites = (struct hs_suspect **)list->pdata;
    if (!heaps || heaps->footprints[view].seconds < HS_WARM_UP * heaps->busy) {
        for (guint i = 0; i < list->len; i++)
            sites[i]->past = HS_PAST_UNMEASURED;
    } else if (list->len && !(view == HS_VIEW_HEAPS && taken == 0 && has_room_for_all(heaps))) {
        weigh_sites(sites, list->len, &heaps->footprints[view], taken);
    }
    double resident = 0;
    for (guint i = 0; i < list->len; i++)
        if (sites[i]->kind == HS_FINDING_LEAK && !sites[i]->threads)
            resident += sites[i]->rate * hs_resident_share(trial, sites[i]);
    return resident;
}

void hs_weigh_against_past(struct hs_trial *trial)
{
    for (guint i = 0; i < trial->count; i++) {
        struct hs_timeline *const *views = trial->processes[i].views;
        const struct hs_timeline *any = views[HS_VIEW_HEAPS] ?: views[HS_VIEW_MAPPINGS];
        if (any && any->is_attached)
            weigh_view(trial, i, HS_VIEW_HEAPS, weigh_view(trial, i, HS_VIEW_MAPPINGS, 0));
    }
}
