/* Reads the loaded ELF objects without the loader's help, so it takes no lock, allocates nothing, leaves dlerror alone
 * and works before constructors. The caller keeps an object from being unloaded meanwhile. */
#ifndef HS_OS_OBJECTS_H
#define HS_OS_OBJECTS_H

#include <link.h>

#include "profiler/arch/compiler.h"

/* How musl tells debuggers of its objects. glibc has _r_debug for that. Both are weak, and so have no version. */
extern struct r_debug *_dl_debug_addr __attribute__((weak));

HS_INLINE bool hs_is_musl(void)
{
    return &_dl_debug_addr;
}

/* Remembers which objects the process started with. They are never unloaded. May be called again. */
void hs_objects_start(void);
/* This copy of the library is none of them: it was opened with dlopen, as by `heapsip attach`. Its exported hooks are
 * reached by jumps, and act as if it came right after the program. */
extern HS_HIDDEN bool hs_is_late;
/* The starting objects in the loader's search order: pass NULL for the first, the program. NULL after the last. */
const struct link_map *hs_objects_next(const struct link_map *previous);
const struct link_map *hs_objects_self(void);
/* NULL if it is neither glibc nor musl. */
const struct link_map *hs_objects_libc(void);

/* The first starting object past `after` (NULL: from the program on) that defines `name`, or NULL. */
const struct link_map *hs_objects_defining(const char *name, const struct link_map *after);
/* The one to which our exported hook of that name passes its calls. */
const struct link_map *hs_objects_next_defining(const char *name);
/* As dlsym with RTLD_DEFAULT and RTLD_NEXT, among the starting objects. */
void *hs_first_symbol(const char *name);
void *hs_next_symbol(const char *name);

/* For an exported hook: the next definition of that function, found on first use. */
#define HS_NEXT(function) \
    ({ \
        static __typeof__(function) *next_; \
        HS_LOAD(next_) ?: (__typeof__(function) *)hs_find_next(#function, (void **)&next_); \
    })
/* Where this libc lacks the function, the result is one that fails with ENOSYS, and is not stored in `place`. */
void *hs_find_next(const char *name, void **place);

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
/* Those of the object that is mapped from `start`, where its ELF header is, up to `end`. */
struct hs_segments hs_segments_of_image(const void *start, const void *end, uintptr_t bias);
/* The segment of that type that holds the address, or NULL. */
const Elf64_Phdr *hs_segment_at(struct hs_segments segments, uint32_t type, uintptr_t address);

#endif
