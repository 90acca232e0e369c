/* What the text dumps share: rows of sampled blocks and bytes, over stacks of hexadecimal addresses. */
#ifndef HS_FORMATS_DUMP_ROWS_H
#define HS_FORMATS_DUMP_ROWS_H

#include "exporter/formats/format.h"
#include "exporter/formats/lines.h"

struct hs_amount {
    uint64_t objects, bytes;
};

/* Rows refer to locations that do not exist yet: the caller adds one for each of `addresses`, in order, at the end. */
struct hs_dump {
    const char *name, *producer; /* for errors */
    struct hs_lines lines;
    struct hs_profile *profile;
    GArray *addresses;     /* uint64_t, by location */
    GArray *stack;         /* the one last read */
    GHashTable *locations; /* address -> location + 1 */
};

struct hs_dump hs_dump_start(const struct hs_input *input, const char *producer);
void hs_dump_clear(struct hs_dump *dump);
typedef struct hs_dump hs_dump; /* for g_auto */
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(hs_dump, hs_dump_clear)

/* Fails with "line N is not EXPECTED of a PRODUCER heap dump". */
bool hs_dump_refuse_line(const struct hs_dump *dump, const char *expected, GError **error);
/* The mean distance between samples, in bytes; 0 or 1 if every block was recorded. Call it before adding rows. */
void hs_dump_set_period(struct hs_dump *dump, uint64_t period);
/* Reads `LEAF ... ROOT`, which must be all of `text`. */
bool hs_dump_read_stack(struct hs_dump *dump, const char *text, GError **error);
/* Adds a row over the last stack. `amounts` has one entry, as sampled, for each pair of the profile's types. */
bool hs_dump_add_row(struct hs_dump *dump, const char *heap, const struct hs_amount *amounts, GError **error);

#endif
