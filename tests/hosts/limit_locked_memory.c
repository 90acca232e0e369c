/* Reads all of its readable mappings, as a checkpointer does, and then locks them, as a real-time program does.
 * A profiler's large or sparse mappings become resident, or fault past the end of their file. */
#include "host.h"

static void read_every_mapping(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    CHECK(maps, "cannot list the mappings");
    for (char line[PATH_MAX + 128]; fgets(line, sizeof line, maps);) {
        char *rest;
        uintptr_t start = strtoul(line, &rest, 16), end = strtoul(rest + 1, &rest, 16);
        for (; rest[1] == 'r' && !strstr(rest, "[v") && start < end; start += 4096)
            (void)*(volatile char *)start;
    }
    fclose(maps);
}

int main(void)
{
    churn();
    stage("reading the mappings");
    read_every_mapping();
    stage("allocation with memory locked");
    if (mlockall(MCL_CURRENT | MCL_FUTURE) != 0)
        left_out("mlockall: it is not allowed here");
    churn_bytes(8 * MIB);
    malloc_trim(0);
    CHECK(status_field("VmRSS:") < 10 * 1024, "%ld KiB are resident", status_field("VmRSS:"));
    return passed();
}
