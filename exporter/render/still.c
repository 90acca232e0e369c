#include "exporter/render/still.h"

#include <math.h>
#include <string.h>

#include "exporter/analysis/estimate.h"
#include "exporter/analysis/site/frames.h"
#include "exporter/base/text.h"
#include "exporter/render/assets.h"
#include "exporter/render/markup.h"
#include "exporter/render/tree.h"

/* In pixels. */
enum { WIDTH = 1200, MARGIN = 16, TITLE = 38, LINE = 18, ROW = 20, PADDING = 5 };
enum { LEAST_LABEL = 3, LINE_COLUMNS = 160, MOST_BOXES = 2000, THIN_ROWS = 3 };
#define LETTER 7.25 /* of a 12 px monospace font */
#define LEAST_LABELLED (2 * PADDING + LEAST_LABEL * LETTER)
#define LEAST_READABLE (2 * PADDING + 12 * LETTER)
#define THIN_SHARE 0.25
#define NARROWEST 0.5

struct still {
    GString *page;
    const struct hs_graph *graph;
    struct hs_tree tree;
    struct hs_amounts total;
    const char *unit;
    unsigned top; /* of the first row */
};

static struct hs_short_text format(const struct still *still, double value)
{
    return hs_format_value(hs_round(value), still->unit);
}

static char *format_amount(const struct still *still, const struct hs_amounts *amounts)
{
    double change = amounts->after - amounts->before;
    return g_strconcat(still->tree.is_signed && change > 0 ? "+" : "", format(still, change).text, NULL);
}

/* "new" or "gone" for what only one side of a diff has, and otherwise NULL. */
static const char *fate_of(const struct still *still, const struct hs_amounts *amounts)
{
    if (still->graph->moment_count < 2 || amounts->before == amounts->after)
        return NULL;
    return amounts->before == 0 ? "new" : amounts->after == 0 ? "gone" : NULL;
}

static const char *root_name(const struct still *still)
{
    return still->graph->is_selection ? "the selection" : "all";
}

/* Where the text is too long for its columns, it ends in an ellipsis. */
static char *fit(const char *text, unsigned columns)
{
    g_autofree char *printable = hs_printable(text);
    const char *cut = printable;
    unsigned used = 0;
    for (const char *at = printable; *at; at = g_utf8_next_char(at)) {
        if (used < columns)
            cut = at;
        used += g_unichar_iswide(g_utf8_get_char(at)) ? 2 : 1;
        if (used > columns)
            return g_strdup_printf("%.*s…", (int)(cut - printable), printable);
    }
    return g_steal_pointer(&printable);
}

static const char *without_qualifiers(const char *name)
{
    const char *last = name;
    for (const char *at = name; *at && *at != ' '; at++)
        if (at[1] && (*at == '/' || (*at == ':' && at > name && at[-1] == ':')))
            last = at + 1;
    return last;
}

static void draw_label(const struct still *still, const struct hs_box *box, const char *name, double x, double width)
{
    if (width < LEAST_LABELLED)
        return;
    unsigned columns = (unsigned)((width - 2 * PADDING) / LETTER), y = still->top + box->depth * ROW + 14;
    g_autofree char *brief = hs_shorten_name(name);
    g_autofree char *label = fit(g_utf8_strlen(brief, -1) > columns ? without_qualifiers(brief) : brief, columns);
    const char *fate = fate_of(still, &box->amounts);
    g_autofree char *change = format_amount(still, &box->amounts);
    g_autofree char *amount = fate ? g_strconcat(fate, " ", change, NULL) : g_strdup(change);
    hs_markup(still->page, "<text x=\"%g\" y=\"%u\">%s</text>", x + PADDING, y, label);
    if (g_utf8_strlen(brief, -1) + strlen(amount) + 2 <= columns && !strchr(label, '\\'))
        hs_markup(still->page, "<text class=\"amount\" x=\"%g\" y=\"%u\">%s</text>", x + width - PADDING, y, amount);
}

static void draw_hover_text(const struct still *still, const struct hs_box *box, const char *name)
{
    const struct hs_amounts *amounts = &box->amounts;
    g_autofree char *amount = format_amount(still, amounts);
    hs_markup(still->page, "<title>%s (%s, ", name, amount);
    if (still->graph->moment_count > 1)
        hs_markup(still->page, "from %s to %s)", format(still, amounts->before).text,
                  format(still, amounts->after).text);
    else
        hs_markup(still->page, "%g%%)", 100 * amounts->width / still->total.width);
    if (amounts->variance > 0 && !still->tree.is_signed) {
        struct hs_interval interval =
            hs_estimate_interval((struct hs_estimate){hs_round(amounts->after), amounts->variance, amounts->sampled});
        hs_markup(still->page, "\n95%% interval: %s to %s", hs_format_value(interval.low, still->unit).text,
                  hs_format_value(interval.high, still->unit).text);
    }
    const struct hs_graph_frame *frame = box->frame == HS_NONE ? NULL : hs_graph_frame(still->graph, box->frame);
    const char *file = frame ? still->graph->files.strings->pdata[frame->file] : "";
    if (*file && frame->line)
        hs_markup(still->page, "\n%s:%u", file, frame->line);
    else if (*file)
        hs_markup(still->page, "\n%s", file);
    hs_markup(still->page, "</title>");
}

static const char *colour_of_change(const struct still *still, const struct hs_amounts *amounts)
{
    static const char *const colours[2][4] = {{"shrank0", "shrank1", "shrank2", "shrank3"},
                                              {"grew0", "grew1", "grew2", "grew3"}};
    double change = amounts->after - amounts->before;
    if (change == 0)
        return "same";
    bool is_noise = fabs(change) < HS_DEVIATIONS_95 * sqrt(amounts->variance);
    if (!is_noise && fate_of(still, amounts))
        return fate_of(still, amounts);
    return colours[change > 0][is_noise ? 0 : MIN(3, 1 + (int)(3 * fabs(change) / amounts->width))];
}

/* Neighbours differ a little in shade, and a function keeps its shade from picture to picture. */
static const char *colour_of_code(enum hs_code_kind kind, const char *name)
{
    static const char *const colours[][3] = {
        [HS_CODE_USER] = {"user0", "user1", "user2"},
        [HS_CODE_LIBRARY] = {"library0", "library1", "library2"},
        [HS_CODE_RUNTIME] = {"runtime0", "runtime1", "runtime2"},
        [HS_CODE_ALLOCATOR] = {"runtime0", "runtime1", "runtime2"},
    };
    return colours[kind][g_utf8_strlen(name, -1) % 3];
}

static void draw_box(const struct still *still, const struct hs_box *box)
{
    const struct hs_graph_frame *frame = box->frame == HS_NONE ? NULL : hs_graph_frame(still->graph, box->frame);
    const char *name = frame ? still->graph->names.strings->pdata[frame->name] : root_name(still);
    const char *colour = still->tree.is_signed ? colour_of_change(still, &box->amounts)
                                               : colour_of_code(frame ? frame->kind : HS_CODE_RUNTIME, name);
    double scale = (WIDTH - 2 * MARGIN) / still->total.width;
    double x = MARGIN + box->left * scale, width = box->amounts.width * scale;
    hs_markup(still->page, "<g class=\"frame\">");
    draw_hover_text(still, box, name);
    hs_markup(still->page, "<rect class=\"%s\" x=\"%g\" y=\"%u\" width=\"%g\" height=\"%u\" rx=\"2\"/>", colour, x,
              still->top + box->depth * ROW, width > 3 ? width - 1 : width, ROW - 1);
    draw_label(still, box, name, x, width);
    hs_markup(still->page, "</g>\n");
}

static void draw_legend(const struct still *still)
{
    static const struct key {
        const char *colour, *meaning;
    } code[] = {{"user1", "your code"}, {"library1", "libraries"}, {"runtime1", "runtime"}},
      change[] = {{"grew3", "grew"}, {"same", "unchanged"}, {"shrank3", "shrank"}, {"new", "new"}, {"gone", "gone"}};
    double x = WIDTH - MARGIN;
    for (size_t i = still->graph->moment_count > 1 ? G_N_ELEMENTS(change) : G_N_ELEMENTS(code); i-- > 0;) {
        const struct key *key = still->tree.is_signed ? &change[i] : &code[i];
        x -= 32 + 7.2 * (double)strlen(key->meaning);
        hs_markup(still->page,
                  "<rect class=\"%s\" x=\"%g\" y=\"19\" width=\"12\" height=\"12\" rx=\"3\"/>"
                  "<text class=\"remark\" x=\"%g\" y=\"30\">%s</text>\n",
                  key->colour, x + 8, x + 26, key->meaning);
    }
}

/* Where a line that starts at `text` ends: after a word, if it has more than one. */
static const char *end_of_line(const char *text)
{
    const char *at = text, *space = NULL;
    for (unsigned used = 0; *at && used < LINE_COLUMNS; at = g_utf8_next_char(at)) {
        used += g_unichar_iswide(g_utf8_get_char(at)) ? 2 : 1;
        space = *at == ' ' ? at : space;
    }
    return *at && space ? space + 1 : at;
}

/* Adds to the header, and moves the rows down. */
static void draw_paragraph(struct still *still, const char *text, bool is_note)
{
    g_autofree char *printable = hs_printable(text);
    unsigned top = still->top + (is_note ? PADDING : 0);
    still->top = top;
    for (const char *start = printable, *end; *start; start = end, still->top += LINE) {
        end = end_of_line(start);
        g_autofree char *line = g_strndup(start, (size_t)(end - start));
        hs_markup(still->page, "<text class=\"remark\" x=\"%u\" y=\"%u\">%s</text>\n",
                  MARGIN + (is_note ? 2 * PADDING : 0), still->top + 14, line);
    }
    if (is_note)
        hs_markup(still->page, "<rect class=\"warning\" x=\"%u\" y=\"%u\" width=\"3\" height=\"%u\"/>\n", MARGIN, top,
                  still->top - top);
}

static char *describe_total(const struct still *still)
{
    const struct hs_graph *graph = still->graph;
    g_autofree char *amount = format_amount(still, &still->total);
    GString *text = g_string_new(NULL);
    g_string_printf(text, "%s: %s", (const char *)graph->type_names->pdata[graph->default_type], amount);
    for (uint32_t moment = 0; graph->is_selection && moment < graph->moment_count; moment++) {
        double whole = g_array_index(graph->wholes, double, moment * graph->type_count + graph->default_type);
        g_string_append_printf(text, "%s%s", moment ? " → " : ", selected from ", format(still, whole).text);
    }
    return g_string_free(text, false);
}

static void draw_header(struct still *still, const char *title, const GPtrArray *remarks, const GPtrArray *notes)
{
    g_autofree char *short_title = fit(title, 64);
    g_autofree char *total = describe_total(still);
    g_autofree char *first = g_strjoin(" · ", total, remarks->len ? remarks->pdata[0] : NULL, NULL);
    hs_markup(still->page, "<text class=\"heading\" x=\"%u\" y=\"31\">%s</text>\n", MARGIN, short_title);
    if (still->tree.is_signed || !still->graph->shows_holders)
        draw_legend(still);
    draw_paragraph(still, first, false);
    for (guint i = 1; i < remarks->len; i++)
        draw_paragraph(still, remarks->pdata[i], false);
    for (guint i = 0; i < notes->len; i++)
        draw_paragraph(still, notes->pdata[i], true);
    still->top += 2 * PADDING;
}

/* Any label on the user's code is worth a row. A tower of library frames is so only if its names can be read. */
static bool is_telling(const struct still *still, const struct hs_box *box)
{
    bool is_own = still->graph->shows_holders || box->frame == HS_NONE ||
                  hs_graph_frame(still->graph, box->frame)->kind == HS_CODE_USER;
    return box->amounts.width * (WIDTH - 2 * MARGIN) >= (is_own ? LEAST_LABELLED : LEAST_READABLE) * still->total.width;
}

/* A few thin stacks must not add a screen of rows that tell nothing and are mostly empty. */
static uint32_t count_rows(const struct still *still)
{
    uint32_t rows = still->tree.depth + 1, full = 0;
    g_autofree double *widths = g_new0(double, rows);
    for (guint i = 0; i < still->tree.boxes->len; i++) {
        const struct hs_box *box = &g_array_index(still->tree.boxes, struct hs_box, i);
        widths[box->depth] += box->amounts.width;
        if (is_telling(still, box) || widths[box->depth] >= THIN_SHARE * still->total.width)
            full = MAX(full, box->depth + 1);
    }
    return MIN(rows, full + THIN_ROWS);
}

/* Gives the picture's height. */
static unsigned draw_rows(struct still *still)
{
    uint32_t rows = still->total.width > 0 ? count_rows(still) : 0;
    for (guint i = 0; i < still->tree.boxes->len; i++)
        if (g_array_index(still->tree.boxes, struct hs_box, i).depth < rows)
            draw_box(still, &g_array_index(still->tree.boxes, struct hs_box, i));
    still->top += rows * ROW;
    if (rows <= still->tree.depth)
        draw_paragraph(still,
                       rows ? "Narrow stacks go deeper than is drawn."
                            : "Nothing to draw: there are no samples of this type.",
                       false);
    return still->top + MARGIN;
}

void hs_still_open(GString *page, const struct hs_graph *graph, const char *title, const GPtrArray *remarks,
                   const GPtrArray *notes)
{
    struct hs_tree tree = hs_tree_build(graph, NARROWEST / WIDTH, MOST_BOXES);
    g_autoptr(GArray) boxes = tree.boxes;
    g_autoptr(GString) picture = g_string_new(NULL);
    struct still still = {picture,
                          graph,
                          tree,
                          g_array_index(boxes, struct hs_box, 0).amounts,
                          graph->type_units->pdata[graph->default_type],
                          TITLE};
    draw_header(&still, title, remarks, notes);
    unsigned height = draw_rows(&still);
    hs_markup(page,
              "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
              "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%u\" height=\"%u\" viewBox=\"0 0 %u %u\">\n"
              "<title>%s</title>\n",
              WIDTH, height, WIDTH, height, title);
    g_string_append_printf(page, "<style><![CDATA[\n%s]]></style>\n", hs_viewer_styles);
    /* Where scripts run, the viewer replaces the picture, so laying that out while the rest loads would be wasted. */
    hs_markup(page, "<script>document.documentElement.setAttribute(\"class\", \"scripted\");</script>\n");
    hs_markup(page, "<g id=\"still\">\n<rect class=\"paper\" width=\"%u\" height=\"%u\" rx=\"8\"/>\n", WIDTH, height);
    g_string_append_len(page, picture->str, (gssize)picture->len);
    hs_markup(page, "</g>\n");
}
