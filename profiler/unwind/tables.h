/* Finds a function's unwind instructions in .eh_frame, through the sorted index in .eh_frame_hdr.
 * It reads only inside the object's loaded segments, takes no lock and makes no system call. */
#ifndef HS_UNWIND_TABLES_H
#define HS_UNWIND_TABLES_H

#include "profiler/os/objects.h"
#include "profiler/unwind/reader.h"

struct hs_description {
    uintptr_t start; /* of the function */
    uint64_t code_factor;
    int64_t data_factor;
    bool is_signal_frame;
    struct hs_reader common_instructions;
    struct hs_reader instructions;
};

/* False if no table covers the address. */
bool hs_tables_find(struct hs_segments segments, const void *index, uintptr_t address, struct hs_description *found);

#endif
