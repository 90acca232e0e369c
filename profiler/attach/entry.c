/* The one function that `heapsip attach` calls; see ledger/attach.h. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "profiler/attach/exports.h"
#include "profiler/ledger/attach.h"
#include "profiler/ledger/ledger.h"
#include "profiler/os/libc.h"
#include "profiler/os/plan.h"
#include "profiler/os/system.h"
#include "profiler/os/text.h"
#include "profiler/process/configuration.h"
#include "profiler/process/process.h"

enum { GO_WORDS = 2 };

_Static_assert(2 * HS_MOST_PLANNED + GO_WORDS <= HS_ATTACH_MOST_CHANGES &&
                   (int)HS_DETOUR_BYTES <= HS_ATTACH_PATCH_BYTES && (int)HS_COMPLAINT_BYTES <= HS_ATTACH_ERROR_BYTES,
               "the plan has room");

static struct hs_attach_plan plan;
static HS_LARGE struct hs_attach_change changes[2 * HS_MOST_PLANNED + GO_WORDS];

static struct hs_attach_change *add_change(uintptr_t address, const void *after, size_t size)
{
    struct hs_attach_change *change = &changes[plan.change_count++];
    *change = (struct hs_attach_change){.address = address, .size = size, .after = (uintptr_t)after};
    return change;
}

static void list_changes(void)
{
    static const uint32_t live = true, running = HS_PROCESS_RUNNING;
    size_t count;
    const struct hs_planned *first = hs_plan_list(&count);
    for (const struct hs_planned *entry = first; entry < first + count; entry++)
        add_change(entry->island, entry->detour.island, HS_ISLAND_BYTES);
    for (const struct hs_planned *entry = first; entry < first + count; entry++) {
        const struct hs_detour *detour = &entry->detour;
        struct hs_attach_change *change = add_change((uintptr_t)entry->function, detour->jump, detour->jump_size);
        change->before = (uintptr_t)entry->before;
        for (size_t offset = 0; offset < HS_DETOUR_BYTES; offset++)
            change->moved[offset] = detour->moved[offset] ? entry->island + detour->moved[offset] : 0;
    }
    if (plan.ledger_id) {
        add_change((uintptr_t)&hs_process_is_live, &live, sizeof live);
        add_change((uintptr_t)hs_process_state, &running, sizeof running);
    }
}

/* The line starts with the pages that are mapped, those that are resident, and those of them that are not anonymous. */
static uint64_t resident_anonymous_bytes(void)
{
    char line[128] = "";
    uint64_t pages[3] = {0};
    long descriptor = HS_SYSTEM_CALL(openat, AT_FDCWD, "/proc/thread-self/statm", O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return 0;
    HS_SYSTEM_CALL(read, descriptor, line, sizeof line - 1);
    HS_SYSTEM_CALL(close, descriptor);
    char *field = line, *space;
    for (size_t i = 0; i < HS_COUNT(pages) && (space = strchr(field, ' ')); i++, field = space + 1) {
        *space = '\0';
        hs_parse_digits(field, 10, &pages[i]);
    }
    return (pages[1] - HS_MIN(pages[2], pages[1])) * HS_PAGE_BYTES;
}

static enum hs_attach_status start(const char *variables)
{
    if (hs_process_ready())
        return HS_ATTACH_RECORDING;
    if (!hs_process_close()) /* what an interrupted attach or detach has left */
        return HS_ATTACH_BUSY;
    if (!hs_libc_start()) {
        HS_COMPLAIN("this program's C library is no glibc that heapsip knows");
        return HS_ATTACH_FAILED;
    }
    hs_given_variables = variables;
    bool is_open = hs_attach_plan_allocator() && hs_process_open();
    hs_given_variables = "";
    if (!is_open)
        return HS_ATTACH_FAILED;
    hs_attach_plan_others();
    hs_ledger.header->earlier_bytes = resident_anonymous_bytes();
    return HS_ATTACH_DONE;
}

static enum hs_attach_status stop(void)
{
    hs_process_ready(); /* a fork child may not have noticed yet that the ledger is its parent's */
    return hs_process_close() ? HS_ATTACH_DONE : HS_ATTACH_BUSY;
}

static void serve(long request, const char *variables)
{
    plan = (struct hs_attach_plan){.version = HS_ATTACH_VERSION, .changes = (uintptr_t)changes};
    hs_kept_complaint = plan.error;
    plan.status = request == HS_ATTACH_START ? start(variables) : stop();
    if (request == HS_ATTACH_START && (plan.status == HS_ATTACH_DONE || plan.status == HS_ATTACH_RECORDING))
        plan.ledger_id = hs_ledger.header->id;
    list_changes();
}

HS_EXPORT hs_attach_function heapsip_attach;

const struct hs_attach_plan *heapsip_attach(long request, const char *variables)
{
    static const struct hs_attach_plan busy = {.version = HS_ATTACH_VERSION, .status = HS_ATTACH_BUSY};
    static const struct hs_attach_plan preloaded = {.version = HS_ATTACH_VERSION, .status = HS_ATTACH_PRELOADED};
    static long serving; /* a process id, so that a child which was forked meanwhile is not locked out */
    if (!hs_is_late || hs_objects_defining("heapsip_library", NULL))
        return &preloaded;
    long process = HS_SYSTEM_CALL(getpid);
    if (HS_EXCHANGE(serving, process) == process)
        return &busy;
    int host_errno = errno;
    serve(request, variables);
    errno = host_errno;
    HS_STORE(serving, 0);
    return &plan;
}
