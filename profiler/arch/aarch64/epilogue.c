#include "profiler/arch/epilogue.h"

/* The code is not read on this CPU, so a walk follows the frame pointer through musl. */
struct hs_epilogue hs_epilogue_after(uintptr_t return_address, uintptr_t start, uintptr_t end)
{
    (void)return_address, (void)start, (void)end;
    return (struct hs_epilogue){.outcome = HS_EPILOGUE_UNKNOWN};
}
