#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <glib/gstdio.h>
#include <link.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "exporter/profile/unnamed.h"
#include "exporter/symbols/elf_file.h"
#include "exporter/symbols/later.h"
#include "exporter/symbols/symbols.h"

/* The tests look up this program's own addresses, in copies of it. */
static char *folder, *copy, *build_id;
static struct hs_symbols *symbols;
static struct hs_module_description self;
static char *thread_block;

long known_variable[4];
__thread long known_thread_local[4];

static int describe_self(struct dl_phdr_info *info, size_t size G_GNUC_UNUSED, void *data G_GNUC_UNUSED)
{
    self = (struct hs_module_description){
        .path = copy, .build_id = build_id, .limit = UINT64_MAX, .bias = info->dlpi_addr};
    thread_block = info->dlpi_tls_data;
    return 1;
}

static void copy_self(void)
{
    g_autoptr(GMappedFile) file = g_mapped_file_new("/proc/self/exe", FALSE, NULL);
    assert_true(g_file_set_contents_full(copy, g_mapped_file_get_contents(file), g_mapped_file_get_length(file),
                                         G_FILE_SET_CONTENTS_NONE, 0600, NULL));
}

static int begin(void **state G_GNUC_UNUSED)
{
    folder = g_dir_make_tmp("heapsip-symbols-XXXXXX", NULL);
    copy = g_build_filename(folder, "program", NULL);
    copy_self();
    struct hs_elf_file *file = hs_elf_file_open(copy, "");
    build_id = g_strdup(file->build_id);
    hs_elf_file_close(file);
    dl_iterate_phdr(describe_self, NULL);
    symbols = hs_symbols_new();
    return 0;
}

static int end(void **state G_GNUC_UNUSED)
{
    hs_symbols_free(symbols);
    unlink(copy);
    rmdir(folder);
    g_free(folder);
    g_free(copy);
    g_free(build_id);
    return 0;
}

static bool names(struct hs_module *module, void (*function)(void), const char *name)
{
    return g_strcmp0(hs_module_function_name(module, (uintptr_t)function), name) == 0;
}
#define NAMES(module, function) names(module, (void (*)(void))(function), #function)

static bool is_symbolised(const struct hs_module_description *description)
{
    struct hs_module *module = hs_module_open(symbols, description);
    bool named = NAMES(module, copy_self);
    hs_module_close(module);
    hs_symbols_release(symbols, 0);
    return named;
}

static void another_build_gives_an_offset(void **state G_GNUC_UNUSED)
{
    assert_true(is_symbolised(&self));
    self.build_id = "0123456789abcdef";
    struct hs_module *module = hs_module_open(symbols, &self);
    g_autoptr(hs_profile) profile = hs_profile_new();
    hs_module_add_location(module, profile, hs_module_add_mapping(module, profile), (uintptr_t)copy_self);
    g_autofree char *expected = g_strdup_printf("program+0x%lx", (uintptr_t)copy_self - self.bias);
    assert_string_equal(profile->functions[0].name, expected);
    assert_string_equal(profile->mappings[0].build_id, self.build_id);
    hs_module_close(module);
}

static void finds_variables(void **state G_GNUC_UNUSED)
{
    struct hs_module *module = hs_module_open(symbols, &self);
    struct hs_variable variable;
    assert_true(hs_module_find_variable(module, (uintptr_t)&known_variable[3], &variable));
    assert_string_equal(variable.name, "known_variable");
    assert_int_equal(variable.start, (uintptr_t)known_variable);
    assert_true(hs_module_find_thread_local(module, (char *)&known_thread_local[1] - thread_block, &variable));
    assert_string_equal(variable.name, "known_thread_local");
    assert_false(hs_module_find_variable(module, (uintptr_t)copy_self, &variable));
    hs_module_close(module);
}

static void outlasts_deletion(void **state G_GNUC_UNUSED)
{
    struct hs_module *module = hs_module_open(symbols, &self);
    unlink(copy);
    assert_true(g_file_set_contents(copy, "replaced", -1, NULL));
    assert_true(NAMES(module, copy_self));
    g_autoptr(hs_profile) profile = hs_profile_new();
    hs_module_add_location(module, profile, HS_NONE, (uintptr_t)describe_self);
    assert_string_equal(profile->functions[0].name, "describe_self");
    assert_true(g_str_has_suffix(profile->functions[0].file, "symbols_test.c"));
    hs_module_close(module);
}

static void shares_a_build_between_processes_for_a_while(void **state G_GNUC_UNUSED)
{
    hs_module_close(hs_module_open(symbols, &self));
    unlink(copy);
    hs_symbols_trim(symbols);
    assert_true(is_symbolised(&self));
    assert_false(is_symbolised(&self));
}

static void survives_a_file_overwritten_in_place(void **state G_GNUC_UNUSED)
{
    struct hs_module *module = hs_module_open(symbols, &self);
    assert_int_equal(utimensat(AT_FDCWD, copy, (struct timespec[2]){{1, 0}, {1, 0}}, 0), 0);
    assert_true(NAMES(module, copy_self));
    assert_int_equal(truncate(copy, 10), 0);
    assert_true(NAMES(module, copy_self));
    assert_null(hs_module_function_name(module, (uintptr_t)describe_self));
    hs_module_close(module);
}

/* Under another name, no look at its path can give a warning. */
static void survives_a_file_cut_while_it_is_read(void **state G_GNUC_UNUSED)
{
    signal(SIGBUS, SIG_DFL); /* in the place of cmocka's handler */
    struct hs_module *module = hs_module_open(symbols, &self);
    assert_true(NAMES(module, copy_self));
    int descriptor = open(copy, O_WRONLY);
    unlink(copy);
    assert_int_equal(ftruncate(descriptor, 10), 0);
    close(descriptor);
    g_autoptr(hs_profile) profile = hs_profile_new();
    hs_module_add_location(module, profile, HS_NONE, (uintptr_t)describe_self);
    g_autofree char *expected = g_strdup_printf("program+0x%lx", (uintptr_t)describe_self - self.bias);
    assert_string_equal(profile->functions[0].name, expected);
    hs_module_close(module);
}

static void reaches_a_deleted_program_through_its_process(void **state G_GNUC_UNUSED)
{
    unlink(copy);
    assert_false(is_symbolised(&self));
    self.pid = getpid();
    self.start = (uintptr_t)copy_self;
    assert_true(is_symbolised(&self));
    self.build_id = NULL;
    assert_true(is_symbolised(&self));
}

/* This and the next need root. */
static void reaches_a_deleted_library_through_its_process(void **state G_GNUC_UNUSED)
{
    int descriptor = open(copy, O_RDONLY);
    void *mapping = mmap(NULL, 1, PROT_READ, MAP_PRIVATE, descriptor, 0);
    close(descriptor);
    unlink(copy);
    self.pid = getpid();
    self.start = (uintptr_t)mapping;
    struct hs_module *module = hs_module_open(symbols, &self);
    assert_true(hs_module_found(module));
    hs_module_close(module);
    munmap(mapping, 1);
}

static void reaches_a_file_under_another_root(void **state G_GNUC_UNUSED)
{
    pid_t child = fork();
    if (child == 0)
        _exit(chroot(folder) == 0 ? raise(SIGSTOP) : 1);
    int status;
    waitpid(child, &status, WUNTRACED);
    assert_true(WIFSTOPPED(status));
    self.path = "/program";
    bool without_process = is_symbolised(&self);
    self.pid = child;
    bool with_process = is_symbolised(&self);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    assert_false(without_process);
    assert_true(with_process);
}

static void opens_only_regular_files(void **state G_GNUC_UNUSED)
{
    unlink(copy);
    assert_int_equal(mkfifo(copy, 0600), 0);
    assert_false(is_symbolised(&self));
    self.path = folder;
    assert_false(is_symbolised(&self));
}

static void holds_no_descriptor(void **state G_GNUC_UNUSED)
{
    int lowest = dup(STDERR_FILENO);
    close(lowest);
    struct hs_module *module = hs_module_open(symbols, &self);
    assert_true(NAMES(module, copy_self));
    assert_int_equal(fcntl(lowest, F_GETFD), -1);
    assert_int_equal(fcntl(lowest + 1, F_GETFD), -1);
    hs_module_close(module);
}

static void survives_damaged_files(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    GStatBuf status;
    g_stat(copy, &status);
    int descriptor = open(copy, O_WRONLY), named = 0;
    for (int round = 0; round < 100; round++) {
        for (int i = 0; i < 100; i++) {
            uint32_t noise = g_rand_int(random);
            assert_int_equal(pwrite(descriptor, &noise, 1, g_rand_int_range(random, 4096, status.st_size)), 1);
        }
        named += is_symbolised(&self);
    }
    close(descriptor);
    assert_true(named > 0);
}

/* Release 5ae6b88 wrote one mapping for the whole module, and named each address apart. */
static void names_a_profile_later(void **state G_GNUC_UNUSED)
{
    g_unsetenv("DEBUGINFOD_URLS");
    hs_naming_start((const char *[]){folder, NULL}, "heapsip top");
    g_autoptr(hs_profile) profile = hs_profile_new_heap(1);
    uint64_t start = 0x550000000000, offset = (uintptr_t)copy_self - self.bias;
    hs_profile_add_mapping(profile, (struct hs_mapping){start, start + 0x10000000, 0, "/on/another/machine", build_id});
    hs_profile_add_location(profile, (struct hs_location){.address = start + offset});
    hs_name_later(profile);
    const struct hs_location *location = profile->locations;
    assert_string_equal(profile->functions[location->lines[location->line_count - 1].function].name, "copy_self");
    assert_int_equal(hs_location_detail(profile, location), HS_DETAIL_LINE);
}

static void completes_what_a_collector_left_out(void **state G_GNUC_UNUSED)
{
    struct hs_module *module = hs_module_open(symbols, &self);
    g_autoptr(hs_profile) profile = hs_profile_new_heap(1);
    uint32_t mapping = hs_module_add_mapping(module, profile);
    hs_module_add_location(module, profile, mapping, (uintptr_t)describe_self);
    hs_module_find_code(module, (uintptr_t)copy_self, HS_READ_SYMBOLS);
    hs_module_add_known_location(module, profile, mapping, (uintptr_t)copy_self);
    hs_module_close(module);
    assert_int_equal(hs_location_detail(profile, &profile->locations[1]), HS_DETAIL_NAME);
    assert_true(hs_is_dwarf_unread(profile, build_id));
    hs_name_later(profile);
    assert_int_equal(hs_location_detail(profile, &profile->locations[1]), HS_DETAIL_LINE);
    assert_false(hs_is_dwarf_unread(profile, build_id));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(another_build_gives_an_offset, begin, end),
        cmocka_unit_test_setup_teardown(finds_variables, begin, end),
        cmocka_unit_test_setup_teardown(outlasts_deletion, begin, end),
        cmocka_unit_test_setup_teardown(shares_a_build_between_processes_for_a_while, begin, end),
        cmocka_unit_test_setup_teardown(survives_a_file_overwritten_in_place, begin, end),
        cmocka_unit_test_setup_teardown(survives_a_file_cut_while_it_is_read, begin, end),
        cmocka_unit_test_setup_teardown(reaches_a_deleted_program_through_its_process, begin, end),
        cmocka_unit_test_setup_teardown(reaches_a_deleted_library_through_its_process, begin, end),
        cmocka_unit_test_setup_teardown(reaches_a_file_under_another_root, begin, end),
        cmocka_unit_test_setup_teardown(opens_only_regular_files, begin, end),
        cmocka_unit_test_setup_teardown(holds_no_descriptor, begin, end),
        cmocka_unit_test_setup_teardown(survives_damaged_files, begin, end),
        /* These come last, in this order, since the first changes how the process searches. */
        cmocka_unit_test_setup_teardown(names_a_profile_later, begin, end),
        cmocka_unit_test_setup_teardown(completes_what_a_collector_left_out, begin, end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
