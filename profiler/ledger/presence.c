#include "profiler/ledger/presence.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/shm.h>

#include "profiler/ledger/layout.h"
#include "profiler/os/system.h"

enum { FILE_FLAGS = O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC };

/* The link reads "pid:[INODE]". To follow it would cost the kernel a file. */
uint64_t hs_namespace_at(const char *path)
{
    char link[32] = "";
    uint64_t inode = 0;
    HS_SYSTEM_CALL(readlinkat, AT_FDCWD, path, link, sizeof link - 1);
    for (const char *digit = strchr(link, '['); digit && *++digit >= '0' && *digit <= '9';)
        inode = inode * 10 + (uint64_t)(*digit - '0');
    return inode;
}

static long map_locked(long folder, const char *name, int lock, uintptr_t wish)
{
    long descriptor = HS_SYSTEM_CALL(openat, folder, name, FILE_FLAGS);
    if (descriptor < 0)
        return descriptor;
    long result = HS_SYSTEM_CALL(flock, descriptor, lock | LOCK_NB);
    if (result == 0)
        result = HS_SYSTEM_CALL(mmap, wish, HS_PAGE_BYTES, PROT_NONE, MAP_SHARED, descriptor, 0);
    HS_SYSTEM_CALL(close, descriptor);
    return result;
}

/* The system has few segments, and the host may need some, so we take none from the second half. */
static bool are_segments_plentiful(void)
{
    struct shminfo limits = {0};
    struct shm_info usage = {0};
    HS_SYSTEM_CALL(shmctl, 0, IPC_INFO, &limits);
    HS_SYSTEM_CALL(shmctl, 0, SHM_INFO, &usage);
    return (uint64_t)usage.used_ids < limits.shmmni / 2;
}

static long map_beacon(long descriptor, uintptr_t wish)
{
    enum { SMALLEST_PAGE = 4096 };
    struct hs_ledger_beacon beacon = {.size = 1 + hs_random_seed() % SMALLEST_PAGE,
                                      .ipc_namespace = hs_namespace_at("/proc/self/ns/ipc")};
    long segment = are_segments_plentiful() ? HS_SYSTEM_CALL(shmget, IPC_PRIVATE, beacon.size, 0400) : -ENOLCK;
    if (segment < 0)
        return segment;
    long address = HS_SYSTEM_CALL(shmat, segment, wish, SHM_RDONLY);
    if (address < 0)
        address = HS_SYSTEM_CALL(shmat, segment, 0, SHM_RDONLY);
    HS_SYSTEM_CALL(shmctl, segment, IPC_RMID, NULL);
    if (address < 0)
        return address;
    struct shmid_ds status = {0};
    HS_SYSTEM_CALL(shmctl, segment, IPC_STAT, &status);
    beacon.segment = (int32_t)segment;
    beacon.created = status.shm_ctime;
    if (HS_SYSTEM_CALL(pwrite64, descriptor, &beacon, sizeof beacon, HS_BEACON_OFFSET) == sizeof beacon)
        return address;
    hs_unmap((void *)address, HS_PAGE_BYTES);
    return -ENOSPC;
}

long hs_presence_show(long folder, const char *name, int lock, uintptr_t wish)
{
    long address = map_locked(folder, name, lock, wish);
    long descriptor = address < 0 ? address : HS_SYSTEM_CALL(openat, folder, name, FILE_FLAGS);
    if (descriptor < 0)
        return address;
    if (HS_SYSTEM_CALL(flock, descriptor, LOCK_EX | LOCK_NB) == 0) { /* the mapping did not keep it */
        hs_unmap((void *)address, HS_PAGE_BYTES);
        address = map_beacon(descriptor, wish);
    }
    HS_SYSTEM_CALL(close, descriptor);
    return address;
}

bool hs_presence_is_shown(long descriptor)
{
    if (HS_SYSTEM_CALL(flock, descriptor, LOCK_EX | LOCK_NB) != 0)
        return true;
    struct hs_ledger_beacon beacon = {0};
    struct shmid_ds status = {0};
    HS_SYSTEM_CALL(pread64, descriptor, &beacon, sizeof beacon, HS_BEACON_OFFSET);
    if (beacon.size == 0)
        return false;
    long segment = HS_SYSTEM_CALL(shmctl, beacon.segment, SHM_STAT_ANY, &status);
    return hs_beacon_is(&beacon, segment, status.shm_segsz, status.shm_ctime);
}
