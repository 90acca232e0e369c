#include "profiler/process/configuration.h"

#include <fcntl.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "profiler/ledger/names.h"
#include "profiler/os/libc.h"
#include "profiler/os/objects.h"
#include "profiler/os/system.h"
#include "profiler/os/text.h"

struct hs_configuration hs_configuration;
const char *hs_given_variables;

/* Paths are packed, so that short ones touch one page. */
static HS_LARGE char paths[4 * PATH_MAX];
static char *unused = paths;

static char **arguments(void)
{
    return (char **)hs_first_stack + 1;
}

char **hs_environment(void)
{
    return environ ? environ : arguments() + *hs_first_stack + 1;
}

static bool is_entry_of(const char *entry, const char *name, size_t length)
{
    return *entry == *name && strncmp(entry, name, length) == 0 && entry[length] == '=';
}

const char *hs_variable(const char *name)
{
    size_t length = strlen(name);
    for (const char *entry = hs_given_variables; entry && *entry; entry += strlen(entry) + 1)
        if (is_entry_of(entry, name, length))
            return entry[length + 1] ? entry + length + 1 : NULL;
    for (char **entry = hs_environment(); !hs_given_variables && *entry; entry++)
        if (is_entry_of(*entry, name, length))
            return (*entry)[length + 1] ? *entry + length + 1 : NULL;
    return NULL;
}

static void complain(const char *variable, const char *value, const char *expected)
{
    HS_COMPLAIN(variable, "=", value, " is not ", expected, "; using the default");
}

static char *keep_path(void)
{
    char *path = unused;
    unused += strlen(path) + 1;
    return path;
}

static char *keep_absolute(const char *path)
{
    const char *base = hs_configuration.working_folder;
    if ((path[0] == '/' || base[0] == '/') && hs_absolute_path(unused, PATH_MAX, base, path))
        return keep_path();
    HS_COMPLAIN("not profiling: the path is too long, or the working folder is gone: ", path);
    return NULL;
}

static const char *executed_path(void)
{
    const char *path = (const char *)getauxval(AT_EXECFN);
    return path ? path : "";
}

/* Started as `ld.so PROGRAM`, a process has no interpreter, and /proc names the loader. */
static char *find_executable(void)
{
    long length = getauxval(AT_BASE) ? HS_SYSTEM_CALL(readlinkat, AT_FDCWD, "/proc/self/exe", unused, PATH_MAX - 1) : 0;
    if (length <= 0)
        return keep_absolute(executed_path());
    unused[length] = '\0';
    return keep_path();
}

bool hs_configuration_read(void)
{
    struct hs_configuration *configuration = &hs_configuration;
    unused = paths;
    hs_settings_read(&configuration->settings, hs_variable, complain);
    configuration->has_seed = hs_parse_digits(hs_variable("HEAPSIP_SEED"), 10, &configuration->seed);
    configuration->under_run = hs_parse_digits(hs_variable("HEAPSIP_FAMILY"), 16, &configuration->family);
    if (!configuration->under_run)
        configuration->family = hs_random_seed();
    uint64_t user = (uint64_t)HS_SYSTEM_CALL(geteuid);
    configuration->root_collects = user == 0 || configuration->under_run;

    *unused = '\0';
    HS_SYSTEM_CALL(getcwd, unused, PATH_MAX);
    configuration->working_folder = keep_path();
    const char *out = hs_variable("HEAPSIP_OUT"), *ledgers = hs_variable("HEAPSIP_LEDGERS");
    char usual_ledgers[sizeof HS_LEDGER_FOLDER + sizeof(struct hs_digits)];
    HS_JOIN(usual_ledgers, HS_LEDGER_FOLDER, hs_decimal(user).text);
    if (!(configuration->out = keep_absolute(out ? out : HS_DEFAULT_OUT)) ||
        !(configuration->ledgers = keep_absolute(ledgers ? ledgers : usual_ledgers)) ||
        !(configuration->executable = find_executable()))
        return false;
    configuration->ledgers_named = strcmp(configuration->ledgers, usual_ledgers) != 0;
    configuration->out_key = hs_out_key(configuration->out);
    return true;
}

void hs_configuration_describe(void)
{
    struct hs_ledger_header *header = hs_ledger.header;
    const char *program = executed_path();
    bool says_nothing = strncmp(program, "/proc/", 6) == 0 || strncmp(program, "/dev/fd/", 8) == 0 || !*program;
    header->program = hs_names_add(says_nothing ? hs_configuration.executable : program);
    header->out = hs_names_add(hs_configuration.out);

    char line[HS_LONGEST_NAME] = "";
    size_t length = 0;
    for (char **argument = arguments(); *argument && length + 1 < sizeof line; argument++) {
        if (hs_is_late && !hs_page_is_readable((uintptr_t)*argument)) /* the host has had time to free it */
            break;
        hs_join(line + length, sizeof line - length, (const char *const[]){length ? "\x1f" : "", *argument, NULL});
        length += strlen(line + length);
    }
    if (length + 1 == sizeof line)
        hs_join(line + sizeof line - sizeof "…", sizeof "…", (const char *const[]){"…", NULL});
    header->command_line = hs_names_add(line);
}
