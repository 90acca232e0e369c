/* Whatever a core file holds, it is refused with a message or its rows add up.
 * The seeds are four pages: a program's header, its variables with glibc's main arena, six chunks, and a stack. */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "exporter/holders/live/question.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int file = memfd_create("core", 0);
    if (write(file, data, size) != (ssize_t)size)
        abort();
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", file);
    g_autoptr(GError) error = NULL;
    g_autoptr(hs_capture) capture = hs_capture_core(path, NULL, (struct hs_scan_limits){0}, &error);
    g_autoptr(hs_holders) holders =
        capture ? hs_holders_answer(capture, (struct hs_question){.wants_tree = true}, &error) : NULL;
    close(file);
    if (!holders == !error)
        abort();
    uint64_t in_blocks = 0;
    for (guint i = 0; holders && i < capture->heap->blocks->len; i++)
        in_blocks += hs_block_at(capture->heap, i)->size;
    if (holders && in_blocks != holders->total)
        abort();
    return 0;
}
