#include "exporter/launch/attach/library.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "exporter/base/kernel_file.h"
#include "exporter/launch/attach/borrow.h"
#include "exporter/launch/attach/place.h"
#include "exporter/launch/preload.h"
#include "exporter/symbols/elf_file.h"

#define NAME "libheapsip.so"
/* The loader remembers the name, and would give us to a host that later opened a memfd of its own by the usual one. */
#define MEMFD_PATH "/proc/thread-self/./fd/./"

static uint64_t find_entry(Elf *elf)
{
    GElf_Shdr header;
    GElf_Sym symbol;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        Elf_Data *symbols =
            gelf_getshdr(section, &header) && header.sh_type == SHT_DYNSYM ? elf_getdata(section, NULL) : NULL;
        for (int i = 0; symbols && gelf_getsym(symbols, i, &symbol); i++)
            if (g_strcmp0(elf_strptr(elf, header.sh_link, symbol.st_name), HS_ATTACH_FUNCTION) == 0)
                return symbol.st_value;
    }
    return 0;
}

/* Only what is loaded. The header names the entry, so that a later command finds it in memory, whatever its build. */
static GBytes *read_image(GError **error)
{
    g_autofree char *path = hs_library_path(error);
    struct hs_elf_file *file = path ? hs_elf_file_open(path, "") : NULL;
    uint64_t entry = file ? find_entry(file->elf) : 0, size = 0;
    GElf_Phdr segment;
    for (int i = 0; entry && gelf_getphdr(file->elf, i, &segment); i++)
        size = MAX(size, segment.p_type == PT_LOAD ? segment.p_offset + segment.p_filesz : 0);
    Elf64_Ehdr *header =
        size >= sizeof *header && size <= (uint64_t)file->status.st_size ? g_memdup2(file->bytes, size) : NULL;
    g_clear_pointer(&file, hs_elf_file_close);
    if (!header) {
        if (path)
            (void)hs_fail(error, "%s: is not the library of this heapsip", path);
        return NULL;
    }
    header->e_entry = entry;
    header->e_shoff = header->e_shnum = header->e_shstrndx = 0;
    return g_bytes_new_take(header, size);
}

/* Before 2.34, dlopen is in a library that the process may lack. */
static bool describe_libc(const struct hs_target *target, struct hs_errand *errand, GError **error)
{
    uint64_t private_open = hs_target_function(target, "__libc_dlopen_mode");
    uint64_t error_state = hs_target_function(target, "__libc_dlerror_result"),
             own_errno = hs_target_function(target, "errno");
    errand->system_call = (__typeof__(errand->system_call))hs_target_function(target, "syscall");
    errand->errno_location = (__typeof__(errand->errno_location))hs_target_function(target, "__errno_location");
    errand->open_library = (__typeof__(errand->open_library))(private_open ?: hs_target_function(target, "dlopen"));
    errand->last_error = (__typeof__(errand->last_error))(private_open ? 0 : hs_target_function(target, "dlerror"));
    errand->error_state_at = error_state && own_errno ? (ptrdiff_t)(error_state - own_errno) : 0;
    return errand->open_library || hs_fail(error, "process %d: its C library has no dlopen", target->pid);
}

static bool pack_variables(struct hs_errand *errand, char **variables, GError **error)
{
    char *next = errand->variables;
    for (char **variable = variables; variable && *variable; variable++) {
        if (strlen(*variable) + 2 > (size_t)(errand->variables + sizeof errand->variables - next))
            return hs_fail_usage(error, "the HEAPSIP_ variables are longer than %zu bytes", sizeof errand->variables);
        next = stpcpy(next, *variable) + 1;
    }
    return true;
}

/* Past its limit on file size, a write would raise SIGXFSZ. */
static bool can_load_from_memory(const struct hs_target *target, size_t size)
{
    g_autofree char *limits = hs_kernel_text("/proc/%d/limits", target->task);
    g_autofree char *link = g_strdup_printf("/proc/%d/root/proc/thread-self", target->task);
    struct stat status;
    return hs_kernel_number(limits, "Max file size", UINT64_MAX) > size && lstat(link, &status) == 0;
}

/* The file is gone again once it is mapped. Leaves `errand` as it is if there is no place for one. */
static bool load_from_file(struct hs_target *target, struct hs_errand *errand, GBytes *image, GError **error)
{
    g_autofree char *stem = NULL;
    g_auto(hs_descriptor) folder = hs_open_temporary_folder(target->pid, true, &stem);
    if (folder < 0)
        return true;
    g_snprintf(errand->path, sizeof errand->path, "%s." NAME, stem);
    const char *name = strrchr(errand->path, '/') + 1;
    g_auto(hs_descriptor) file = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0400);
    g_autofree char *own_name = g_strdup(name); /* the process can change the errand */
    size_t size;
    const void *bytes = g_bytes_get_data(image, &size);
    bool is_written = file >= 0 && write(file, bytes, size) == (ssize_t)size && fchmod(file, 0444) == 0;
    errand->failure = is_written ? 0 : errno;
    bool has_run = !is_written || hs_borrow_thread(target, errand, NULL, error);
    if (file >= 0)
        unlinkat(folder, own_name, 0);
    return has_run;
}

static bool load(struct hs_target *target, struct hs_errand *errand, GError **error)
{
    g_autoptr(GBytes) image = read_image(error);
    if (!image)
        return false;
    errand->entry_offset = ((const Elf64_Ehdr *)g_bytes_get_data(image, NULL))->e_entry;
    strcpy(errand->name, NAME);
    strcpy(errand->path, MEMFD_PATH);
    if (can_load_from_memory(target, g_bytes_get_size(image)) && !hs_borrow_thread(target, errand, image, error))
        return false;
    if (!errand->entry && !load_from_file(target, errand, image, error))
        return false;
    errand->complaint[sizeof errand->complaint - 1] = '\0';
    return errand->entry ||
           hs_fail(error, "process %d could not load heapsip's library, and is unchanged: %s", target->pid,
                   errand->failure      ? g_strerror(errand->failure)
                   : *errand->complaint ? errand->complaint
                                        : "it needs /proc, or a /tmp from which it may run code");
}

static uint64_t find_loaded_entry(const struct hs_target *target)
{
    Elf64_Ehdr header;
    struct hs_loaded *library = target->profiler;
    bool is_copy = hs_target_read(target, library->range.start, &header, sizeof header) && header.e_shnum == 0;
    return is_copy ? library->bias + header.e_entry : hs_loaded_symbol(library, HS_ATTACH_FUNCTION).start;
}

bool hs_call_library(struct hs_target *target, enum hs_attach_request request, char **variables,
                     struct hs_attach_plan *plan, GError **error)
{
    struct hs_errand errand = {.request = request};
    if (!describe_libc(target, &errand, error) || !pack_variables(&errand, variables, error))
        return false;
    if (target->profiler && !target->entry)
        target->entry = find_loaded_entry(target);
    errand.entry = (hs_attach_function *)target->entry;
    if (errand.entry ? !hs_borrow_thread(target, &errand, NULL, error)
                     : !target->profiler && !load(target, &errand, error))
        return false;
    target->entry = (uintptr_t)errand.entry;
    if (errand.entry && !hs_target_read(target, (uintptr_t)errand.plan, plan, sizeof *plan))
        return hs_fail_access(error, target->pid, ESRCH);
    plan->error[sizeof plan->error - 1] = '\0';
    return (errand.entry && plan->version == HS_ATTACH_VERSION) ||
           hs_fail(error, "process %d has the library of another version of heapsip; use that one, or restart it",
                   target->pid);
}
