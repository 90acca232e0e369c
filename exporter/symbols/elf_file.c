#include "exporter/symbols/elf_file.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { LEAST_BUILD_ID_DIGITS = 8 };

static GList *open_files;
G_LOCK_DEFINE_STATIC(open_files);

/* A file may be cut at any moment, and the pages past its new end then raise SIGBUS. Zeros take their place, so that
 * the reader can finish. It holds no lock of ours, since it was reading. */
static void replace_lost_pages(int number, siginfo_t *fault, void *context G_GNUC_UNUSED)
{
    bool replaced = false;
    if (fault->si_code == BUS_ADRERR) {
        char *page = (char *)fault->si_addr - (uintptr_t)fault->si_addr % getpagesize();
        G_LOCK(open_files);
        for (GList *link = open_files; link && !replaced; link = link->next) {
            struct hs_elf_file *file = link->data;
            char *end = file->bytes + file->status.st_size;
            if (page < file->bytes || page >= end)
                continue;
            file->is_cut = true;
            replaced = mmap(page, end - page, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0) != MAP_FAILED;
        }
        G_UNLOCK(open_files);
    }
    if (!replaced) {
        signal(number, SIG_DFL);
        raise(number);
    }
}

static void guard(struct hs_elf_file *file)
{
    G_LOCK(open_files);
    open_files = g_list_prepend(open_files, file);
    G_UNLOCK(open_files);
    sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = replace_lost_pages, .sa_flags = SA_SIGINFO}, NULL);
}

int hs_open_regular_file(const char *path, int flags, struct stat *status)
{
    int handle = open(path, O_PATH | O_CLOEXEC | flags);
    if (handle < 0)
        return -1;
    int descriptor = -1;
    if (fstat(handle, status) == 0 && S_ISREG(status->st_mode)) {
        /* Through the handle, since the name could lead elsewhere by now. O_NONBLOCK waits for no lease. */
        g_autofree char *same_file = g_strdup_printf("/proc/self/fd/%d", handle);
        descriptor = open(same_file, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    }
    close(handle);
    return descriptor;
}

char *hs_hexadecimal(const void *bytes, size_t size)
{
    GString *text = g_string_new(NULL);
    for (size_t i = 0; i < size; i++)
        g_string_append_printf(text, "%02x", ((const uint8_t *)bytes)[i]);
    return g_string_free(text, FALSE);
}

bool hs_is_build_id(const char *text)
{
    size_t length = strspn(text, "0123456789abcdef");
    return !text[length] && length >= LEAST_BUILD_ID_DIGITS && length % 2 == 0;
}

static char *read_build_id(Elf *elf)
{
    const void *bytes = NULL;
    ssize_t size = dwelf_elf_gnu_build_id(elf, &bytes);
    return hs_hexadecimal(bytes, MAX(size, 0));
}

struct hs_elf_file *hs_elf_file_open(const char *path, const char *build_id)
{
    struct stat status;
    int descriptor = hs_open_regular_file(path, 0, &status);
    if (descriptor < 0)
        return NULL;
    /* Writable, because libelf changes the header of a section that it inflates. */
    char *bytes = mmap(NULL, status.st_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, descriptor, 0);
    close(descriptor);
    if (bytes == MAP_FAILED)
        return NULL;

    elf_version(EV_CURRENT);
    struct hs_elf_file *file = g_new(struct hs_elf_file, 1);
    *file = (struct hs_elf_file){.path = g_strdup(path), .status = status, .bytes = bytes};
    guard(file);
    file->elf = elf_memory(bytes, status.st_size);
    /* A prefix is enough, since a ledger has room for only so much of a long id. */
    if (elf_kind(file->elf) != ELF_K_ELF || !g_str_has_prefix(file->build_id = read_build_id(file->elf), build_id))
        g_clear_pointer(&file, hs_elf_file_close);
    return file;
}

void hs_elf_file_end_reading(struct hs_elf_file *file)
{
    g_clear_pointer(&file->elf, elf_end);
    g_clear_slist(&file->buffers, g_free);
}

void hs_elf_file_close(struct hs_elf_file *file)
{
    if (!file)
        return;
    hs_elf_file_end_reading(file);
    G_LOCK(open_files);
    open_files = g_list_remove(open_files, file);
    G_UNLOCK(open_files);
    munmap(file->bytes, file->status.st_size);
    g_free(file->path);
    g_free(file->build_id);
    g_free(file);
}

bool hs_elf_file_overwritten(struct hs_elf_file *file)
{
    if (file->is_cut)
        return true;
    struct stat now;
    if (stat(file->path, &now) != 0 || now.st_dev != file->status.st_dev || now.st_ino != file->status.st_ino)
        return false;
    if (now.st_size != file->status.st_size)
        return true;
    if (memcmp(&now.st_mtim, &file->status.st_mtim, sizeof now.st_mtim) == 0)
        return false;
    /* It may only have been touched. */
    struct hs_elf_file *again = *file->build_id ? hs_elf_file_open(file->path, file->build_id) : NULL;
    if (!again)
        return true;
    hs_elf_file_close(again);
    file->status = now;
    return false;
}

Elf_Scn *hs_elf_file_section(const struct hs_elf_file *file, const char *prefix, Elf_Scn *after)
{
    size_t names;
    if (!file || elf_getshdrstrndx(file->elf, &names) != 0)
        return NULL;
    for (Elf_Scn *section = after; (section = elf_nextscn(file->elf, section));) {
        GElf_Shdr header;
        if (!gelf_getshdr(section, &header) || header.sh_type == SHT_NOBITS)
            continue;
        const char *name = elf_strptr(file->elf, names, header.sh_name);
        if (name && g_str_has_prefix(name, prefix))
            return section;
    }
    return NULL;
}

bool hs_elf_file_has_dwarf(const struct hs_elf_file *file)
{
    return hs_elf_file_section(file, ".debug_info", NULL) || hs_elf_file_section(file, ".zdebug_info", NULL);
}

enum hs_file_detail hs_elf_file_detail(const struct hs_elf_file *file)
{
    if (!file)
        return HS_FILE_MISSING;
    if (hs_elf_file_has_dwarf(file))
        return HS_FILE_HAS_DWARF;
    return hs_elf_file_section(file, ".symtab", NULL) ? HS_FILE_HAS_SYMBOLS : HS_FILE_STRIPPED;
}

const uint8_t *hs_elf_file_bytes_at(const struct hs_elf_file *file, uint64_t address, size_t size)
{
    uint64_t file_size = file->status.st_size;
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++) {
        uint64_t offset = address - segment.p_vaddr + segment.p_offset;
        if (segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_filesz && offset < file_size &&
            size <= file_size - offset)
            return (const uint8_t *)file->bytes + offset;
    }
    return NULL;
}
