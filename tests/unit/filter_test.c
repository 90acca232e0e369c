/* The judge of seccomp filters, on the shapes that systemd and libseccomp write. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <errno.h>
#include <linux/seccomp.h>

#include "exporter/arch/borrow.h"
#include "exporter/proc/seccomp.h"

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define JUMP(test, value, if_true, if_false) BPF_JUMP(BPF_JMP | (test) | BPF_K, value, if_true, if_false)
#define RETURN(verdict) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_##verdict)
#define MAY_PUNISH(steps, call) hs_filter_may_punish(steps, G_N_ELEMENTS(steps), call)

static void only_what_is_off_an_allow_list_is_punished(G_GNUC_UNUSED void **state)
{
    const struct sock_filter steps[] = {
        LOAD(arch),
        JUMP(BPF_JEQ, hs_audit_architecture, 0, 5),
        LOAD(nr),
        JUMP(BPF_JGE, 20, 3, 0),
        JUMP(BPF_JGT, 9, 1, 0),
        JUMP(BPF_JSET, 1, 0, 1),
        RETURN(ALLOW),
        RETURN(KILL_PROCESS),
    };
    for (int call = 0; call < 30; call++)
        assert_int_equal(MAY_PUNISH(steps, call), call >= 20 || (call <= 9 && call % 2 == 0));
}

static void an_argument_may_have_any_value(G_GNUC_UNUSED void **state)
{
    static const struct {
        uint32_t verdict;
        bool is_harsh;
    } cases[] = {{SECCOMP_RET_ERRNO | EPERM, false},
                 {SECCOMP_RET_LOG, false},
                 {SECCOMP_RET_TRAP, true},
                 {SECCOMP_RET_KILL_THREAD, true},
                 {SECCOMP_RET_USER_NOTIF, true}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        const struct sock_filter steps[] = {
            LOAD(nr),
            JUMP(BPF_JEQ, 7, 0, 4),
            LOAD(args[2]),
            BPF_STMT(BPF_ALU | BPF_AND | BPF_K, 6),
            JUMP(BPF_JEQ, 6, 0, 1),
            BPF_STMT(BPF_RET | BPF_K, cases[i].verdict),
            RETURN(ALLOW),
        };
        assert_int_equal(MAY_PUNISH(steps, 7), cases[i].is_harsh);
        assert_false(MAY_PUNISH(steps, 6));
    }
}

static void paths_that_meet_keep_both_values(G_GNUC_UNUSED void **state)
{
    const struct sock_filter steps[] = {
        LOAD(args[0]), JUMP(BPF_JEQ, 0, 0, 2), LOAD(nr),     BPF_STMT(BPF_JMP | BPF_JA, 1),
        LOAD(arch),    JUMP(BPF_JEQ, 7, 0, 1), RETURN(TRAP), RETURN(ALLOW),
    };
    assert_true(MAY_PUNISH(steps, 7));
}

static void a_computed_verdict_may_be_any(G_GNUC_UNUSED void **state)
{
    const struct sock_filter steps[] = {LOAD(args[0]), BPF_STMT(BPF_RET | BPF_A, SECCOMP_RET_ALLOW)};
    assert_true(MAY_PUNISH(steps, 0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_what_is_off_an_allow_list_is_punished),
        cmocka_unit_test(an_argument_may_have_any_value),
        cmocka_unit_test(paths_that_meet_keep_both_values),
        cmocka_unit_test(a_computed_verdict_may_be_any),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
