#include "exporter/launch/attach/relatives.h"

#include <fcntl.h>
#include <linux/kcmp.h>
#include <stdlib.h>
#include <sys/syscall.h>

#include "exporter/proc/status.h"

struct kin {
    pid_t pid, parent;
};

static GArray *list_processes(void)
{
    GArray *all = g_array_new(false, false, sizeof(struct kin));
    g_autoptr(GDir) processes = g_dir_open("/proc", 0, NULL);
    for (const char *name; processes && (name = g_dir_read_name(processes));) {
        pid_t pid = (pid_t)strtol(name, NULL, 10);
        if (pid > 0 && pid != getpid())
            g_array_append_vals(all, &(struct kin){pid, (pid_t)hs_task_status(pid, "PPid")}, 1);
    }
    return all;
}

GArray *hs_descendants(pid_t pid)
{
    g_autoptr(GArray) all = list_processes();
    GArray *found = g_array_new(false, false, sizeof(pid_t));
    g_array_append_val(found, pid);
    for (guint next = 0; next < found->len; next++) {
        for (guint i = 0; i < all->len; i++) {
            struct kin *kin = &g_array_index(all, struct kin, i);
            if (kin->parent != g_array_index(found, pid_t, next) || kin->pid == pid)
                continue;
            if (syscall(SYS_kcmp, kin->pid, kin->parent, KCMP_VM, 0L, 0L) != 0)
                g_array_append_val(found, kin->pid);
            kin->parent = 0;
        }
    }
    return g_array_remove_index(found, 0);
}

static void add_members(GArray *members, int folder, uint64_t family)
{
    g_autoptr(GPtrArray) names = hs_folder_list(folder);
    for (guint i = 0; i < names->len; i++) {
        const char *name = names->pdata[i];
        g_auto(hs_descriptor) ledger =
            g_str_has_suffix(name, HS_LEDGER_SUFFIX) ? hs_open_state_file(folder, name, O_RDONLY) : -1;
        struct hs_ledger_header header;
        if (ledger < 0 || !hs_ledger_read_header(ledger, &header, NULL) || header.family != family ||
            !hs_ledger_is_alive(ledger))
            continue;
        pid_t pid = hs_find_host(&header);
        if (pid)
            g_array_append_val(members, pid);
    }
}

GArray *hs_family_members(const struct hs_ledger_folder *folder, uint64_t family)
{
    GArray *members = g_array_new(false, false, sizeof(pid_t));
    g_auto(hs_descriptor) guests = open(HS_GUEST_FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    add_members(members, folder->descriptor, family);
    add_members(members, guests, family);
    return members;
}
