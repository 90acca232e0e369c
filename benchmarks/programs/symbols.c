/* CPU time of symbolising in libc with its debug file, and of finding the sites of many stacks. */
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <time.h>

#include "exporter/analysis/site/frames.h"
#include "exporter/symbols/symbols.h"

enum { ADDRESSES = 10000, ADDRESS_GAP = 100, DEPTH = 20 };

static double milliseconds_since(clock_t start)
{
    return (double)(clock() - start) * 1000 / CLOCKS_PER_SEC;
}

static void time_addresses(const char *what, struct hs_symbols *symbols, int count)
{
    Dl_info place;
    struct link_map *libc;
    void *first = dlsym(RTLD_DEFAULT, "__libc_start_main");
    dladdr1(first, &place, (void **)&libc, RTLD_DL_LINKMAP);
    g_autoptr(hs_profile) profile = hs_profile_new();
    clock_t start = clock();
    struct hs_module *module = hs_module_open(
        symbols, &(struct hs_module_description){.path = libc->l_name, .limit = UINT64_MAX, .bias = libc->l_addr});
    for (int i = 0; i < count; i++)
        hs_module_add_location(module, profile, HS_NONE, (uintptr_t)first + i * ADDRESS_GAP);
    hs_module_close(module);
    printf("%-44s %8.1f ms%s\n", what, milliseconds_since(start), *profile->functions[0].file ? "" : " (no libc6-dbg)");
}

/* A tenth as many functions as stacks; half of them are the standard library's. */
static void time_sites(uint32_t stack_count)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(hs_profile) profile = hs_profile_new_heap(1);
    for (uint32_t i = 0; i < stack_count / 10; i++) {
        g_autofree char *name = g_strdup_printf("%s::Table<app::Row>::method%u", i % 2 ? "std" : "app", i);
        g_autofree char *file = g_strdup_printf("/src/app/file%u.cc", i / 100);
        hs_profile_named_location(profile, name, file, 1);
    }
    for (uint32_t row = 0; row < stack_count; row++) {
        uint32_t stack[DEPTH];
        for (int i = 0; i < DEPTH; i++)
            stack[i] = g_rand_int_range(random, 0, (gint32)profile->location_count);
        hs_profile_add_sample(profile, hs_profile_add_stack(profile, stack, DEPTH), DEPTH);
    }
    clock_t start = clock();
    g_autoptr(hs_frames) frames = hs_frames_new(profile);
    for (uint32_t row = 0; row < stack_count; row++)
        hs_frames_site(frames, profile->samples[row].stack, DEPTH);
    printf("sites of %7u stacks %29.1f ms\n", stack_count, milliseconds_since(start));
}

int main(void)
{
    g_autoptr(hs_symbols) symbols = hs_symbols_new();
    time_addresses("first address in libc", symbols, 1);
    time_addresses("10,000 new addresses, all over libc", symbols, ADDRESSES);
    time_addresses("the same for another process", symbols, ADDRESSES);
    time_sites(100000);
    time_sites(1000000);
    return 0;
}
