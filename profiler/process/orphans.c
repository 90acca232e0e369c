#include "profiler/process/orphans.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "profiler/ledger/ledger.h"
#include "profiler/ledger/presence.h"
#include "profiler/os/system.h"
#include "profiler/os/text.h"
#include "profiler/process/configuration.h"

enum { FILES_A_CALL = 16, MOST_ORPHANS = 1024, BLOCK_BYTES = 512 };

struct orphan {
    uint64_t bytes;
    uint64_t life; /* until its last sample */
    char name[HS_LEDGER_NAME_BYTES];
};

/* Mapped, because a fork may come on a small stack. */
struct survey {
    long folder;
    char prefix[HS_LEDGER_NAME_BYTES];
    bool has_collector;
    uint64_t files, bytes, count;
    struct hs_ledger_header header;
    struct stat status;
    _Alignas(struct dirent64) char entries[8192];
    struct orphan orphans[MOST_ORPHANS];
};

static long open_ledger(long folder, const char *name)
{
    return HS_SYSTEM_CALL(openat, folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
}

static bool is_claimed(long descriptor)
{
    struct flock claim = {.l_type = F_RDLCK, .l_len = 1};
    return HS_SYSTEM_CALL(fcntl, descriptor, F_OFD_GETLK, &claim) == 0 && claim.l_type != F_UNLCK;
}

bool hs_orphans_is_served(long folder, const char *name)
{
    long descriptor = open_ledger(folder, name);
    bool is_served = descriptor >= 0 && is_claimed(descriptor);
    if (descriptor >= 0)
        HS_SYSTEM_CALL(close, descriptor);
    return is_served;
}

/* Visits the published ledgers of our output folder, until the visitor returns false. */
static void visit_ledgers(struct survey *survey, bool (*visit)(struct survey *survey, const char *name))
{
    HS_SYSTEM_CALL(lseek, survey->folder, 0, SEEK_SET);
    for (long size; (size = HS_SYSTEM_CALL(getdents64, survey->folder, survey->entries, sizeof survey->entries)) > 0;) {
        for (const char *at = survey->entries; at < survey->entries + size;) {
            const struct dirent64 *entry = (const struct dirent64 *)at;
            const char *name = entry->d_name, *suffix = strrchr(name, '.');
            at += entry->d_reclen;
            if (strncmp(name, survey->prefix, strlen(survey->prefix)) == 0 && suffix &&
                strcmp(suffix, HS_LEDGER_SUFFIX) == 0 && !visit(survey, name))
                return;
        }
    }
}

static bool count_file(struct survey *survey, const char *name)
{
    (void)name;
    survey->files++;
    return true;
}

/* `run` has just started a collector for what earlier runs left, so its processes trim only their own family's. */
static bool is_ours(struct survey *survey, long descriptor)
{
    return HS_SYSTEM_CALL(fstat, descriptor, &survey->status) == 0 && S_ISREG(survey->status.st_mode) &&
           survey->status.st_uid == (uid_t)HS_SYSTEM_CALL(geteuid) &&
           HS_SYSTEM_CALL(pread64, descriptor, &survey->header, sizeof survey->header, 0) == sizeof survey->header &&
           survey->header.magic == HS_LEDGER_MAGIC &&
           (!hs_configuration.under_run || survey->header.family == hs_configuration.family);
}

static bool look_at_file(struct survey *survey, const char *name)
{
    long descriptor = open_ledger(survey->folder, name);
    if (descriptor < 0)
        return true;
    struct orphan *orphan = &survey->orphans[survey->count];
    if (is_ours(survey, descriptor) && !(survey->has_collector = is_claimed(descriptor)) &&
        !hs_presence_is_shown(descriptor) && HS_JOIN(orphan->name, name)) {
        orphan->life = survey->header.last_sample_time;
        survey->bytes += orphan->bytes = (uint64_t)survey->status.st_blocks * BLOCK_BYTES;
        survey->count++;
    }
    HS_SYSTEM_CALL(close, descriptor);
    return !survey->has_collector && survey->count < MOST_ORPHANS;
}

static uint64_t allowance(const struct survey *survey)
{
    struct statfs room = {0};
    if (HS_SYSTEM_CALL(fstatfs, survey->folder, &room) != 0 || room.f_blocks == 0) /* it has no limit */
        return HS_ORPHAN_BYTES;
    return HS_MIN(HS_ORPHAN_BYTES, (room.f_bavail * (uint64_t)room.f_bsize + survey->bytes) / 4);
}

static uint64_t remove_shortest_lived(struct survey *survey)
{
    uint64_t removed = 0;
    for (uint64_t most = allowance(survey); survey->bytes > most && survey->count > 1;) {
        struct orphan *shortest = survey->orphans;
        for (struct orphan *orphan = shortest; orphan < survey->orphans + survey->count; orphan++)
            shortest = orphan->life < shortest->life ? orphan : shortest;
        removed += HS_SYSTEM_CALL(unlinkat, survey->folder, shortest->name, 0) == 0;
        survey->bytes -= shortest->bytes;
        *shortest = survey->orphans[--survey->count];
    }
    return removed;
}

static uint64_t trim(struct survey *survey)
{
    visit_ledgers(survey, count_file);
    if (survey->files < 2 || hs_ledger.header->id % survey->files >= FILES_A_CALL)
        return 0;
    visit_ledgers(survey, look_at_file);
    return survey->has_collector ? 0 : remove_shortest_lived(survey);
}

uint64_t hs_orphans_trim(long folder, const char *prefix)
{
    struct survey *survey = hs_map(sizeof *survey);
    if (!survey)
        return 0;
    uint64_t removed = 0;
    HS_JOIN(survey->prefix, prefix, hs_hexadecimal(hs_configuration.out_key).text, ".");
    survey->folder = HS_SYSTEM_CALL(openat, folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (survey->folder >= 0) {
        removed = trim(survey);
        HS_SYSTEM_CALL(close, survey->folder);
    }
    hs_unmap(survey, sizeof *survey);
    return removed;
}
