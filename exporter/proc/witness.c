#include "exporter/proc/witness.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "exporter/base/kernel_file.h"

/* The kernel's struct pidfd_info as first published, which older headers lack. */
struct process_info {
    uint64_t mask, cgroup;
    uint32_t ids[11];
    int32_t exit_code;
};
#define GET_PROCESS_INFO _IOWR(0xff, 11, struct process_info)
enum { INFO_HAS_EXIT = 1 << 3, TASK_IS_EXITING = 4 };

/* Of /proc/PID/stat, as proc(5) numbers them. */
enum { FIELD_AFTER_NAME = 3, FLAGS = 9, START_TIME = 22, ARGUMENTS = 48, EXIT_CODE = 52, FIELD_COUNT };

struct task {
    uint64_t fields[FIELD_COUNT];
    char name[16];
};

static bool read_task(pid_t pid, struct task *task)
{
    g_autofree char *text = hs_kernel_text("/proc/%d/stat", pid);
    char *name = strchr(text, '('), *end = strrchr(text, ')');
    if (!name || !end || !end[1])
        return false;
    *end = '\0';
    g_strlcpy(task->name, name + 1, sizeof task->name);
    g_auto(GStrv) words = g_strsplit(end + 2, " ", -1);
    if (g_strv_length(words) < FIELD_COUNT - FIELD_AFTER_NAME)
        return false;
    for (unsigned i = FIELD_AFTER_NAME; i < FIELD_COUNT; i++)
        task->fields[i] = g_ascii_strtoull(words[i - FIELD_AFTER_NAME], NULL, 10);
    return true;
}

/* /proc may be that of an outer namespace, whose ids mean other processes to the system call. */
static int open_descriptor(pid_t pid)
{
    int descriptor = (int)syscall(SYS_pidfd_open, pid, 0);
    if (descriptor < 0)
        return -1;
    g_autofree char *text = hs_kernel_text("/proc/self/fdinfo/%d", descriptor);
    if (hs_kernel_number(text, "Pid:", 0) == (uint64_t)pid)
        return descriptor;
    close(descriptor);
    return -1;
}

struct hs_witness hs_witness_open(pid_t pid, bool may_keep_descriptor)
{
    struct task task;
    if (!pid || !read_task(pid, &task))
        return (struct hs_witness){0};
    int descriptor = may_keep_descriptor ? open_descriptor(pid) : -1;
    return (struct hs_witness){pid, descriptor >= 0, descriptor, task.fields[START_TIME], task.fields[ARGUMENTS]};
}

void hs_witness_close(struct hs_witness *witness)
{
    if (witness->has_descriptor)
        close(witness->descriptor);
    *witness = (struct hs_witness){0};
}

/* To one who may not trace a process, /proc gives its status as 0, and refuses its links. */
static bool may_see_status(pid_t pid)
{
    g_autofree char *link = g_strdup_printf("/proc/%d/exe", pid);
    char target;
    return readlink(link, &target, 1) >= 0 || errno == ENOENT;
}

static struct hs_end ask_proc(const struct hs_witness *witness)
{
    struct task task;
    if (!witness->pid)
        return (struct hs_end){.kind = HS_END_UNKNOWN};
    bool may_see = may_see_status(witness->pid); /* first, since a process that has gone passes too */
    if (!read_task(witness->pid, &task) || task.fields[START_TIME] != witness->start_time)
        return (struct hs_end){.kind = HS_END_UNKNOWN};
    if (task.fields[FLAGS] & TASK_IS_EXITING)
        return may_see ? hs_end_of_status((int)task.fields[EXIT_CODE]) : (struct hs_end){.kind = HS_END_UNKNOWN};
    if (witness->arguments && task.fields[ARGUMENTS] == witness->arguments)
        return (struct hs_end){.kind = HS_END_DETACH};
    struct hs_end end = {.kind = HS_END_EXEC};
    g_strlcpy(end.program, task.name, sizeof end.program);
    return end;
}

struct hs_end hs_witness_ask(const struct hs_witness *witness)
{
    struct hs_end end = ask_proc(witness);
    struct process_info info = {.mask = INFO_HAS_EXIT};
    if (end.kind == HS_END_UNKNOWN && witness->has_descriptor &&
        ioctl(witness->descriptor, GET_PROCESS_INFO, &info) == 0 && info.mask & INFO_HAS_EXIT)
        return hs_end_of_status(info.exit_code);
    return end;
}

bool hs_is_doomed(pid_t pid)
{
    g_autofree char *status = hs_kernel_text("/proc/%d/status", pid);
    const char *pending = hs_kernel_field(status, "ShdPnd:");
    return !pending || g_ascii_strtoull(pending, NULL, 16) & 1U << (SIGKILL - 1);
}
