#include "exporter/collector/access.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "exporter/base/lock.h"
#include "exporter/ledger/folder.h"

/* 0 for no file. */
static ino_t inode_of(int descriptor)
{
    struct stat status;
    return fstat(descriptor, &status) == 0 ? status.st_ino : 0;
}

struct hs_access *hs_access_new(struct hs_process *process, int folder, const char *name, bool park)
{
    struct hs_access *access = g_atomic_rc_box_new(struct hs_access);
    *access = (struct hs_access){
        .process = process, .folder = folder, .name = g_strdup(name), .inode = inode_of(process->descriptor)};
    g_mutex_init(&access->lock);
    /* The claim belongs to the open file, which a mapping keeps as well as a descriptor does. */
    access->claim = park ? mmap(NULL, 1, PROT_NONE, MAP_SHARED, process->descriptor, 0) : MAP_FAILED;
    access->parked = access->claim != MAP_FAILED;
    if (access->parked)
        close(g_steal_fd(&process->descriptor));
    return access;
}

struct hs_access *hs_access_hold(struct hs_access *access)
{
    return g_atomic_rc_box_acquire(access);
}

static void clear_access(gpointer data)
{
    struct hs_access *access = data;
    if (access->parked)
        munmap(access->claim, 1);
    hs_process_release(access->process);
    g_mutex_clear(&access->lock);
    g_free(access->name);
}

void hs_access_release(struct hs_access *access)
{
    g_atomic_rc_box_release_full(access, clear_access);
}

struct hs_access *hs_access_begin(struct hs_access *access)
{
    HS_LOCK_FOR_SCOPE(&access->lock);
    if (access->users++ == 0 && access->parked) {
        g_auto(hs_descriptor) ledger = hs_open_state_file(access->folder, access->name, O_RDWR);
        access->process->descriptor = inode_of(ledger) == access->inode ? g_steal_fd(&ledger) : -1;
    }
    return access;
}

void hs_access_end(struct hs_access *access)
{
    HS_LOCK_FOR_SCOPE(&access->lock);
    if (--access->users == 0 && access->parked)
        close(g_steal_fd(&access->process->descriptor));
}

bool hs_access_is_alive(struct hs_access *access)
{
    HS_USE_LEDGER_FOR_SCOPE(access);
    return access->process->descriptor >= 0 && hs_ledger_is_alive(access->process->descriptor);
}
