#include "exporter/launch/attach/target.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/file.h>

#include "exporter/arch/borrow.h"
#include "exporter/base/folder.h"
#include "exporter/base/kernel_file.h"
#include "exporter/proc/tracee.h"

#define USE_RUN "start it with `heapsip run` instead"

enum { LOCK_PATIENCE_SECONDS = 30, LARGEST_CODE = 16 << 20 };

bool hs_target_read(const struct hs_target *target, uint64_t address, void *bytes, size_t size)
{
    return pread(target->memory, bytes, size, (off_t)address) == (ssize_t)size;
}

bool hs_target_write(const struct hs_target *target, uint64_t address, const void *bytes, size_t size)
{
    return pwrite(target->memory, bytes, size, (off_t)address) == (ssize_t)size;
}

bool hs_target_is_there(const struct hs_target *target)
{
    return hs_target_read(target, target->signal_return, &(char){0}, 1);
}

bool hs_target_is_abandoned(const struct hs_target *target)
{
    return poll(&(struct pollfd){.fd = target->client}, 1, 0) > 0;
}

uint64_t hs_target_function(const struct hs_target *target, const char *name)
{
    return hs_loaded_symbol(target->images->libc, name).start;
}

/* As for `holders`, which takes no lock. */
static bool is_paused_by_heapsip(pid_t task)
{
    long tracer = hs_task_status(task, "TracerPid");
    g_autofree char *name = tracer ? hs_kernel_text("/proc/%ld/comm", tracer) : NULL;
    return name && g_str_equal(name, "heapsip\n");
}

static bool open_memory(struct hs_target *target, GError **error)
{
    pid_t pid = target->pid;
    long group = hs_task_status(pid, "Tgid");
    if (group && group != pid)
        return hs_fail(error, "%d is a thread of process %ld; name that instead", pid, group);
    if (!(target->task = hs_living_task(pid)))
        return hs_fail_access(error, pid, ESRCH);
    g_autofree char *path = g_strdup_printf("/proc/%d/mem", target->task);
    if ((target->memory = open(path, O_RDWR | O_CLOEXEC)) < 0)
        return hs_fail_access(error, pid, errno);
    int64_t deadline = g_get_monotonic_time() + LOCK_PATIENCE_SECONDS * G_TIME_SPAN_SECOND;
    while ((flock(target->memory, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) ||
           is_paused_by_heapsip(target->task)) {
        if (g_get_monotonic_time() > deadline)
            return hs_fail(error, "process %d: another heapsip is at work on it; try again", pid);
        g_usleep(2000);
    }
    return true;
}

static bool check_thread(pid_t pid, pid_t task, GError **error)
{
    g_autofree char *status = hs_kernel_text("/proc/%d/status", task);
    const char *state = hs_kernel_field(status, "State:"), *features = hs_kernel_field(status, "x86_Thread_features:");
    uint64_t tracer = hs_kernel_number(status, "TracerPid:", 0);
    if (tracer)
        return hs_fail(error, "process %d: process %d is tracing it; detach that debugger first", pid, (pid_t)tracer);
    if (state && *state == 'T')
        return hs_fail_to_stop(error, pid, EINTR);
    if (features && g_str_has_prefix(features, "shstk"))
        return hs_fail(error, "process %d has a shadow stack, which forbids a call from outside; " USE_RUN, pid);
    return true;
}

static bool check_program(const struct hs_target *target, GError **error)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/exe", target->task);
    g_auto(hs_descriptor) program = open(path, O_RDONLY | O_CLOEXEC);
    Elf64_Ehdr header;
    if (program >= 0 && read(program, &header, sizeof header) == sizeof header &&
        (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != HS_ELF_MACHINE))
        return hs_fail(error, "process %d is a 32-bit program or one for another CPU, which heapsip cannot profile",
                       target->pid);
    g_autoptr(GArray) tasks = hs_tasks_list(target->pid);
    for (guint i = 0; i < tasks->len; i++)
        if (!check_thread(target->pid, g_array_index(tasks, pid_t, i), error))
            return false;
    return true;
}

/* Where the kernel has put the program's interpreter; 0 if it has none. */
static uint64_t find_interpreter(const struct hs_target *target)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/auxv", target->task);
    g_auto(hs_descriptor) file = open(path, O_RDONLY | O_CLOEXEC);
    for (Elf64_auxv_t entry; read(file, &entry, sizeof entry) == sizeof entry;)
        if (entry.a_type == AT_BASE)
            return entry.a_un.a_val;
    return 0;
}

/* A static program that has looked up a user or a host has a loader and a libc.so too, but they are not in charge. */
static bool find_libraries(struct hs_target *target, GError **error)
{
    bool has_musl = false;
    uint64_t interpreter = find_interpreter(target);
    for (guint i = 0; i < target->images->all->len; i++) {
        struct hs_loaded *image = hs_loaded_at(target->images, i);
        has_musl |= strstr(image->name, "ld-musl") ||
                    (g_str_has_prefix(image->name, "libc.so") && hs_loaded_symbol(image, "__dls3").end);
        if (interpreter ? hs_area_has(image->range, interpreter)
                        : image->is_program && image->is_of_glibc && g_str_has_prefix(image->name, "ld"))
            target->loader = image;
        if (image->is_profiler)
            target->profiler = image;
    }
    const struct hs_loaded *libc = target->images->libc;
    if (has_musl)
        return hs_fail(error, "process %d uses musl, whose loader cannot add heapsip later; " USE_RUN, target->pid);
    if (!target->loader)
        return hs_fail(error,
                       "process %d is statically linked, so no library can be loaded into it; `heapsip holders %d` "
                       "can still read its heap",
                       target->pid, target->pid);
    if (!libc || libc->is_program)
        return hs_fail(error, "process %d has not loaded a C library yet; try again", target->pid);
    if (!hs_target_function(target, "syscall") || !hs_target_function(target, "__errno_location"))
        return hs_fail(error, "process %d: cannot read %s; if that file was replaced, run this as root", target->pid,
                       libc->path);
    return true;
}

static uint64_t find_code(const struct hs_target *target, const struct hs_instructions *wanted)
{
    for (guint i = 0; i < target->regions->len; i++) {
        const struct hs_region *region = &g_array_index(target->regions, struct hs_region, i);
        size_t size = MIN(region->range.end - region->range.start, LARGEST_CODE);
        if (!region->executable ||
            !(hs_area_has(target->images->libc->range, region->range.start) || g_str_equal(region->path, "[vdso]")))
            continue;
        g_autofree uint8_t *code = g_malloc(size);
        const uint8_t *found = hs_target_read(target, region->range.start, code, size)
                                   ? memmem(code, size, wanted->bytes, wanted->size)
                                   : NULL;
        if (found)
            return region->range.start + (uint64_t)(found - code);
    }
    return 0;
}

static bool find_contents(struct hs_target *target, GError **error)
{
    if (!(target->regions = hs_regions_read(target->task, error)))
        return false;
    if (target->regions->len == 0)
        return hs_fail_access(error, target->pid, ESRCH);
    target->images = hs_images_open(target->task, target->regions);
    if (!find_libraries(target, error))
        return false;
    target->call_and_return = find_code(target, &hs_call_and_return);
    target->signal_return = find_code(target, &hs_signal_return);
    return (target->call_and_return && target->signal_return) ||
           hs_fail(error, "process %d: its C library is no glibc that heapsip knows; " USE_RUN, target->pid);
}

/* A program that has only just been executed lacks its libraries for a moment. */
struct hs_target *hs_target_open(pid_t pid, GError **error)
{
    enum { TRIES = 6, PAUSE_MICROSECONDS = 30000 };
    for (int try = 1;; try++) {
        g_autoptr(hs_target) target = g_new(struct hs_target, 1);
        *target = (struct hs_target){.pid = pid, .memory = -1, .client = -1};
        if (!open_memory(target, error) || !check_program(target, error))
            return NULL;
        if (find_contents(target, try == TRIES ? error : NULL))
            return g_steal_pointer(&target);
        if (try == TRIES)
            return NULL;
        g_usleep(PAUSE_MICROSECONDS);
    }
}

void hs_target_free(struct hs_target *target)
{
    if (target->memory >= 0)
        close(target->memory);
    g_clear_pointer(&target->images, hs_images_free);
    g_clear_pointer(&target->regions, g_array_unref);
    g_free(target);
}
