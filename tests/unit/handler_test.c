/* The user's function that may keep what a framework made. The simulation is seeded. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

#include "exporter/analysis/verdict/leaks.h"
#include "tests/unit/simulation.h"

enum { SECONDS = 10 };

#define ALLOCATE(stack, ...) simulation_allocate(program, stack, (struct allocations){.size = 8000, __VA_ARGS__})
#define LEAK(stack) ALLOCATE(stack, .to = SECONDS, .bytes = 100e6)
#define CHURN(stack, total) ALLOCATE(stack, .to = SECONDS, .bytes = (total), .lifetime = 0.01)

static struct simulation *new_program(void)
{
    struct simulation *program = simulation_new(1, SECONDS, 512 * 1024);
    program->every = 0.4;
    return program;
}

static void the_innermost_handler_is_named(void **state G_GNUC_UNUSED)
{
    g_autoptr(simulation) program = new_program();
    LEAK("lib_serve;lib_dispatch;lib_parse");
    CHURN("lib_serve;lib_dispatch;lib_call;create;render", 20e6);
    CHURN("lib_serve;log_request", 400e6);
    ALLOCATE("lib_serve;lib_dispatch;lib_parse;load_schema", .to = 0.5, .bytes = 10e6);
    g_autoptr(hs_verdict) verdict = simulation_judge(&program, 1);
    assert_string_equal(verdict->leaks.items->site, "lib_parse");
    assert_non_null(strstr(verdict->headline, ", in the calls that lead to create (program.c)."));
}

static void of_several_the_one_that_keeps_blocks_is_only_suggested(void **state G_GNUC_UNUSED)
{
    g_autoptr(simulation) program = new_program();
    LEAK("main;lib_dispatch;lib_parse");
    CHURN("main;lib_dispatch;show", 400e6);
    ALLOCATE("main;lib_dispatch;create", .to = SECONDS, .bytes = 5e6);
    g_autoptr(hs_verdict) verdict = simulation_judge(&program, 1);
    assert_non_null(strstr(verdict->leaks.items->evidence, "also calls your create (program.c) and 1 more"));
    assert_null(strstr(verdict->headline, "create"));
}

static void a_library_that_calls_nobody_back_has_no_handler(void **state G_GNUC_UNUSED)
{
    g_autoptr(simulation) program = new_program();
    LEAK("lib_serve;create;lib_parse");
    CHURN("lib_serve;create;render", 100e6);
    CHURN("lib_serve;show", 100e6);
    g_autoptr(hs_verdict) verdict = simulation_judge(&program, 1);
    assert_string_equal(verdict->leaks.items->site, "create");
    assert_null(verdict->leaks.items->handler.code);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_innermost_handler_is_named),
        cmocka_unit_test(of_several_the_one_that_keeps_blocks_is_only_suggested),
        cmocka_unit_test(a_library_that_calls_nobody_back_has_no_handler),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
