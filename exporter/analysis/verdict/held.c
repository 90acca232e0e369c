#include "exporter/analysis/verdict/held.h"

#include <string.h>

#include "exporter/analysis/verdict/wording.h"

static bool has_site_of(const struct hs_stored_owner *owner, const struct hs_finding *finding)
{
    if (strcmp(owner->site, finding->site) == 0)
        return !*owner->file || !*finding->file || strcmp(owner->file, finding->file) == 0;
    return g_strv_contains(finding->stack->names, owner->site) &&
           g_strv_contains((const char *const *)owner->stack, finding->site);
}

static bool has_stack(const struct hs_stored_owner *owner, const struct hs_named_stack *stack)
{
    return g_strv_equal((const char *const *)owner->stack, stack->names) && strcmp(owner->heap, stack->heap) == 0;
}

/* A stack that the verdict does not know proves nothing, since symbols may have been added. */
static bool is_of_other_callers(const struct hs_stacks *stacks, const struct hs_stored_owner *owner,
                                const struct hs_finding *finding)
{
    bool is_own = has_stack(owner, finding->stack), is_known = false;
    for (uint32_t i = 0; i < finding->charged_count && !is_own; i++)
        is_own = has_stack(owner, hs_stacks_at(stacks, finding->charged[i]));
    for (uint32_t i = 0; i < hs_stacks_count(stacks) && !is_own && !is_known; i++)
        is_known = has_stack(owner, hs_stacks_at(stacks, i));
    return is_known;
}

bool hs_owner_is_of(const struct hs_verdict *verdict, const struct hs_stored_owner *owner,
                    const struct hs_finding *finding)
{
    return finding->stack && strcmp(owner->heap, finding->heap) == 0 && has_site_of(owner, finding) &&
           !is_of_other_callers(verdict->stacks, owner, finding);
}

bool hs_process_speaks_for(const struct hs_verdict *verdict, const struct hs_stored_process *process,
                           const struct hs_finding *leak)
{
    const struct hs_stored_process *showing = verdict->processes[leak->process].stored;
    return hs_finding_has_pid(leak, process->pid) ||
           (strcmp(process->name, showing->name) == 0 && process->until > showing->started &&
            process->started < showing->until);
}

static const GArray *owners_in(struct hs_verdict *verdict, const char *folder, GPtrArray *notes)
{
    GArray *owners = g_hash_table_lookup(verdict->owners, folder);
    if (owners)
        return owners;
    g_autoptr(GError) error = NULL;
    if (!(owners = hs_stored_owners_read(folder, &error))) {
        hs_verdict_add_note(verdict, notes, error->message);
        owners = hs_stored_owners_new();
    }
    g_hash_table_insert(verdict->owners, (gpointer)folder, owners);
    return owners;
}

static bool is_better(const struct hs_stored_owner *one, const struct hs_stored_owner *other)
{
    bool has_answer = !one->skipped, other_has_answer = !other->skipped;
    return has_answer == other_has_answer ? one->time > other->time : has_answer;
}

static const struct hs_stored_owner *find_owner(struct hs_verdict *verdict, const struct hs_finding *leak,
                                                GPtrArray *notes)
{
    const struct hs_stored_owner *best = NULL;
    for (uint32_t i = 0; i < verdict->process_count; i++) {
        const struct hs_stored_process *process = verdict->processes[i].stored;
        const GArray *owners = process->folder && hs_process_speaks_for(verdict, process, leak)
                                   ? owners_in(verdict, process->folder, notes)
                                   : NULL;
        for (guint j = 0; owners && j < owners->len; j++) {
            const struct hs_stored_owner *owner = &g_array_index(owners, struct hs_stored_owner, j);
            if (hs_owner_is_of(verdict, owner, leak) && (!best || is_better(owner, best)))
                best = owner;
        }
    }
    return best;
}

void hs_join_owners(struct hs_verdict *verdict, struct hs_findings findings, GPtrArray *notes)
{
    for (uint32_t i = 0; i < findings.count; i++) {
        struct hs_finding *leak = (struct hs_finding *)&findings.items[i];
        const struct hs_stored_owner *owner = find_owner(verdict, leak, notes);
        if (owner && owner->skipped) {
            g_autofree char *name = hs_finding_name(leak);
            g_autofree char *note =
                g_strdup_printf("What holds the blocks of %s is unknown: %s.", name, owner->skipped);
            hs_verdict_add_note(verdict, notes, note);
        } else {
            leak->held_by = owner;
        }
    }
}

char *hs_describe_owner(const struct hs_stored_owner *owner, bool with_path)
{
    if (strcmp(owner->kind, "unreachable") == 0)
        return g_strdup("nothing: no pointer to these blocks is left");
    return with_path && *owner->path ? g_strjoinv(" -> ", owner->path) : g_strdup(owner->root);
}
