#include "profiler/ledger/ledger.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "profiler/ledger/presence.h"
#include "profiler/os/objects.h"
#include "profiler/os/system.h"
#include "profiler/os/text.h"

struct hs_ledger hs_ledger;

/* Shrinks the regions to fit RLIMIT_FSIZE, past which ftruncate would raise SIGXFSZ. Returns the file's size, or 0. */
static uint64_t plan_regions(struct hs_ledger_region *regions)
{
    static const uint64_t capacities[HS_REGION_COUNT] = {
        [HS_REGION_TEXT] = HS_MAX_TEXT_BYTES,
        [HS_REGION_MODULES] = HS_MAX_MODULES * sizeof(struct hs_ledger_module),
        [HS_REGION_CELLS] = HS_MAX_CELLS * sizeof(union hs_ledger_cell),
        [HS_REGION_SAMPLES] = HS_MAX_SAMPLES * sizeof(struct hs_ledger_sample),
    };
    enum { MOST_HALVINGS = 13, LEAST_CAPACITY = 16 * 1024 };
    uint64_t limit = hs_soft_limit(RLIMIT_FSIZE);
    for (unsigned halvings = 0; halvings <= MOST_HALVINGS; halvings++) {
        uint64_t end = HS_ROUND_UP(HS_LEDGER_HEADER_BYTES, HS_PAGE_BYTES);
        for (unsigned kind = 0; kind < HS_REGION_COUNT; kind++) {
            uint64_t capacity = HS_ROUND_UP(HS_MAX(capacities[kind] >> halvings, LEAST_CAPACITY), HS_PAGE_BYTES);
            regions[kind] = (struct hs_ledger_region){.offset = end, .capacity = capacity};
            end += capacity;
        }
        if (end <= limit)
            return end;
    }
    return 0;
}

/* Looked up once, since it reads every object's symbols and a fork child would pay for it again. */
static bool has_thread_sanitizer(void)
{
    static bool is_known, answer;
    if (!is_known)
        answer = hs_objects_defining("__tsan_init", NULL);
    is_known = true;
    return answer;
}

/* An address far from the host's mappings. 0 in a small address space, such as valgrind's, and under ThreadSanitizer,
 * which aborts for a mapping there. */
static uintptr_t quiet_address(uint64_t id, uint64_t offset)
{
    const uintptr_t distance = HS_QUIET_DISTANCE, place_bytes = (uintptr_t)1 << 28, places = distance / 4 / place_bytes;
    uintptr_t library = (uintptr_t)&hs_ledger & -place_bytes;
    if (library <= 2 * distance || has_thread_sanitizer())
        return 0;
    return library - distance + id % places * place_bytes + offset;
}

/* A fork child may have a hole here, so this mapping lies below the regions, where the host will not fill it. */
static long hold_lock(const struct hs_draft *draft)
{
    long result = hs_presence_show(draft->folder, draft->name, LOCK_EX, quiet_address(hs_ledger.header->id, 0));
    if (result < 0)
        return result;
    hs_ledger.lock = (void *)result;
    hs_ledger_share_lock(false);
    return 0;
}

static long map_contents(int descriptor, const struct hs_ledger_header *identity)
{
    struct hs_ledger_region regions[HS_REGION_COUNT];
    uint64_t size = plan_regions(regions);
    long result = size ? HS_SYSTEM_CALL(ftruncate, descriptor, size) : -EFBIG;
    if (result == 0)
        result = HS_SYSTEM_CALL(mmap, 0, HS_LEDGER_HEADER_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (result < 0)
        return result;
    struct hs_ledger_header *header = hs_ledger.header = (struct hs_ledger_header *)result;
    if (!hs_commit_pages(header, HS_LEDGER_HEADER_BYTES))
        return -ENOSPC;
    *header = *identity;
    header->magic = HS_LEDGER_MAGIC;
    header->version = HS_LEDGER_VERSION;
    result = 0;
    for (unsigned kind = 0; kind < HS_REGION_COUNT && result == 0; kind++) {
        header->regions[kind] = regions[kind];
        result = hs_region_map(&hs_ledger.regions[kind], &header->regions[kind], descriptor,
                               quiet_address(header->id, regions[kind].offset + kind * HS_PAGE_BYTES));
    }
    return result;
}

long hs_ledger_create(struct hs_draft *draft, const char *prefix, const struct hs_ledger_header *identity)
{
    hs_ledger = (struct hs_ledger){0};
    HS_JOIN(draft->name, ".", prefix, hs_hexadecimal(identity->out_key).text, ".",
            hs_decimal((uint64_t)identity->pid).text, ".", hs_hexadecimal(identity->id).text, HS_LEDGER_SUFFIX);
    long descriptor = HS_SYSTEM_CALL(openat, draft->folder, draft->name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (descriptor < 0) {
        HS_SYSTEM_CALL(close, draft->folder);
        return descriptor;
    }
    HS_SYSTEM_CALL(fchmod, descriptor, 0600); /* whatever the host's umask */
    long result = map_contents((int)descriptor, identity);
    struct flock heirs = {.l_type = F_RDLCK, .l_start = HS_HEIRS_BYTE, .l_len = 1};
    bool is_locked = HS_SYSTEM_CALL(fcntl, descriptor, F_OFD_SETLK, &heirs) == 0;
    HS_SYSTEM_CALL(close, descriptor);
    if (result == 0)
        result = hold_lock(draft);
    hs_ledger.shows_heirs = result == 0 && is_locked && hs_ledger.header->beacon.size == 0;
    if (result < 0)
        hs_ledger_discard(draft);
    return result;
}

long hs_ledger_publish(struct hs_draft *draft)
{
    long result = HS_SYSTEM_CALL(renameat, draft->folder, draft->name, draft->folder, draft->name + 1);
    if (result < 0)
        hs_ledger_discard(draft);
    else
        HS_SYSTEM_CALL(close, draft->folder);
    return result;
}

void hs_ledger_discard(struct hs_draft *draft)
{
    hs_ledger_unmap(&hs_ledger);
    HS_SYSTEM_CALL(unlinkat, draft->folder, draft->name, 0);
    HS_SYSTEM_CALL(close, draft->folder);
}

/* It is forgotten first, for the sake of a child that another thread forks meanwhile. */
void hs_ledger_unmap(struct hs_ledger *ledger)
{
    struct hs_ledger gone = *ledger;
    *ledger = (struct hs_ledger){0};
    for (unsigned kind = 0; kind < HS_REGION_COUNT; kind++)
        hs_unmap(gone.regions[kind].base, gone.regions[kind].mapped);
    hs_unmap(gone.header, HS_LEDGER_HEADER_BYTES);
    hs_unmap(gone.lock, HS_PAGE_BYTES);
}

static void cover(void *start, size_t size)
{
    HS_SYSTEM_CALL(mmap, start, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
}

void hs_ledger_detach(struct hs_ledger *ledger)
{
    for (unsigned kind = 0; kind < HS_REGION_COUNT; kind++)
        cover(ledger->regions[kind].base, ledger->regions[kind].mapped);
    cover(ledger->header, HS_LEDGER_HEADER_BYTES);
    hs_unmap(ledger->lock, HS_PAGE_BYTES);
    ledger->lock = NULL;
}

bool hs_ledger_share_lock(bool shared)
{
    return HS_SYSTEM_CALL(madvise, hs_ledger.lock, HS_PAGE_BYTES, shared ? MADV_DOFORK : MADV_DONTFORK) == 0;
}

uint64_t hs_ledger_time(void)
{
    uint64_t now = hs_coarse_time(), start = hs_ledger.header->start_monotonic;
    return now > start ? now - start : 0;
}
