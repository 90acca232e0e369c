#include "exporter/holders/process/images.h"

#include <elfutils/version.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "exporter/holders/process/core_files.h"

enum { MAX_SEGMENTS = 64, MAX_FRAMES = 512, MOST_IMAGES = 1 << 14 };

static bool read_from_file(const struct hs_loaded *image, uint64_t address, void *bytes, size_t size)
{
    const uint8_t *found = image && image->file ? hs_elf_file_bytes_at(image->file, address - image->bias, size) : NULL;
    if (found)
        memcpy(bytes, found, size);
    return found != NULL;
}

bool hs_images_read(const struct hs_images *images, uint64_t address, void *bytes, size_t size)
{
    if (!images->core)
        return hs_read_process(images->task, address, bytes, size);
    for (size_t done = 0, part; done < size; done += part) {
        part = MIN(size - done, HS_PAGE - (address + done) % HS_PAGE);
        if (!hs_core_read(images->core, address + done, (char *)bytes + done, part) &&
            !read_from_file(hs_areas_find(images->all, address + done), address + done, (char *)bytes + done, part))
            return false;
    }
    return true;
}

static void add_segment(struct hs_loaded *image, const Elf64_Phdr *segment)
{
    uint64_t first_page = segment->p_vaddr & -(uint64_t)HS_PAGE;
    if (!image->range.end) {
        image->bias = image->range.start - first_page;
        image->gap.start = image->gap.end = image->range.start;
    } else if (image->bias + first_page > image->range.end + (image->gap.end - image->gap.start)) {
        image->gap = (struct hs_area){image->range.end, image->bias + first_page};
    }
    image->range.end = (image->bias + segment->p_vaddr + segment->p_memsz + HS_PAGE - 1) & -(uint64_t)HS_PAGE;
}

static bool read_segments(struct hs_loaded *image)
{
    Elf64_Ehdr header;
    Elf64_Phdr segments[MAX_SEGMENTS];
    uint64_t start = image->range.start;
    if (!hs_images_read(image->images, start, &header, sizeof header) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
        header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_phnum > MAX_SEGMENTS ||
        !hs_images_read(image->images, start + header.e_phoff, segments, header.e_phnum * sizeof *segments))
        return false;
    for (const Elf64_Phdr *segment = segments; segment < segments + header.e_phnum; segment++) {
        if (segment->p_type == PT_LOAD)
            add_segment(image, segment);
        if (segment->p_type == PT_TLS)
            image->tls_size = segment->p_memsz;
        if (segment->p_type == PT_DYNAMIC)
            image->dynamic_section = image->bias + segment->p_vaddr;
    }
    return image->range.end > start && image->range.end >> HS_ADDRESS_BITS == 0;
}

/* Tells a loaded file from one that is only mapped, as a program that reads its own symbols does. */
static bool starts_image(const GArray *regions, guint first)
{
    const struct hs_region *all = (const struct hs_region *)regions->data;
    if (all[first].anonymous || all[first].shared || all[first].offset != 0)
        return false;
    for (guint i = first; i < regions->len && strcmp(all[i].path, all[first].path) == 0; i++) {
        if (all[i].executable)
            return true;
        if (i > first && all[i].offset == 0 && all[first].range.end - all[first].range.start > HS_PAGE)
            break;
    }
    return false;
}

static int open_regular(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
}

static int find_elf(Dwfl_Module *module, void **context, const char *name, Dwarf_Addr base, char **file, Elf **elf)
{
    const struct hs_loaded *image = *context;
    if (image->images->core)
        return image->file ? open_regular(image->file->path) : -1;
    g_autofree char *mapped = image->is_program ? g_strdup_printf("/proc/%d/exe", image->images->task)
                                                : g_strdup_printf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64,
                                                                  image->images->task, base, image->first_mapping_end);
    int descriptor = open_regular(mapped);
    if (descriptor >= 0)
        return descriptor;
    if (g_str_has_suffix(name, " (deleted)")) /* libdw then reads the file from the process's memory */
        return dwfl_linux_proc_find_elf(module, context, name, base, file, elf);
    g_autofree char *rooted = g_strdup_printf("/proc/%d/root%s", image->images->task, name);
    return open_regular(rooted);
}

static int find_no_debug_file(G_GNUC_UNUSED Dwfl_Module *module, G_GNUC_UNUSED void **context,
                              G_GNUC_UNUSED const char *name, G_GNUC_UNUSED Dwarf_Addr base,
                              G_GNUC_UNUSED const char *file, G_GNUC_UNUSED const char *link,
                              G_GNUC_UNUSED GElf_Word check, G_GNUC_UNUSED char **found)
{
    return -1;
}

static pid_t next_thread(G_GNUC_UNUSED Dwfl *dwfl, void *context, void **thread_context)
{
    const struct hs_images *images = context;
    bool first = !*thread_context;
    *thread_context = context;
    return first ? images->thread->id : 0;
}

static bool read_word(G_GNUC_UNUSED Dwfl *dwfl, Dwarf_Addr address, Dwarf_Word *result, void *context)
{
    const struct hs_images *images = context;
    uint64_t word = images->snapshot ? hs_snapshot_word(images->snapshot, address) : 0;
    if (!images->snapshot && !hs_images_read(images, address, &word, sizeof word))
        return false;
    uint64_t plain = hs_without_signature(word);
    *result = plain != word && hs_areas_find(images->all, plain) ? plain : word;
    return true;
}

static bool set_registers(Dwfl_Thread *thread, void *context)
{
    uint64_t registers[HS_DWARF_REGISTERS];
    const struct hs_images *images = context;
    hs_thread_dwarf_registers(images->thread, registers);
    dwfl_thread_state_register_pc(thread, hs_thread_instruction(images->thread));
    return dwfl_thread_state_registers(thread, 0, HS_DWARF_REGISTERS, registers);
}

static void open_files(struct hs_images *images, pid_t task)
{
    static const Dwfl_Callbacks file_callbacks = {.find_elf = find_elf, .find_debuginfo = find_no_debug_file};
    static const Dwfl_Thread_Callbacks thread_callbacks = {
        .next_thread = next_thread, .memory_read = read_word, .set_initial_registers = set_registers};
    images->dwfl = dwfl_begin(&file_callbacks);
    images->symbols = hs_symbols_new();
    for (guint i = 0; i < images->all->len; i++) {
        struct hs_loaded *image = hs_loaded_at(images, i);
        void **context;
        image->unwinder = dwfl_report_module(images->dwfl, image->path, image->range.start, image->range.end);
        if (dwfl_module_info(image->unwinder, &context, NULL, NULL, NULL, NULL, NULL, NULL))
            *context = image;
        struct hs_module_description description = {.path = image->file ? image->file->path : image->path,
                                                    .build_id = image->build_id,
                                                    .start = image->range.start,
                                                    .limit = image->range.end,
                                                    .bias = image->bias,
                                                    .pid = task};
        if (images->core && !image->file && !*image->build_id)
            description.path = ""; /* what is there now is another file */
        image->module = hs_module_open(images->symbols, &description);
        if (g_str_has_prefix(image->name, "libc.so") || g_str_has_prefix(image->name, "libc-2.") ||
            (image->is_program && !images->libc))
            images->libc = image;
    }
    dwfl_report_end(images->dwfl, NULL, NULL);
    dwfl_attach_state(images->dwfl, NULL, task, &thread_callbacks, images);
}

static void clear_image(void *element)
{
    struct hs_loaded *image = element;
    g_clear_pointer(&image->symbols, g_hash_table_unref);
    hs_module_close(image->module);
    hs_elf_file_close(image->file);
    g_free(image->build_id);
    g_free(image->path);
}

static struct hs_images *list_images(pid_t task, const struct hs_core *core, const GArray *regions, const char *program)
{
    struct hs_images *images = g_new0(struct hs_images, 1);
    images->task = task;
    images->core = core;
    images->all = g_array_new(false, false, sizeof(struct hs_loaded));
    g_array_set_clear_func(images->all, clear_image);
    for (guint i = 0; i < regions->len; i++) {
        const struct hs_region *region = &g_array_index(regions, struct hs_region, i);
        struct hs_loaded image = {
            .range.start = region->range.start, .first_mapping_end = region->range.end, .images = images};
        struct hs_loaded *around = hs_areas_find(images->all, region->range.start);
        if ((around && g_str_equal(around->path, region->path)) || !starts_image(regions, i) || !read_segments(&image))
            continue;
        if (around) /* the kernel leaves the gap between an old loader's segments free for other files */
            around->range.end = region->range.start;
        image.path = g_strdup(region->path);
        image.name = strrchr(image.path, '/') ? strrchr(image.path, '/') + 1 : image.path;
        image.is_program = g_strcmp0(image.path, program) == 0;
        image.is_of_glibc =
            g_regex_match_simple("^((libc|libm|libpthread|ld)(-2\\.\\d+)?|ld-linux.*)\\.so", image.name, 0, 0);
        image.is_profiler = strstr(image.name, "libheapsip.so") != NULL;
        g_array_append_val(images->all, image);
    }
    return images;
}

struct hs_images *hs_images_open(pid_t task, const GArray *regions)
{
    g_autofree char *link = g_strdup_printf("/proc/%d/exe", task), *program = g_file_read_link(link, NULL);
    struct hs_images *images = list_images(task, NULL, regions, program);
    open_files(images, task);
    return images;
}

struct hs_images *hs_images_open_core(struct hs_core *core, const char *program, GError **error)
{
    if (!core->has_paths)
        hs_core_guess_paths(core);
    struct hs_images *images = list_images(0, core, core->regions, hs_core_program_path(core));
    bool sound = images->all->len <= MOST_IMAGES || hs_fail(error, "has more than %d libraries", MOST_IMAGES),
         has_program = false;
    for (guint i = 0; sound && i < images->all->len; i++) {
        struct hs_loaded *image = hs_loaded_at(images, i);
        has_program |= image->is_program;
        sound = hs_core_find_file(core, image, image->is_program ? program : NULL, error);
    }
    if (sound && !has_program)
        sound = hs_fail(
            error,
            hs_core_is_cut(core)
                ? "is cut before the header of its program"
                : "lacks the header of its program; /proc/PID/coredump_filter must have bit 4, as it has by default");
    if (sound)
        open_files(images, 0);
    else
        g_clear_pointer(&images, hs_images_free);
    return images;
}

void hs_images_free(struct hs_images *images)
{
    g_array_unref(images->all);
    g_clear_pointer(&images->symbols, hs_symbols_free);
    dwfl_end(images->dwfl);
    g_free(images);
}

enum hs_effort hs_loaded_effort(const struct hs_loaded *image)
{
    struct hs_loaded *own = hs_loaded_at(image->images, (guint)(image - hs_loaded_at(image->images, 0)));
    if (own->effort == HS_READ_NOTHING) {
        uint64_t cost = hs_module_dwarf_cost(image->module);
        own->effort = !cost || hs_allowance_can_spare(image->images->allowance, cost) ? HS_READ_ALL : HS_READ_SYMBOLS;
    }
    return own->effort;
}

bool hs_loaded_is_constant(const struct hs_loaded *image, uint64_t address, size_t size)
{
    GElf_Addr bias;
    GElf_Phdr segment;
    Elf *file = dwfl_module_getelf(image->unwinder, &bias);
    for (int i = 0; file && gelf_getphdr(file, i, &segment); i++) {
        uint64_t offset = address - image->bias - segment.p_vaddr;
        if (segment.p_type == PT_LOAD && offset < segment.p_filesz)
            return !(segment.p_flags & PF_W) && size <= segment.p_filesz - offset;
    }
    return false;
}

struct hs_area hs_loaded_symbol(struct hs_loaded *image, const char *name)
{
    GElf_Sym symbol;
    GElf_Addr address;
    if (!image->symbols) {
        image->symbols = g_hash_table_new(g_str_hash, g_str_equal);
        for (int i = 1, count = dwfl_module_getsymtab(image->unwinder); i < count; i++) {
            const char *found = dwfl_module_getsym_info(image->unwinder, i, &symbol, &address, NULL, NULL, NULL);
            if (found && symbol.st_shndx != SHN_UNDEF)
                g_hash_table_insert(image->symbols, (void *)found, GINT_TO_POINTER(i));
        }
    }
    int index = GPOINTER_TO_INT(g_hash_table_lookup(image->symbols, name));
    if (!index || !dwfl_module_getsym_info(image->unwinder, index, &symbol, &address, NULL, NULL, NULL))
        return (struct hs_area){0};
    address = image->bias + symbol.st_value;
    return (struct hs_area){address, address + MAX(symbol.st_size, 1)};
}

struct hs_loaded *hs_images_defining(const struct hs_images *images, const char *name)
{
    for (guint i = 0; i < images->all->len; i++)
        if (!hs_loaded_at(images, i)->is_profiler && hs_loaded_symbol(hs_loaded_at(images, i), name).end)
            return hs_loaded_at(images, i);
    return NULL;
}

static uint32_t describe(const struct hs_images *images, const char *prefix, const char *subject, size_t index)
{
    g_autofree char *name = g_strconcat(prefix, subject, NULL);
    uint64_t start = hs_loaded_symbol(images->libc, name).start;
    uint32_t value;
    return start && hs_images_read(images, start + index * sizeof value, &value, sizeof value) ? value : 0;
}

uint32_t hs_libc_size_of(const struct hs_images *images, const char *structure)
{
    return describe(images, "_thread_db_sizeof_", structure, 0);
}

uint32_t hs_libc_offset_of(const struct hs_images *images, const char *structure_and_field)
{
    return describe(images, "_thread_db_", structure_and_field, 2); /* after its bits and its count */
}

#if !_ELFUTILS_PREREQ(0, 188)
#define dwfl_frame_reg(frame, number, value) ((void)(value), -1)
#endif

static int add_frame(Dwfl_Frame *state, void *context)
{
    static const unsigned saved[HS_SAVED_REGISTERS] = {HS_DWARF_SAVED_REGISTERS};
    GArray *frames = context;
    /* A register that libdw has lost track of still has the value that it had in the callee. */
    struct hs_stack_frame frame = {0};
    if (frames->len)
        frame = g_array_index(frames, struct hs_stack_frame, frames->len - 1);
    bool interrupted;
    if (!dwfl_frame_pc(state, &frame.instruction, &interrupted))
        return DWARF_CB_ABORT;
    frame.instruction -= !interrupted;
    Dwarf_Word value;
    if (dwfl_frame_reg(state, HS_DWARF_STACK_POINTER, &value) == 0)
        frame.stack_pointer = value;
    for (size_t i = 0; i < HS_SAVED_REGISTERS; i++)
        if (dwfl_frame_reg(state, saved[i], &value) == 0)
            frame.saved[i] = value;
    g_array_append_val(frames, frame);
    return frames->len < MAX_FRAMES ? DWARF_CB_OK : DWARF_CB_ABORT;
}

GArray *hs_images_unwind(struct hs_images *images, struct hs_snapshot *snapshot, const struct hs_thread *thread)
{
    GArray *frames = g_array_new(false, false, sizeof(struct hs_stack_frame));
    images->snapshot = snapshot;
    images->thread = thread;
    dwfl_getthread_frames(images->dwfl, thread->id, add_frame, frames);
    return frames;
}
