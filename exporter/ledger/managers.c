#include "exporter/ledger/managers.h"

#include <fnmatch.h>
#include <string.h>

#include "exporter/symbols/elf_file.h"
#include "profiler/ledger/layout.h"

/* Bounds the search for a mark in a very large program. */
enum { MOST_SEARCHED_BYTES = 16 << 20 };

static const struct hs_manager allocators[] = {
    {.name = "jemalloc",
     .files = {"libjemalloc.so*"},
     .section = ".rodata",
     .mark = "<jemalloc>: ",
     .place = "free memory that jemalloc keeps",
     .advice = "Try MALLOC_CONF=background_thread:true,dirty_decay_ms:1000,narenas:2. Pages that still hold a live "
               "block come back only if the program moves it, as Redis does with `activedefrag yes`."},
    {.name = "tcmalloc",
     .files = {"libtcmalloc*.so*"},
     .section = ".rodata",
     .mark = "TCMALLOC_SKIP_SBRK",
     .place = "free memory that tcmalloc keeps",
     .advice = "Try TCMALLOC_RELEASE_RATE=10 or TCMALLOC_AGGRESSIVE_DECOMMIT=true, or call "
               "MallocExtension_ReleaseFreeMemory()."},
    {.name = "mimalloc",
     .files = {"libmimalloc*.so*"},
     .section = ".rodata",
     .mark = "mimalloc: error: ",
     .place = "free memory that mimalloc keeps",
     .advice = "Try MIMALLOC_PURGE_DELAY=0 (MIMALLOC_PAGE_RESET=1 before version 2.1), or call mi_collect(true)."},
    {0},
};

static const struct hs_manager runtimes[] = {
    {.name = "v8",
     .files = {"node", "nodejs", "libnode.so*", "libv8*.so*"},
     .section = ".dynstr",
     .mark = "_ZN2v87Isolate",
     .mapper = "v8::",
     .place = "V8's JavaScript heap",
     .advice = "Start Node with --heapsnapshot-signal=SIGUSR2 and compare two heap snapshots, or use --heap-prof. "
               "A young process also gains some tens of MB without a leak, while V8 enlarges its young generation."},
    {.name = "jvm",
     .files = {"java", "libjvm.so"},
     .mapper = "os::",
     .place = "the JVM's heap",
     .advice = "Compare two runs of `jcmd PID GC.class_histogram`, or take `jcmd PID GC.heap_dump FILE`. The heap may "
               "also grow towards -Xmx without a leak."},
    {.name = "go",
     .section = ".go.buildinfo",
     .mark = "Go buildinf",
     .mapper = "cgo_mmap",
     .place = "Go's heap",
     .advice = "Take Go's own heap profiles (net/http/pprof or runtime/pprof), and compare two with `heapsip diff`."},
    {.name = "ruby",
     .files = {"ruby", "ruby[0-9]*", "libruby*.so*"},
     .place = "Ruby's object slots",
     .advice = "Record again with `heapsip run --small-objects`, which samples them unless the program has Ractors."},
    {.name = "php",
     .files = {"php", "php[0-9]*", "php-fpm*", "libphp*.so*"},
     .mapper = "zend_mm_",
     .place = "PHP's heap",
     .advice = "Record again with USE_ZEND_ALLOC=0, which makes PHP use malloc, or use PHP's memprof extension."},
    {.name = "luajit",
     .files = {"luajit*", "libluajit*.so*"},
     .mapper = "lj_alloc",
     .place = "LuaJIT's heap",
     .advice = "Log collectgarbage(\"count\") after a full collection, and look for a table that only gains entries."},
    /* Python's heap is sampled. It is listed because it may hold a mimalloc that serves nothing else. */
    {.name = "python", .files = {"python", "python[0-9]*", "libpython*.so*"}},
    {.name = "stripped-allocator",
     .mapper = "pages_map",
     .place = "the heap of an allocator that is linked into this stripped program",
     .advice = "Record a build that has its symbol table, or that uses the allocator as a shared library. "
               "`heapsip top --heap mmap` shows who made it map more."},
    {0},
};

static const struct hs_manager *find_by_name(const struct hs_manager *manager, const char *name)
{
    while (manager->name && g_strcmp0(manager->name, name) != 0)
        manager++;
    return manager->name ? manager : NULL;
}

static const struct hs_manager *find_by_file(const struct hs_manager *manager, const char *path)
{
    const char *slash = strrchr(path, '/');
    for (; manager->name; manager++)
        for (size_t i = 0; i < G_N_ELEMENTS(manager->files) && manager->files[i]; i++)
            if (fnmatch(manager->files[i], slash ? slash + 1 : path, 0) == 0)
                return manager;
    return NULL;
}

static const struct hs_manager *find_by_mark(const struct hs_manager *manager, const struct hs_elf_file *program)
{
    for (; manager->name; manager++) {
        Elf_Scn *section = manager->section ? hs_elf_file_section(program, manager->section, NULL) : NULL;
        const Elf_Data *data = section ? elf_rawdata(section, NULL) : NULL;
        if (data && data->d_buf &&
            memmem(data->d_buf, MIN(data->d_size, MOST_SEARCHED_BYTES), manager->mark, strlen(manager->mark)))
            return manager;
    }
    return NULL;
}

void hs_managers_notice_file(struct hs_managers *managers, const char *path)
{
    managers->allocator = managers->allocator ?: find_by_file(allocators, path);
    managers->runtime = managers->runtime ?: find_by_file(runtimes, path);
}

void hs_managers_notice_program(struct hs_managers *managers, const char *path)
{
    struct hs_elf_file *program = managers->runtime ? NULL : hs_elf_file_open(path, "");
    if (!program)
        return;
    managers->runtime = find_by_mark(runtimes, program);
    if (!managers->runtime && !managers->allocator) {
        managers->allocator = find_by_mark(allocators, program);
        if (managers->allocator && !hs_elf_file_section(program, ".symtab", NULL))
            managers->runtime = find_by_name(runtimes, "stripped-allocator");
    }
    hs_elf_file_close(program);
}

void hs_managers_add_facts(struct hs_profile *profile, struct hs_managers managers)
{
    hs_profile_add_fact(profile, "allocator", "%s", managers.allocator ? managers.allocator->name : "glibc");
    if (managers.runtime)
        hs_profile_add_fact(profile, "runtime", "%s", managers.runtime->name);
}

struct hs_managers hs_managers_of(const struct hs_profile *profile)
{
    const char *allocator = hs_profile_fact(profile, "allocator");
    struct hs_managers managers = {find_by_name(allocators, allocator),
                                   find_by_name(runtimes, hs_profile_fact(profile, "runtime"))};
    if (allocator)
        return managers;
    hs_managers_notice_file(&managers, hs_profile_fact(profile, "name") ?: "");
    for (uint32_t i = 0; i < profile->mapping_count; i++)
        hs_managers_notice_file(&managers, profile->mappings[i].path);
    return managers;
}

bool hs_backs_runtime_heap(const struct hs_profile *profile, const struct hs_sample *sample)
{
    if (sample->depth == 0 || strcmp(sample->heap, "mmap") != 0 || hs_is_thread_stack(sample))
        return false;
    const struct hs_location *caller = &profile->locations[sample->stack[0]];
    const char *function = profile->functions[caller->lines[caller->line_count - 1].function].name;
    const char *module = caller->mapping == HS_NONE ? "" : profile->mappings[caller->mapping].path;
    const struct hs_manager *runtime = find_by_file(runtimes, module);
    if (runtime)
        return runtime->mapper != NULL;
    /* A runtime that is linked into a program shares it with code that may map memory for other ends. */
    runtime = find_by_name(runtimes, hs_profile_fact(profile, "runtime"));
    return runtime && runtime->mapper && !strstr(module, ".so") &&
           (strstr(function, runtime->mapper) || strstr(function, "+0x"));
}

bool hs_is_thread_stack(const struct hs_sample *sample)
{
    for (uint32_t i = 0; i < sample->label_count; i++)
        if (g_str_equal(sample->labels[i].key, "label") && g_str_equal(sample->labels[i].text, HS_THREAD_STACK_LABEL))
            return g_str_equal(sample->heap, "mmap");
    return false;
}
