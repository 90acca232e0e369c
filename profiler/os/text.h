/* Builds paths and messages without stdio, which allocates and locks. */
#ifndef HS_OS_TEXT_H
#define HS_OS_TEXT_H

#include "profiler/arch/compiler.h"

/* Joins the strings into `buffer`. False if they were cut to fit. */
#define HS_JOIN(buffer, ...) hs_join(buffer, sizeof(buffer), (const char *const[]){__VA_ARGS__, NULL})
bool hs_join(char *buffer, size_t capacity, const char *const *parts);

struct hs_digits {
    char text[24];
};

struct hs_digits hs_decimal(uint64_t value);
/* Always 16 digits. */
struct hs_digits hs_hexadecimal(uint64_t value);
/* False unless the whole text is digits of that base, 10 or 16. */
bool hs_parse_digits(const char *text, unsigned base, uint64_t *value);

/* Writes "heapsip: " and the strings as one line on stderr, without raising SIGPIPE or SIGXFSZ. For start-up only:
 * later the descriptor may be anything, so use hs_ledger_note. */
#define HS_COMPLAIN(...) hs_complain((const char *const[]){"heapsip: ", __VA_ARGS__, NULL})
void hs_complain(const char *const *parts);
/* Unless this is NULL, the latest complaint is kept here instead, without "heapsip: ". */
enum { HS_COMPLAINT_BYTES = 512 };
extern HS_HIDDEN char *hs_kept_complaint;

#endif
