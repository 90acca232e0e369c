#include "exporter/collector/systemd.h"

#include <fcntl.h>
#include <pwd.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "exporter/base/folder.h"
#include "exporter/base/kernel_file.h"

#define SUFFIX ".service"

enum { LONGEST_NAME = 255 };

bool hs_is_unit_name(const char *unit)
{
    size_t length = strspn(unit, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS ":-_.\\@");
    return length > 0 && !unit[length] && length + strlen(SUFFIX) <= LONGEST_NAME && unit[0] != '.';
}

/* The unit is the first cgroup below the slices. Those below it may be named by its own processes. */
static bool path_shows_unit(const char *path, const char *unit)
{
    g_auto(GStrv) parts = g_strsplit(path, "/", -1);
    char **part = parts;
    while (*part && (!**part || g_str_has_suffix(*part, ".slice")))
        part++;
    g_autofree char *service = g_strconcat(unit, SUFFIX, NULL);
    /* systemd puts an underscore before a name that could be taken for one of the kernel's files. */
    return *part && strcmp(*part + (**part == '_'), service) == 0;
}

/* Lines are ID:CONTROLLERS:PATH. With version 1, systemd has a hierarchy of its own, which comes before version 2's. */
bool hs_cgroups_show_unit(const char *cgroups, const char *unit)
{
    g_auto(GStrv) lines = g_strsplit(cgroups, "\n", -1);
    for (char **line = lines; *line; line++) {
        g_auto(GStrv) fields = g_strsplit(*line, ":", 3);
        if (g_strv_length(fields) == 3 && (!*fields[1] || strcmp(fields[1], "name=systemd") == 0))
            return path_shows_unit(fields[2], unit);
    }
    return false;
}

/* Both files are read through the folder's descriptor, which stays with its process even if the id is used again. */
bool hs_unit_has_process(const char *unit, uid_t user, pid_t pid)
{
    g_autofree char *path = g_strdup_printf("/proc/%d", pid);
    g_auto(hs_descriptor) folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    g_autofree char *cgroups = hs_kernel_text("/proc/self/fd/%d/cgroup", folder);
    if (!hs_cgroups_show_unit(cgroups, unit))
        return false;
    g_autofree char *status = hs_kernel_text("/proc/self/fd/%d/status", folder);
    return hs_kernel_number(status, "Uid:", UINT64_MAX) == user;
}

static char *read_property(const char *unit, const char *property, GError **error)
{
    g_autofree char *service = g_strconcat(unit, SUFFIX, NULL);
    const char *command[] = {"systemctl", "show", "--value", "--property", property, "--", service, NULL};
    g_autofree char *value = NULL;
    int status;
    if (g_spawn_sync(NULL, (char **)command, NULL, G_SPAWN_SEARCH_PATH, NULL, NULL, &value, NULL, &status, error) &&
        g_spawn_check_wait_status(status, error))
        return g_strchomp(g_steal_pointer(&value));
    g_prefix_error(error, "systemctl show %s: ", service);
    return NULL;
}

static bool is_configured_user(const char *unit, uid_t user)
{
    g_autofree char *name = read_property(unit, "User", NULL);
    guint64 number;
    if (name && g_ascii_string_to_unsigned(name, 10, 0, G_MAXUINT32, &number, NULL))
        return number == user;
    const struct passwd *account = name && *name ? getpwnam(name) : NULL;
    return account && account->pw_uid == user;
}

bool hs_unit_runs_as(const char *unit, uid_t user)
{
    g_autoptr(GDir) processes = g_dir_open("/proc", 0, NULL);
    for (const char *name; processes && (name = g_dir_read_name(processes));)
        if (g_ascii_isdigit(*name) && hs_unit_has_process(unit, user, (pid_t)strtol(name, NULL, 10)))
            return true;
    return is_configured_user(unit, user);
}

bool hs_unit_import_variables(const char *unit, GError **error)
{
    g_autofree char *line = read_property(unit, "Environment", error);
    g_auto(GStrv) assignments = NULL;
    if (!line || (*line && !g_shell_parse_argv(line, NULL, &assignments, error)))
        return false;
    for (char **assignment = assignments; assignment && *assignment; assignment++) {
        g_auto(GStrv) parts = g_strsplit(*assignment, "=", 2);
        if (g_str_has_prefix(*assignment, "HEAPSIP_") && parts[1])
            g_setenv(parts[0], parts[1], true);
    }
    return true;
}

void hs_systemd_notify_ready(void)
{
    static const char message[] = "READY=1";
    const char *path = g_getenv("NOTIFY_SOCKET");
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (!path || g_strlcpy(address.sun_path, path, sizeof address.sun_path) >= sizeof address.sun_path)
        return;
    if (*path == '@')
        address.sun_path[0] = '\0';
    g_auto(hs_descriptor) sender = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    sendto(sender, message, strlen(message), MSG_NOSIGNAL, (struct sockaddr *)&address,
           (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(path)));
    g_unsetenv("NOTIFY_SOCKET"); /* systemctl would write to it too */
}
