/* Attaches the library to the calling program from inside, as `heapsip attach` does from outside. It moves no threads,
 * so while `late_write` runs, no other may be at the start of a hooked function. */
#ifndef HS_TESTS_LATE_H
#define HS_TESTS_LATE_H

#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "profiler/ledger/attach.h"

static inline hs_attach_function *late_function(void)
{
    static void *function;
    void *library = function ? NULL : dlopen(getenv("LATE_LIBRARY"), RTLD_NOW | RTLD_LOCAL);
    if (!function && (!library || !(function = dlsym(library, HS_ATTACH_FUNCTION)))) {
        fprintf(stderr, "%s\n", dlerror());
        exit(1);
    }
    return (hs_attach_function *)function;
}

/* The library is LATE_LIBRARY, and each variable LATE_X is given to it as HEAPSIP_X. A recording that is not `kept` is
 * left in another folder. */
static inline const struct hs_attach_plan *late_ask(enum hs_attach_request request, bool is_kept)
{
    hs_attach_function *function = late_function();
    char variables[8192] = "";
    size_t used =
        is_kept
            ? 0
            : (size_t)snprintf(variables, sizeof variables, "HEAPSIP_LEDGERS=%s.unwanted", getenv("LATE_LEDGERS")) + 1;
    for (char **entry = environ; *entry; entry++)
        if (strncmp(*entry, "LATE_", 5) == 0 && used + strlen(*entry) + 5 < sizeof variables)
            used += (size_t)snprintf(variables + used, sizeof variables - used, "HEAPSIP_%s", *entry + 5) + 1;
    const struct hs_attach_plan *plan;
    while ((plan = function(request, variables))->status == HS_ATTACH_BUSY)
        usleep(1000);
    if (plan->status != HS_ATTACH_DONE) {
        fprintf(stderr, "status %u: %s\n", plan->status, plan->error);
        exit(1);
    }
    return plan;
}

/* An emulator notices no write through /proc, so under LATE_EMULATED the code is made writable. */
static inline bool late_write_bytes(int memory, uintptr_t address, const void *bytes, size_t size)
{
    uintptr_t page = address & -(uintptr_t)getpagesize();
    if (!getenv("LATE_EMULATED"))
        return pwrite(memory, bytes, size, (off_t)address) == (ssize_t)size;
    if (syscall(SYS_mprotect, page, address + size - page, PROT_READ | PROT_WRITE | PROT_EXEC) != 0)
        return false;
    __builtin___clear_cache((char *)address, (char *)mempcpy((void *)address, bytes, size));
    return true;
}

/* Writes the first `count` changes, or takes them back. */
static inline void late_write(const struct hs_attach_plan *plan, size_t count, bool is_undoing)
{
    const struct hs_attach_change *changes = (const struct hs_attach_change *)plan->changes;
    int memory = open("/proc/self/mem", O_RDWR | O_CLOEXEC);
    for (size_t i = 0; i < count; i++) {
        const struct hs_attach_change *change = &changes[is_undoing ? count - 1 - i : i];
        const void *bytes = (const void *)(is_undoing ? change->before : change->after);
        if (bytes && memcmp(bytes, (const void *)change->address, change->size) != 0 &&
            !late_write_bytes(memory, change->address, bytes, change->size)) {
            perror("cannot change the code");
            exit(1);
        }
    }
    close(memory);
}

static inline void late_attach(bool is_kept)
{
    const struct hs_attach_plan *plan = late_ask(HS_ATTACH_START, is_kept);
    late_write(plan, plan->change_count, false);
}

static inline void late_detach(void)
{
    const struct hs_attach_plan *plan = late_ask(HS_ATTACH_STOP, false);
    late_write(plan, plan->change_count, true);
}

#endif
