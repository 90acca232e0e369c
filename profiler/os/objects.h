/* Reads the loaded ELF objects without the loader's help, so it takes no lock, allocates nothing, leaves dlerror alone
 * and works before constructors. The caller keeps an object from being unloaded meanwhile. */
#ifndef HS_OS_OBJECTS_H
#define HS_OS_OBJECTS_H

#include <link.h>

#include "profiler/arch/compiler.h"

/* Remembers which objects the process started with. They are never unloaded. May be called again. */
void hs_objects_start(void);
/* The starting objects in the loader's search order: pass NULL for the first, the program. NULL after the last. */
const struct link_map *hs_objects_next(const struct link_map *previous);
const struct link_map *hs_objects_self(void);
const struct link_map *hs_objects_libc(void);

/* The first starting object past `after` (NULL: from the program on) that defines `name`, or NULL. */
const struct link_map *hs_objects_defining(const char *name, const struct link_map *after);
/* As dlsym with RTLD_DEFAULT and RTLD_NEXT, among the starting objects. */
void *hs_first_symbol(const char *name);
void *hs_next_symbol(const char *name);

/* For an exported hook: the next definition of that function, found on first use. */
#define HS_NEXT(function) \
    ({ \
        static __typeof__(function) *next_; \
        if (!HS_LOAD(next_)) { \
            hs_objects_start(); \
            HS_STORE(next_, hs_next_symbol(#function)); \
        } \
        next_; \
    })

/* One object's own definition. All of these take NULL for the object, and give NULL if there is none. */
const Elf64_Sym *hs_object_definition(const struct link_map *object, const char *name);
void *hs_object_symbol(const struct link_map *object, const char *name);

/* An entry of the dynamic section, or 0. */
uintptr_t hs_object_value(const struct link_map *object, int64_t tag);
const void *hs_object_table(const struct link_map *object, int64_t tag);

struct hs_segments {
    const Elf64_Phdr *headers;
    size_t count; /* 0 if they cannot be found */
    uintptr_t bias;
};

struct hs_segments hs_object_segments(const struct link_map *object);
/* The segment of that type that holds the address, or NULL. */
const Elf64_Phdr *hs_segment_at(struct hs_segments segments, uint32_t type, uintptr_t address);

#endif
