/* Whatever an Erlang crash dump holds, it is refused with a message or its rows add up. */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "exporter/holders/holders.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int file = memfd_create("dump", 0);
    if (write(file, data, size) != (ssize_t)size)
        abort();
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", file);
    g_autoptr(GError) error = NULL;
    g_autoptr(hs_holders) holders = hs_holders_of_crash_dump(path, &error);
    close(file);
    if (!holders == !error)
        abort();
    uint64_t in_tree = 0;
    for (uint32_t i = 0; holders && i < holders->tree->sample_count; i++)
        in_tree += (uint64_t)holders->tree->samples[i].values[holders->tree->default_type];
    if (holders && in_tree != holders->total)
        abort();
    return 0;
}
