#include "exporter/symbols/search.h"

#include <elfutils/libdwelf.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "exporter/symbols/debuginfod.h"
#include "exporter/symbols/folders.h"

#define DEBUG_FOLDER "/usr/lib/debug"

static pid_t wide_process;

struct search {
    const struct hs_module_description *module;
    const char *roots[3]; /* the process's own, if it can be reached, then ours */
};

static struct hs_elf_file *open_below(const char *root, const char *path, const char *build_id)
{
    g_autofree char *whole = g_strconcat(root, path, NULL);
    return hs_elf_file_open(whole, build_id);
}

/* The entry of /proc/PID/map_files that holds the module's first byte, or NULL. */
static char *find_mapping_link(const struct hs_module_description *module)
{
    g_autofree char *folder = g_strdup_printf("/proc/%d/map_files", module->pid);
    g_autoptr(GDir) entries = g_dir_open(folder, 0, NULL);
    for (const char *name; entries && (name = g_dir_read_name(entries));) {
        char *dash;
        if (strtoull(name, &dash, 16) <= module->start && *dash == '-' && module->start < strtoull(dash + 1, NULL, 16))
            return g_build_filename(folder, name, NULL);
    }
    return NULL;
}

/* Asks the kernel what is mapped there. Anyone who may trace the process can read the link, but only root follow it. */
static struct hs_elf_file *open_mapped_file(const struct search *search, bool *known)
{
    const struct hs_module_description *module = search->module;
    g_autofree char *link = find_mapping_link(module);
    g_autofree char *target = link ? g_file_read_link(link, NULL) : NULL;
    *known = target != NULL;
    if (!target)
        return NULL;
    g_autofree char *program_link = g_strdup_printf("/proc/%d/exe", module->pid);
    g_autofree char *program = g_file_read_link(program_link, NULL);
    struct hs_elf_file *file = open_below(search->roots[0], target, module->build_id);
    if (!file)
        file = hs_elf_file_open(g_strcmp0(program, target) == 0 ? program_link : link, module->build_id);
    return file;
}

static struct hs_elf_file *open_program(const struct search *search)
{
    const struct hs_module_description *module = search->module;
    bool known = false;
    /* Without a build id, nothing would show that the path leads to another file by now. */
    struct hs_elf_file *file = module->pid && !*module->build_id ? open_mapped_file(search, &known) : NULL;
    if (known)
        return file;
    if (!*module->build_id)
        return open_below(search->roots[0], module->path, "");
    /* Our own root first: that path still shows an overwrite after the process has gone. */
    file = hs_elf_file_open(module->path, module->build_id);
    if (!file && module->pid)
        file = open_below(search->roots[0], module->path, module->build_id);
    if (!file && module->pid)
        file = open_mapped_file(search, &known);
    return file;
}

static struct hs_elf_file *open_by_build_id(const struct search *search, const char *build_id)
{
    if (!hs_is_build_id(build_id))
        return NULL;
    g_autofree char *path = g_strdup_printf(DEBUG_FOLDER "/.build-id/%.2s/%s.debug", build_id, build_id + 2);
    struct hs_elf_file *file = NULL;
    for (const char *const *root = search->roots; *root && !file; root++)
        file = open_below(*root, path, build_id);
    return file;
}

static char *real_folder(const char *path)
{
    g_autofree char *real = realpath(path, NULL);
    return g_path_get_dirname(real ? real : path);
}

static struct hs_elf_file *open_by_debug_link(const struct search *search, const struct hs_elf_file *program)
{
    GElf_Word checksum;
    const char *name = dwelf_elf_gnu_debuglink(program->elf, &checksum);
    if (!name)
        return NULL;
    g_autofree char *folder = real_folder(search->module->path);
    static const char *const places[][2] = {{"", "/"}, {"", "/.debug/"}, {DEBUG_FOLDER, "/"}};
    for (const char *const *root = search->roots; *root; root++) {
        for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
            g_autofree char *path = g_strconcat(places[i][0], folder, places[i][1], name, NULL);
            struct hs_elf_file *file = open_below(*root, path, program->build_id);
            if (file && hs_elf_file_detail(file) >= HS_FILE_HAS_SYMBOLS &&
                (*program->build_id || crc32_z(0, (const Bytef *)file->bytes, file->status.st_size) == checksum))
                return file;
            hs_elf_file_close(file);
        }
    }
    return NULL;
}

/* Gives the path of the supplement that a file needs, and its build id (g_free); or NULL. */
static const char *read_supplement_link(struct hs_elf_file *const files[HS_FILE_ROLES], char **build_id)
{
    Elf_Scn *section = hs_elf_file_section(hs_most_telling_file(files), ".gnu_debugaltlink", NULL);
    Elf_Data *link = elf_getdata(section, NULL);
    const char *name = link ? link->d_buf : NULL;
    size_t length = name ? strnlen(name, link->d_size) + 1 : 0;
    if (!name || length >= link->d_size)
        return NULL;
    *build_id = hs_hexadecimal(name + length, link->d_size - length);
    return name;
}

static struct hs_elf_file *open_supplement(const struct search *search, struct hs_elf_file *const files[HS_FILE_ROLES])
{
    g_autofree char *build_id = NULL;
    const char *name = read_supplement_link(files, &build_id);
    if (!name)
        return NULL;
    struct hs_elf_file *file = open_by_build_id(search, build_id);
    for (const char *const *root = search->roots; *root && !file && *name == '/'; root++)
        file = open_below(*root, name, build_id);
    if (file)
        return file;
    g_autofree char *folder = real_folder(hs_most_telling_file(files)->path);
    g_autofree char *path = g_build_filename(folder, name, NULL);
    return hs_elf_file_open(path, build_id);
}

void hs_search_files(const struct hs_module_description *module, struct hs_elf_file *files[HS_FILE_ROLES])
{
    g_autofree char *root = g_strdup_printf("/proc/%d/root/", module->pid);
    struct search search = {module, {""}};
    if (module->pid && access(root, X_OK) == 0)
        search = (struct search){module, {root, ""}};

    struct hs_elf_file *program = open_program(&search), *debug = NULL;
    if (!hs_elf_file_has_dwarf(program))
        debug = open_by_build_id(&search, program ? program->build_id : module->build_id);
    if (program && !debug && !hs_elf_file_has_dwarf(program))
        debug = open_by_debug_link(&search, program);
    files[HS_FILE_PROGRAM] = program;
    files[HS_FILE_DEBUG] = debug;
    files[HS_FILE_SUPPLEMENT] = open_supplement(&search, files);
}

/* Keeps in `*best` whichever tells more, and closes the other. */
static void keep_better(struct hs_elf_file **best, struct hs_elf_file *other)
{
    if (hs_elf_file_detail(other) > hs_elf_file_detail(*best)) {
        hs_elf_file_close(*best);
        *best = other;
    } else {
        hs_elf_file_close(other);
    }
}

/* Looks in the user's folders, then asks the servers, as long as DWARF is lacking. */
static void find_debug_file_elsewhere(const char *build_id, const char *name, struct hs_elf_file **debug)
{
    if (hs_elf_file_has_dwarf(*debug))
        return;
    for (const GSList *path = hs_symbol_folders_find(build_id); path; path = path->next)
        keep_better(debug, hs_elf_file_open(path->data, build_id));
    if (!hs_elf_file_has_dwarf(*debug))
        keep_better(debug, hs_debuginfod_fetch(HS_DOWNLOAD_DEBUG_FILE, build_id, name));
}

/* Where no debug file is to be had, a stripped copy still has its dynamic symbols and its unwind tables. */
struct hs_elf_file *hs_search_program_elsewhere(const char *build_id, const char *name)
{
    if (wide_process != getpid() || !hs_is_build_id(build_id))
        return NULL;
    for (const GSList *path = hs_symbol_folders_find(build_id); path; path = path->next) {
        struct hs_elf_file *file = hs_elf_file_open(path->data, build_id);
        if (hs_elf_file_section(file, ".text", NULL))
            return file;
        hs_elf_file_close(file);
    }
    return hs_debuginfod_fetch(HS_DOWNLOAD_PROGRAM, build_id, name);
}

void hs_search_widely(void)
{
    wide_process = getpid();
}

void hs_search_elsewhere(const char *path, const char *build_id, struct hs_elf_file *files[HS_FILE_ROLES])
{
    if (wide_process != getpid() || !hs_is_build_id(build_id))
        return;
    if (!hs_elf_file_has_dwarf(files[HS_FILE_PROGRAM]))
        find_debug_file_elsewhere(build_id, path, &files[HS_FILE_DEBUG]);
    if (!files[HS_FILE_PROGRAM] && hs_elf_file_detail(files[HS_FILE_DEBUG]) < HS_FILE_HAS_SYMBOLS)
        files[HS_FILE_PROGRAM] = hs_search_program_elsewhere(build_id, path);
    g_autofree char *supplement_id = NULL;
    const char *supplement = read_supplement_link(files, &supplement_id);
    if (files[HS_FILE_SUPPLEMENT] || !supplement || !hs_is_build_id(supplement_id))
        return;
    files[HS_FILE_SUPPLEMENT] = open_supplement(&(struct search){.roots = {""}}, files);
    if (!files[HS_FILE_SUPPLEMENT])
        find_debug_file_elsewhere(supplement_id, supplement, &files[HS_FILE_SUPPLEMENT]);
}
