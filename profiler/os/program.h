/* What is linked into the program itself. For start-up only. */
#ifndef HS_OS_PROGRAM_H
#define HS_OS_PROGRAM_H

#include "profiler/os/objects.h"

/* Whether it takes that name from a library. This reads only memory, and little of it. */
bool hs_program_imports(const char *name);

/* Visits each function whose name starts with `prefix`, from the file's symbol table or, if that was stripped, from the
 * dynamic one. It reads the whole table, so look for cheaper evidence first. False if it was stripped or unreadable. */
typedef void hs_function_visitor(const char *name, uint8_t *code, size_t size);
bool hs_program_functions(const char *prefix, hs_function_visitor *visit);
/* The same for variables and functions alike. */
bool hs_program_symbols(const char *prefix, hs_function_visitor *visit);

#endif
