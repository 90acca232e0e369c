#include <sys/auxv.h>

#include "profiler/arch/cpu.h"

uintptr_t hs_page_bytes;

HS_COLD uintptr_t hs_find_page_bytes(void)
{
    uintptr_t bytes = getauxval(AT_PAGESZ);
    __atomic_store_n(&hs_page_bytes, bytes, __ATOMIC_RELAXED);
    return bytes;
}
