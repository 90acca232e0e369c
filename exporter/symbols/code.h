/* What is known of one address of code. */
#ifndef HS_SYMBOLS_CODE_H
#define HS_SYMBOLS_CODE_H

#include <stdbool.h>
#include <stdint.h>

/* Any string may be NULL, and any number 0. */
struct hs_source_frame {
    const char *name;
    const char *system_name;
    const char *file;
    int line, start_line;
};

/* How much a look-up may read. DWARF can take hundreds of megabytes, while the tables take few. */
enum hs_effort { HS_READ_NOTHING, HS_READ_SYMBOLS, HS_READ_ALL };

struct hs_code_frames {
    enum hs_effort effort;   /* HS_READ_ALL also where there was no more to read */
    bool partial;            /* some of the debug data was missing or unreadable */
    uint64_t function_start; /* of a function without a name, as an address of the file; 0 if unknown */
    uint32_t count;          /* 0 if nothing is known */
    /* Innermost first. Only the last may lack a name, and then its system name holds its shape. */
    const struct hs_source_frame *frames;
};

#endif
