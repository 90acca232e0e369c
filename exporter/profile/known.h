/* What is known of other people's code: lists of names and paths, which the files in known/ hold with their reasons.
 * Threads: any. A list is read when it is first asked, and then kept. */
#ifndef HS_PROFILE_KNOWN_H
#define HS_PROFILE_KNOWN_H

#include <stdbool.h>

enum hs_list {
    HS_ALLOCATOR_ENTRIES,
    HS_ALLOCATOR_ENTRY_MODULES,
    HS_ALLOCATOR_MODULES,
    HS_ALLOCATOR_NAMES,
    HS_ALLOCATOR_METHODS,
    HS_ALLOCATOR_WRAPPERS,
    HS_ALLOCATING_NAMES,
    HS_MAPPING_BINDINGS,
    HS_RUNTIME_MODULES,
    HS_RUNTIME_FILES,
    HS_SCRIPT_FILES,
    HS_RUNTIME_NAMES,
    HS_RUST_CRATES,
    HS_CRYSTAL_TYPES,
    HS_ERLANG_MODULES,
    HS_ELIXIR_MODULES,
    HS_GO_PACKAGES,
    HS_LIBRARY_MODULES,
    HS_LIBRARY_FILES,
    HS_PACKAGE_FOLDERS,
    HS_LAUNCHER_FILES,
    HS_LAUNCHER_NAMES,
    HS_INSTALLED_PROGRAMS,
    HS_COMMON_PACKAGES,
    HS_LIST_COUNT,
};

bool hs_is_listed(enum hs_list list, const char *text);
/* Looks up the part of `text` before any of the characters in `stops`. */
bool hs_starts_with_listed(enum hs_list list, const char *text, const char *stops);
/* The part of `text` that one of the list's regular expressions matches, or NULL. Free with g_free. */
char *hs_find_listed(enum hs_list list, const char *text);

#endif
