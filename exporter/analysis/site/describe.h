/* Functions as people read them. Free each result with g_free. */
#ifndef HS_ANALYSIS_SITE_DESCRIBE_H
#define HS_ANALYSIS_SITE_DESCRIBE_H

#include "exporter/analysis/site/code.h"

/* `std::vector<…>::push_back`, `Vec<…>::clone`. Other names are copied. */
char *hs_shorten_name(const char *name);
/* "store.c:42", "store.c" or "". */
char *hs_format_place(const char *file, int64_t line);

/* The name, with what tells it from its overloads if it has any: `add(int)`, `<lambda> (jobs.py:12)`. */
char *hs_code_title(const struct hs_code *code);
/* A name that no other code of the table has. It is the title, or else like `load (shop/views.py)`. */
char *hs_codes_label(const struct hs_codes *codes, const struct hs_code *code);
/* For a row of a table: `load  shop/views.py:12`, `db+0x51a0  under run_query`. `named_caller` may be NULL. */
char *hs_describe_code(const struct hs_codes *codes, const struct hs_code *code, int64_t line,
                       const struct hs_code *named_caller);

#endif
