#include "tools/suggest.h"

#include <stdbool.h>
#include <string.h>

enum { LONGEST_WORD = 40 };

static bool same_letter(char left, char right)
{
    return g_ascii_tolower(left) == g_ascii_tolower(right);
}

/* The fewest letters added, left out, replaced or swapped with their neighbour. */
static size_t edit_distance(const char *left, const char *right)
{
    size_t rows = MIN(strlen(left), LONGEST_WORD), columns = MIN(strlen(right), LONGEST_WORD);
    size_t edits[LONGEST_WORD + 1][LONGEST_WORD + 1];
    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            size_t best = i + j;
            if (i && j)
                best = MIN(MIN(edits[i - 1][j], edits[i][j - 1]) + 1,
                           edits[i - 1][j - 1] + !same_letter(left[i - 1], right[j - 1]));
            if (i > 1 && j > 1 && same_letter(left[i - 1], right[j - 2]) && same_letter(left[i - 2], right[j - 1]))
                best = MIN(best, edits[i - 2][j - 2] + 1);
            edits[i][j] = best;
        }
    }
    return edits[rows][columns];
}

const char *hs_suggest(const char *typed, const GPtrArray *names)
{
    size_t length = strlen(typed);
    size_t least = MAX(1, (length + 1) / 3) + 1;
    const char *closest = NULL, *begun = NULL;
    for (guint i = 0; i < names->len; i++) {
        const char *name = names->pdata[i];
        size_t distance = edit_distance(typed, name);
        if (distance < least) {
            least = distance;
            closest = name;
        }
        if (!begun && length >= 3 && g_ascii_strncasecmp(name, typed, length) == 0)
            begun = name;
    }
    return closest && (least <= 1 || !begun) ? closest : begun;
}
