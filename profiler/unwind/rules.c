#include "profiler/unwind/rules.h"

#include <string.h>

#include "profiler/arch/epilogue.h"
#include "profiler/os/finder.h"
#include "profiler/os/system.h"
#include "profiler/unwind/modules.h"

_Static_assert(sizeof(union hs_rule) == 8 && HS_MAX_MODULES <= 1 << 12, "a rule is one word, and names its module");

enum { LOWEST_CODE = 64 * 1024 }; /* the kernel maps nothing below this */

HS_LARGE uint64_t hs_rule_cache[HS_RULE_CACHE_WORDS];
uint64_t hs_rules_generation;

static union hs_rule read_code(uintptr_t return_address, uintptr_t start, size_t size)
{
    struct hs_epilogue epilogue = hs_epilogue_after(return_address, start, start + size);
    union hs_rule rule = {.kind = HS_RULE_STACK_POINTER};
    if (epilogue.outcome == HS_EPILOGUE_FOUND &&
        hs_rule_pack(&rule, epilogue.frame_bytes, epilogue.return_address, epilogue.frame_pointer))
        return rule;
    return (union hs_rule){.kind =
                               epilogue.outcome == HS_EPILOGUE_NEVER_RETURNS ? HS_RULE_OUTERMOST : HS_RULE_NO_TABLES};
}

static union hs_rule decode_in(const struct dl_find_object *object, struct hs_segments segments,
                               uintptr_t return_address)
{
    uintptr_t call = return_address - 1;
    const Elf64_Phdr *segment = hs_segment_at(segments, PT_LOAD, call);
    if (!segment || !(segment->p_flags & PF_X))
        return (union hs_rule){.kind = HS_RULE_NOT_CODE};

    /* Neither musl nor AArch64's kernel has tables for the code that a signal handler returns to. */
    size_t code_bytes = sizeof HS_SIGNAL_RETURN_CODE - 1;
    if ((segment->p_flags & PF_R) && hs_segment_at(segments, PT_LOAD, call + code_bytes) == segment &&
        memcmp((const void *)return_address, HS_SIGNAL_RETURN_CODE, code_bytes) == 0)
        return (union hs_rule){.kind = HS_RULE_SIGNAL};

    struct hs_description description;
    if (!hs_tables_find(segments, object->dlfo_eh_frame, call, &description)) {
        if (hs_is_musl() && object->dlfo_link_map == hs_objects_libc() && (segment->p_flags & PF_R))
            return read_code(return_address, segments.bias + segment->p_vaddr, segment->p_memsz);
        /* Every Go program that can call C exports this. */
        if (hs_object_definition(object->dlfo_link_map, "_cgo_topofstack"))
            return (union hs_rule){.kind = HS_RULE_GO};
        bool starts_function = hs_tables_find(segments, object->dlfo_eh_frame, return_address, &description);
        return (union hs_rule){.kind = starts_function ? HS_RULE_FIBER_START : HS_RULE_NO_TABLES};
    }
    union hs_rule rule = hs_decode(&description, call);
    if (object->dlfo_link_map == hs_objects_self() &&
        (rule.kind == HS_RULE_STACK_POINTER || rule.kind == HS_RULE_FRAME_POINTER))
        rule.kind += HS_RULE_OWN_STACK_POINTER - HS_RULE_STACK_POINTER;
    return rule;
}

static void write_entry(size_t place, uint64_t folded_address, uint64_t rule)
{
    HS_STORE(hs_rule_cache[place + 1], rule);
    HS_STORE(hs_rule_cache[place], folded_address);
}

/* An address that finds its first place taken lives in a second, so that two hot ones do not evict each other. */
static size_t second_place(uintptr_t return_address)
{
    return hs_rule_first_place(hs_mix(0, return_address) >> 40);
}

union hs_rule hs_rule_missed(uintptr_t return_address)
{
    union hs_rule rule;
    if (return_address < LOWEST_CODE || return_address >= HS_ADDRESS_LIMIT)
        return (union hs_rule){.kind = return_address ? HS_RULE_NOT_CODE : HS_RULE_FIBER_START};
    size_t first = hs_rule_first_place(return_address), second = second_place(return_address);
    if (hs_rule_read(second, return_address, &rule))
        return rule;

    /* Generated code is not cached: nothing would tell us when an object takes its place. */
    struct dl_find_object object;
    if (!hs_find_running_code(return_address - 1, &object))
        return (union hs_rule){.kind = HS_RULE_NO_TABLES};
    struct hs_segments segments = hs_object_segments(object.dlfo_link_map);
    /* It may lie between the loader's segments, where glibc takes it for the loader. */
    if (segments.count && !hs_segment_at(segments, PT_LOAD, return_address - 1))
        return (union hs_rule){.kind = HS_RULE_NO_TABLES};
    rule = decode_in(&object, segments, return_address);
    rule.module = hs_modules_note(object.dlfo_link_map);
    if (rule.module)
        write_entry(HS_LOAD(hs_rule_cache[first + 1]) ? second : first, return_address ^ rule.bits, rule.bits);
    return rule;
}

void hs_rules_forget(uint32_t module)
{
    hs_modules_unloaded(module);
    for (size_t place = 0; place < HS_RULE_CACHE_WORDS; place += 2)
        if ((union hs_rule){.bits = HS_LOAD(hs_rule_cache[place + 1])}.module == module)
            write_entry(place, 0, 0);
    HS_ADD(hs_rules_generation, 1);
}

void hs_rules_stop(void)
{
    hs_modules_stop();
    hs_wipe(hs_rule_cache, sizeof hs_rule_cache);
    HS_ADD(hs_rules_generation, 1);
}
