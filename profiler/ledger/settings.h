/* The settings that a ledger carries, and how people type them. The host and the command share this code, so it
 * allocates nothing, uses no floating point and ignores the locale. */
#ifndef HS_LEDGER_SETTINGS_H
#define HS_LEDGER_SETTINGS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define HS_DEFAULT_OUT "heapsip-out"
#define HS_SECOND UINT64_C(1000000000)

/* By default, each runtime samples its small objects as far as that is cheap. */
enum { HS_SMALL_OBJECTS_OFF, HS_SMALL_OBJECTS_ALL, HS_SMALL_OBJECTS_CHEAP };

struct hs_settings {
    uint64_t sample_bytes;
    uint64_t every; /* nanoseconds */
    uint64_t keep_bytes;
    uint64_t budget; /* millionths of one core; 0 is off */
    uint32_t small_objects;
    uint8_t no_collector;
    uint8_t holders;
    uint16_t longest_pause; /* milliseconds, of a scan for holders */
};

/* Returns a variable's value, or NULL. */
typedef const char *hs_variable_reader(const char *variable);
/* Told of each bad value, with a phrase such as "a size such as 512K". */
typedef void hs_settings_complaint(const char *variable, const char *value, const char *expected);

/* Reads the HEAPSIP_* variables. An empty one counts as unset, and a bad one gets its default. True if none was bad. */
bool hs_settings_read(struct hs_settings *settings, hs_variable_reader *read, hs_settings_complaint *complain);

/* K, M, G and T are powers of 1024, with or without "B" or "iB", in any letter case. */
bool hs_parse_size(const char *text, uint64_t *bytes);
/* A bare number counts seconds. */
bool hs_parse_time(const char *text, uint64_t *nanoseconds);

/* Writes `path`, taken from the absolute folder `base`, without ".", ".." and doubled or trailing slashes. It follows
 * no link, so the result is the same before and after the folder is made. False if it does not fit. */
bool hs_absolute_path(char *result, size_t capacity, const char *base, const char *path);

/* Ties ledgers to their collector. Takes the result of hs_absolute_path. */
uint64_t hs_out_key(const char *absolute_out);

#endif
