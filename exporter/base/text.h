/* Values and untrusted names as text for people. */
#ifndef HS_BASE_TEXT_H
#define HS_BASE_TEXT_H

#include <glib.h>
#include <stdint.h>

/* Returned by value, for use inside a call: printf("%s", hs_format_bytes(size).text). */
struct hs_short_text {
    char text[48];
};

/* Decimal units: "160.3 MB". */
struct hs_short_text hs_format_bytes(double bytes);
/* "250 ms", "3.2 s", "5.0 min", "2.5 h", "3.0 days". */
struct hs_short_text hs_format_seconds(double seconds);
/* For tables and flame graphs, by a pprof unit: "bytes" ("1.63 GB"), "nanoseconds", or any other as a plain number. */
struct hs_short_text hs_format_value(int64_t value, const char *unit);

/* A copy that is safe on a terminal line: control and direction characters become visible escapes. Free with g_free. */
char *hs_printable(const char *text);

/* Prints "heapsip: ", the message made printable, and a newline on stderr. */
void hs_say(const char *format, ...) G_GNUC_PRINTF(1, 2);
/* For a process without stderr: later messages, from any thread, go to `deliver`. Call it before threads start. */
void hs_say_through(void (*deliver)(const char *line));

/* Shows "WHAT 40%" on stderr if that is a terminal, and erases it once `done` reaches `total`. */
void hs_progress(const char *what, uint64_t done, uint64_t total);

#endif
