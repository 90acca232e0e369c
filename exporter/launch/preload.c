#include "exporter/launch/preload.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "exporter/ledger/folder.h"
#include "profiler/ledger/layout.h"

#define LIBRARY_NAME "libheapsip.so"
/* The loader splits LD_PRELOAD at the first two, and expands names after the third. */
#define SPECIAL_TO_LOADER " :$"

enum { MAX_INTERPRETERS = 4 };

char *hs_own_path(GError **error)
{
    char *path = g_file_read_link("/proc/self/exe", NULL);
    if (!path)
        (void)hs_fail(error, "cannot find my own files, since /proc is not mounted");
    /* After an upgrade, the new command is at the old path. */
    else if (g_str_has_suffix(path, " (deleted)"))
        *strrchr(path, ' ') = '\0';
    return path;
}

static void remove_dangling_links(int folder)
{
    g_autoptr(GPtrArray) names = hs_folder_list(folder);
    for (guint i = 0; i < names->len; i++)
        if (faccessat(folder, names->pdata[i], F_OK, 0) != 0 && errno == ENOENT)
            unlinkat(folder, names->pdata[i], 0);
}

/* The link must outlive `run`, for descendants that start later, and be in reach of those that change their user. */
static char *link_under_plain_name(const char *library, GError **error)
{
    g_autofree char *path = g_strdup_printf(HS_LEDGER_FOLDER "%u.links", geteuid());
    g_auto(hs_descriptor) folder = hs_folder_open(path, HS_FOLDER_CREATE | HS_FOLDER_PRIVATE, error);
    if (folder < 0)
        return NULL;
    remove_dangling_links(folder);
    struct hs_short_text name = hs_key_file_name(hs_out_key(library), "." LIBRARY_NAME);
    if (fchmod(folder, 0711) != 0 || (symlinkat(library, folder, name.text) != 0 && errno != EEXIST)) {
        (void)hs_fail(error, "%s: %s", path, g_strerror(errno));
        return NULL;
    }
    return g_build_filename(path, name.text, NULL);
}

char *hs_library_path(GError **error)
{
    g_autofree char *command = hs_own_path(error);
    if (!command)
        return NULL;
    g_autofree char *library = g_canonicalize_filename("../../lib/" LIBRARY_NAME, command);
    if (access(library, R_OK) != 0) {
        (void)hs_fail(error, "%s: %s", library, g_strerror(errno));
        return NULL;
    }
    return g_steal_pointer(&library);
}

static char *find_library(GError **error)
{
    g_autofree char *library = hs_library_path(error);
    return library && strpbrk(library, SPECIAL_TO_LOADER) ? link_under_plain_name(library, error)
                                                          : g_steal_pointer(&library);
}

bool hs_set_preload(GError **error)
{
    g_autofree char *library = find_library(error);
    if (!library)
        return false;
    const char *given = g_getenv("LD_PRELOAD");
    g_auto(GStrv) entries = g_strsplit_set(given ? given : "", " :", -1);
    g_autoptr(GString) value = g_string_new(library);
    for (char **entry = entries; *entry; entry++)
        if (**entry && !g_str_has_suffix(*entry, LIBRARY_NAME))
            g_string_append_printf(value, ":%s", *entry);
    g_setenv("LD_PRELOAD", value->str, true);
    return true;
}

static const char *privilege_obstacle(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return NULL;
    if (status.st_mode & S_ISUID && status.st_uid != getuid())
        return "is setuid";
    if (status.st_mode & S_ISGID && status.st_mode & S_IXGRP && status.st_gid != getgid())
        return "is setgid";
    return getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0 ? "has file capabilities" : NULL;
}

/* The loader has no interpreter either, but can be run, and then preloads. Unlike a static program, it has a soname. */
static bool has_soname(int file, const ElfW(Phdr) * dynamic)
{
    ElfW(Dyn) entry;
    for (size_t at = 0; at < MIN(dynamic->p_filesz, 4096); at += sizeof entry)
        if (pread(file, &entry, sizeof entry, (off_t)(dynamic->p_offset + at)) == sizeof entry &&
            entry.d_tag == DT_SONAME)
            return true;
    return false;
}

static const char *linking_obstacle(int file, const ElfW(Ehdr) * header)
{
    if (header->e_ident[EI_CLASS] != ELFCLASS64)
        return HS_OTHER_WORD_SIZE;
    for (size_t i = 0; i < header->e_phnum; i++) {
        ElfW(Phdr) segment;
        if (pread(file, &segment, sizeof segment, (off_t)(header->e_phoff + i * sizeof segment)) != sizeof segment ||
            segment.p_type == PT_INTERP || (segment.p_type == PT_DYNAMIC && has_soname(file, &segment)))
            return NULL;
    }
    return "is statically linked";
}

const char *hs_preload_obstacle(const char *path)
{
    g_autofree char *program = g_strdup(path);
    for (int level = 0; level < MAX_INTERPRETERS; level++) {
        union {
            char text[256];
            ElfW(Ehdr) header;
        } start = {0};
        g_auto(hs_descriptor) file = open(program, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
        bool readable = file >= 0 && read(file, start.text, sizeof start.text - 1) > 0;
        if (!readable || !g_str_has_prefix(start.text, "#!")) {
            const char *obstacle = privilege_obstacle(program);
            return obstacle || !g_str_has_prefix(start.text, ELFMAG) ? obstacle : linking_obstacle(file, &start.header);
        }
        const char *interpreter = start.text + 2 + strspn(start.text + 2, " \t");
        g_free(program);
        program = g_strndup(interpreter, strcspn(interpreter, " \t\n"));
    }
    return NULL;
}
