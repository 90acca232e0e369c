/* Turns addresses into functions, files, lines and inlined frames. docs/symbols.md says where symbols are looked for.
 *
 * Lifetime: one hs_symbols serves any number of processes for months. Modules of one build share their files and their
 *           answers, so each address is looked up once.
 * Trust:    paths may come from anyone. Only regular files are opened, and build ids are checked.
 * Threads:  one at a time for each hs_symbols and its modules.
 * Errors:   none. A function without a symbol is named as profile/unnamed.h says. */
#ifndef HS_SYMBOLS_SYMBOLS_H
#define HS_SYMBOLS_SYMBOLS_H

#include <sys/types.h>

#include "exporter/profile/profile.h"
#include "exporter/symbols/code.h"

struct hs_symbols;
/* One ELF file as one process loaded it. */
struct hs_module;

struct hs_module_description {
    const char *path;     /* as the process sees it */
    const char *build_id; /* lower-case hexadecimal; NULL or "" if unknown */
    uint64_t start, limit;
    uint64_t bias; /* address in memory less address in the ELF file */
    /* For a line of /proc/PID/maps, which has no bias: set `from_maps` and the file offset of `start`. The file
     * is used only if it has code of that place and size, with calls before the return addresses, if any are given. */
    bool from_maps;
    uint64_t file_offset;
    const uint64_t *return_addresses;
    size_t return_address_count;
    pid_t pid; /* in our namespace, or 0. While it lives, it leads to deleted files and into its mount namespace. */
};

struct hs_symbols *hs_symbols_new(void);
/* Close all modules first. */
void hs_symbols_free(struct hs_symbols *symbols);
/* Forgets the builds that no module has used for some minutes. A daemon calls this now and then. */
void hs_symbols_trim(struct hs_symbols *symbols);
/* The same, for a chosen time. */
void hs_symbols_release(struct hs_symbols *symbols, unsigned idle_seconds);

/* Never NULL. Cheap: it only takes hold of the file, which stays usable if it is deleted or replaced later. So open a
 * module as soon as it is known, and keep it until the process's last profile is written. */
struct hs_module *hs_module_open(struct hs_symbols *symbols, const struct hs_module_description *description);
void hs_module_close(struct hs_module *module);
/* False if no file of that build was found. */
bool hs_module_found(const struct hs_module *module);
bool hs_module_has_dwarf(const struct hs_module *module);
/* About how much memory a first look-up in its DWARF may come to take; 0 after that, or without DWARF. */
uint64_t hs_module_dwarf_cost(const struct hs_module *module);
/* Why look-ups so far could not use all of its debug data, as a clause such as "its DWARF is damaged"; or NULL. */
const char *hs_module_problem(const struct hs_module *module);
/* The bias of the module's build in a profile's mapping. False if no file was found. */
bool hs_module_find_bias(const struct hs_module *module, const struct hs_mapping *mapping, uint64_t *bias);
/* Equal for modules that share their files and answers; NULL if no file was found. */
const char *hs_module_key(const struct hs_module *module);

/* `address` lies inside an instruction: pass a return address less one. Gives the cached answer if that took at least
 * this effort. It is never NULL, and lasts until the next call on any module. If an allocation inside libdw or libelf
 * failed, errno is ENOMEM afterwards. */
const struct hs_code_frames *hs_module_find_code(struct hs_module *module, uint64_t address, enum hs_effort effort);
/* Copies into the cache what another process has found. */
void hs_module_keep_code(struct hs_module *module, uint64_t address, const struct hs_code_frames *code);
/* Fills `lines`, which has room for the frames and for at least one, and adds their functions to the profile. */
void hs_module_describe_code(const struct hs_module *module, struct hs_profile *profile, uint64_t address,
                             const struct hs_code_frames *code, struct hs_line *lines);

/* Call once for each profile, the main program first. */
uint32_t hs_module_add_mapping(const struct hs_module *module, struct hs_profile *profile);
/* Adds a new location at each call. If its DWARF was not read in full, the profile gets the fact HS_DWARF_UNREAD with
 * the module's build id, so that a reader tries again. */
uint32_t hs_module_add_location(struct hs_module *module, struct hs_profile *profile, uint32_t mapping,
                                uint64_t address);
/* The same from the cache alone: it reads no file. */
uint32_t hs_module_add_known_location(struct hs_module *module, struct hs_profile *profile, uint32_t mapping,
                                      uint64_t address);

/* The name of the symbol around `address`, or NULL. It lasts until the next call on any module. */
const char *hs_module_function_name(struct hs_module *module, uint64_t address);

struct hs_variable {
    const char *name; /* demangled; lasts as long as the module */
    uint64_t start;   /* an address in memory; for a thread-local, an offset in the module's thread-local block */
    uint64_t size;
};

/* Each gives false if no symbol covers the place. */
bool hs_module_find_variable(struct hs_module *module, uint64_t address, struct hs_variable *variable);
bool hs_module_find_thread_local(struct hs_module *module, uint64_t offset, struct hs_variable *variable);
/* Appends the top entry (Dwarf_Die) of each unit of its DWARF. They last until the next look-up in the module. */
void hs_module_list_units(struct hs_module *module, GArray *units);

typedef struct hs_symbols hs_symbols; /* for g_autoptr */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(hs_symbols, hs_symbols_free)

#endif
