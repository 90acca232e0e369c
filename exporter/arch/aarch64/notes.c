#include <string.h>

#include "exporter/arch/cpu.h"

void hs_thread_take_note(struct hs_thread *thread, uint32_t type, const void *bytes, size_t size)
{
    hs_general_registers *own = &thread->registers;
    if (type == NT_PRSTATUS && size == sizeof own->all) {
        memcpy(&own->all, bytes, size);
        own->is_native = true;
    }
    if (type == NT_ARM_TLS && size >= sizeof own->thread_pointer) /* a second register may follow */
        memcpy(&own->thread_pointer, bytes, sizeof own->thread_pointer);
    if (type == NT_PRFPREG && size == sizeof thread->vectors)
        memcpy(&thread->vectors, bytes, size);
}
