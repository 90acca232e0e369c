/* Where CPython keeps a thread's frames, version by version, and how to read a code object. */
#ifndef HS_RUNTIME_PYTHON_LAYOUT_H
#define HS_RUNTIME_PYTHON_LAYOUT_H

#include "profiler/runtime/script.h"

/* Offsets in bytes. */
struct hs_python_layout {
    uint8_t minor;
    uint8_t header; /* what each object's header is longer by: not 0 in a free-threaded build */
    struct {
        uint8_t id, frame;
        int8_t in_call; /* unless it is -1, `frame` leads to a call of the loop, which has the frame here */
    } thread;
    struct {
        uint8_t code, previous, position;
        uint8_t kind; /* 3.11: is this an entry? Later: its owner */
    } frame;
    struct {
        uint8_t size, name, file, first_line, lines;
    } code;
    struct {
        uint8_t ascii_letters, other_letters;
        uint8_t width_shift; /* the first bit, in its state, of the width of a letter */
    } string;
    struct {
        uint8_t in_code, in_frame; /* the copies of the byte code, and which one runs; 0 if threads share one */
    } copies;
};

enum { HS_PYTHON_OBJECT_TYPE = 8 }; /* plus `header` */

/* NULL unless the version is known, and the code type agrees with what is known of it. */
const struct hs_python_layout *hs_python_layout(const char *version, bool is_free_threaded, uintptr_t code_type);

/* The script frame of an interpreter's frame that runs `code`. */
uint64_t hs_python_frame(const struct hs_python_layout *layout, uintptr_t frame, uintptr_t code);

#endif
