/* The small text files of /proc and /sys. What cannot be read is empty, and no error. */
#ifndef HS_BASE_KERNEL_FILE_H
#define HS_BASE_KERNEL_FILE_H

#include <glib.h>
#include <stdint.h>

/* The file whose path is given as for printf. Never NULL; free with g_free. */
char *hs_kernel_text(const char *format, ...) G_GNUC_PRINTF(1, 2);
/* What follows `key` and any blanks, in the first line that starts with `key`; NULL if there is none. It runs on to the
 * end of `text`. */
const char *hs_kernel_field(const char *text, const char *key);
/* The decimal number there, or `absent` where there is none, as for "max" and "unlimited". */
uint64_t hs_kernel_number(const char *text, const char *key, uint64_t absent);

#endif
