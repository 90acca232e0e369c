/* musl is built without unwind tables and without frame pointers. The size of one of its frames is found by reading
 * its code from the return address on, up to an instruction that returns. */
#ifndef HS_ARCH_EPILOGUE_H
#define HS_ARCH_EPILOGUE_H

#include "profiler/arch/compiler.h"

struct hs_epilogue {
    enum { HS_EPILOGUE_UNKNOWN, HS_EPILOGUE_FOUND, HS_EPILOGUE_NEVER_RETURNS } outcome;
    int32_t frame_bytes;
    int32_t return_address, frame_pointer; /* places, as hs_rule_pack takes them */
};

/* Reads only the code from `start` up to `end`. */
struct hs_epilogue hs_epilogue_after(uintptr_t return_address, uintptr_t start, uintptr_t end);

#endif
