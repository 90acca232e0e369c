/* Text as people save it, a line at a time. */
#ifndef HS_FORMATS_LINES_H
#define HS_FORMATS_LINES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct hs_lines {
    char *rest;    /* NUL-terminated; it is cut up in place */
    size_t number; /* of the line last given, from 1 */
};

/* The next line that is neither blank nor a comment, without trailing space; NULL at the end. A line ends in LF, CRLF
 * or CR. A comment is `#` by itself or before a space, since a Ruby name may begin with one. */
char *hs_next_line(struct hs_lines *lines);

/* Each passes spaces, and moves on only if it finds its part. Letter case is ignored. */
bool hs_take_text(const char **text, const char *wanted);
bool hs_take_number(const char **text, int base, uint64_t *number);

#endif
