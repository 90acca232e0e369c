#include "exporter/proc/seccomp.h"

#include <linux/seccomp.h>

#include "exporter/arch/borrow.h"

/* What is known of the accumulator at a step. */
struct knowledge {
    enum { UNREACHED, KNOWN, ANY } kind;
    uint32_t value;
};

static void reach(struct knowledge *all, size_t count, size_t step, struct knowledge from)
{
    if (step >= count)
        return;
    if (all[step].kind != UNREACHED && (all[step].kind != from.kind || all[step].value != from.value))
        from.kind = ANY;
    all[step] = from;
}

static bool is_mild(uint32_t verdict)
{
    uint32_t action = verdict & SECCOMP_RET_ACTION_FULL;
    return action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG || action == SECCOMP_RET_ERRNO ||
           action == SECCOMP_RET_TRACE;
}

static struct knowledge compute(const struct sock_filter *step, struct knowledge before, int system_call)
{
    uint16_t class = BPF_CLASS(step->code);
    if (step->code == (BPF_LD | BPF_W | BPF_ABS) && step->k == offsetof(struct seccomp_data, nr))
        return (struct knowledge){KNOWN, (uint32_t)system_call};
    if (step->code == (BPF_LD | BPF_W | BPF_ABS) && step->k == offsetof(struct seccomp_data, arch))
        return (struct knowledge){KNOWN, hs_audit_architecture};
    if (step->code == (BPF_ALU | BPF_AND | BPF_K))
        return (struct knowledge){before.kind, before.value & step->k};
    return class == BPF_LD || class == BPF_ALU || class == BPF_MISC ? (struct knowledge){.kind = ANY} : before;
}

static bool holds(const struct sock_filter *jump, uint32_t value)
{
    uint16_t test = BPF_OP(jump->code);
    return test == BPF_JEQ   ? value == jump->k
           : test == BPF_JGT ? value > jump->k
           : test == BPF_JGE ? value >= jump->k
                             : (value & jump->k) != 0;
}

/* All jumps lead forward, so one pass follows every path. */
bool hs_filter_may_punish(const struct sock_filter *steps, size_t count, int system_call)
{
    g_autofree struct knowledge *all = g_new0(struct knowledge, count);
    reach(all, count, 0, (struct knowledge){KNOWN, 0});
    for (size_t i = 0; i < count; i++) {
        const struct sock_filter *step = &steps[i];
        if (all[i].kind == UNREACHED)
            continue;
        if (BPF_CLASS(step->code) == BPF_RET) {
            if (BPF_RVAL(step->code) != BPF_K || !is_mild(step->k))
                return true;
        } else if (BPF_CLASS(step->code) != BPF_JMP) {
            reach(all, count, i + 1, compute(step, all[i], system_call));
        } else if (BPF_OP(step->code) == BPF_JA) {
            reach(all, count, i + 1 + step->k, all[i]);
        } else {
            bool is_open = all[i].kind == ANY || BPF_SRC(step->code) == BPF_X;
            if (is_open || holds(step, all[i].value))
                reach(all, count, i + 1 + step->jt, all[i]);
            if (is_open || !holds(step, all[i].value))
                reach(all, count, i + 1 + step->jf, all[i]);
        }
    }
    return false;
}
