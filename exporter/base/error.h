/* Errors outside the host are GErrors whose message names the file and the cause. */
#ifndef HS_BASE_ERROR_H
#define HS_BASE_ERROR_H

#include <glib.h>
#include <stdbool.h>

#define HS_ERROR g_quark_from_static_string("heapsip")

/* The codes are the command's exit statuses. */
enum { HS_ERROR_FAILED = 1, HS_ERROR_USAGE = 2 };

/* Both set `error` and give false: `return hs_fail(error, "%s: is empty", path);` */
#define hs_fail(error, ...) (g_set_error(error, HS_ERROR, HS_ERROR_FAILED, __VA_ARGS__), false)
#define hs_fail_usage(error, ...) (g_set_error(error, HS_ERROR, HS_ERROR_USAGE, __VA_ARGS__), false)

#endif
