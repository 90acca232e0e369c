/* The x86-64 patcher, on functions that start in awkward ways, and its decoder against objdump. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include <cmocka.h>

#include "profiler/arch/cpu.h"

#ifdef __x86_64__
#include "profiler/arch/x86_64/decode.h"

enum { ISLAND = 1024, HOOK = 2048, PAGE = 4096 };

/* Functions of one number, each in a place of 64 bytes. */
extern const uint8_t cases[], cases_end[];
__asm__(".pushsection .rodata\n"
        ".balign 64\n"
        "cases:\n"
        "   test %edi, %edi; je 1f; lea 1(%rdi), %eax; ret; 1: mov $7, %eax; ret\n"
        ".balign 64\n"
        "   push %rbx; call .Lwho_called; pop %rbx; lea .Lwho_called(%rip), %rdx; sub %eax, %edx; mov %edx, %eax; ret\n"
        "   .Lwho_called: mov (%rsp), %rax; ret\n"
        ".balign 64\n"
        "   cmpl $5, 1f(%rip); sete %al; movzbl %al, %eax; add %edi, %eax; ret; 1: .long 5\n"
        ".balign 64\n"
        "   jmp 1f; nop; nop; nop; nop; 1: mov %edi, %eax; ret\n"
        ".balign 64\n"
        "   xor %eax, %eax; 1: add %edi, %eax; dec %edi; jg 1b; ret\n"
        ".balign 64\n"
        "   push $39; pop %rax; syscall; ret\n"
        "cases_end:\n"
        ".popsection");
enum { MOVABLE = 4, LOOP = 4, SYSTEM_CALL = 5, PLACE = 64 };

typedef int function(int);
static function *original;

__attribute__((no_sanitize("undefined"))) static int add_hundred(int number)
{
    return original(number) + 100;
}

static uint8_t *load_cases(void)
{
    uint8_t *code = mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(code != MAP_FAILED);
    return memcpy(code, cases, (uintptr_t)cases_end - (uintptr_t)cases);
}

/* A check of the callee's type would read before the start of such code. */
__attribute__((no_sanitize("undefined"))) static int call(const uint8_t *code, int number)
{
    return ((function *)code)(number);
}

static void patched_functions_do_what_they_did(void **state)
{
    (void)state;
    for (size_t i = 0; i < 2 * (size_t)MOVABLE; i++) {
        uint8_t *code = load_cases(), *start = code + i / 2 * PLACE;
        int before[] = {call(start, 0), call(start, 3)};
        /* The hook is in this program, which is far away, or else is a jump there from near by. */
        function *hook = add_hundred;
        memcpy(mempcpy(code + HOOK, "\xff\x25\0\0\0", 6), &hook, sizeof hook);
        struct hs_detour detour = {0};
        assert_true(
            hs_detour_build(&detour, (uintptr_t)code + ISLAND, start, PLACE, i % 2 ? code + HOOK : (void *)hook));
        memcpy(code + ISLAND, detour.island, sizeof detour.island);
        memcpy(start, detour.jump, detour.jump_size);
        original = (function *)(code + ISLAND + detour.moved[0]);
        assert_int_equal(call(start, 0), before[0] + 100);
        assert_int_equal(call(start, 3), before[1] + 100);
        munmap(code, PAGE);
    }
}

static void code_that_is_returned_to_is_not_moved(void **state)
{
    (void)state;
    uint8_t *code = load_cases();
    for (size_t i = LOOP; i <= SYSTEM_CALL; i++)
        assert_false(
            hs_detour_build(&(struct hs_detour){0}, (uintptr_t)code + ISLAND, code + i * PLACE, 16, code + HOOK));
    assert_false(hs_detour_build(&(struct hs_detour){0}, (uintptr_t)code + ISLAND, code, 4, code + HOOK));
    munmap(code, PAGE);
}

static void lengths_and_targets_are_those_of_objdump(void **state)
{
    (void)state;
    /* NOLINTNEXTLINE(cert-env33-c): the command is a constant. */
    FILE *listing = popen("objdump -d --insn-width=16 /usr/lib/x86_64-linux-gnu/libglib-2.0.so.0", "r");
    char line[512];
    size_t known = 0, all = 0;
    while (fgets(line, sizeof line, listing)) {
        char *rest;
        uint8_t code[32] = {0};
        unsigned size = 0;
        uintptr_t address = strtoul(line, &rest, 16);
        if (strncmp(rest, ":\t", 2) != 0)
            continue;
        for (rest += 2; *rest != ' ' && *rest != '\t'; rest += 3)
            code[size++] = (uint8_t)strtoul(rest, NULL, 16);
        struct hs_instruction found = hs_instruction_at(code);
        const char *label = strstr(rest, " <");
        all++;
        known += found.length > 0;
        if (found.length && (found.length != size || !found.distance != !label))
            fail_msg("%s", line);
        while (label && label[-1] != ' ')
            label--;
        if (found.length && label)
            assert_int_equal(hs_instruction_target(code, found) - (uintptr_t)code, strtoul(label, NULL, 16) - address);
    }
    assert_int_equal(pclose(listing), 0);
    assert_true(all > 50000 && known > all - all / 100);
}
#endif

int main(void)
{
#ifdef __x86_64__
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(patched_functions_do_what_they_did),
        cmocka_unit_test(code_that_is_returned_to_is_not_moved),
        cmocka_unit_test(lengths_and_targets_are_those_of_objdump),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
#else
    return 0;
#endif
}
