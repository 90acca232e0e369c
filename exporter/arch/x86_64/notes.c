#include <string.h>

#include "exporter/arch/cpu.h"

void hs_thread_take_note(struct hs_thread *thread, uint32_t type, const void *bytes, size_t size)
{
    if (type == NT_PRSTATUS && size == sizeof thread->registers)
        memcpy(&thread->registers, bytes, size);
    if (type == NT_PRFPREG && size == sizeof thread->vectors)
        memcpy(&thread->vectors, bytes, size);
}
