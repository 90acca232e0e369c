#include "exporter/collector/inquiry.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>
#include <sys/resource.h>

#include "exporter/analysis/verdict/held.h"
#include "exporter/base/folder.h"
#include "exporter/holders/held.h"
#include "exporter/ledger/inspect.h"
#include "exporter/proc/confined.h"

enum { MOST_LEAKS = 8, MOST_STORED = 32, MOST_OTHER_SITES = 256, FEWEST_SETTLED = 4 };

struct subject {
    struct hs_candidate candidate;
    const struct hs_stored_process *process;
    GArray *owners; /* stored so far */
};

/* The sampled blocks of a leak, or of a site that is none. */
struct group {
    const struct hs_finding *finding; /* NULL for the latter */
    GArray *addresses;
    GArray *settled; /* those that are neither from the warm-up nor still in flight */
    double bytes;
};

char *hs_candidate_word(struct hs_candidate candidate)
{
    return g_strdup_printf("%d,%u,%016" PRIx64, candidate.pid, candidate.longest_pause, candidate.id);
}

static void clear_subject(gpointer subject)
{
    g_array_unref(((struct subject *)subject)->owners);
}

static GArray *find_subjects(const struct hs_verdict *verdict, char *const *words)
{
    GArray *subjects = g_array_new(false, false, sizeof(struct subject));
    g_array_set_clear_func(subjects, clear_subject);
    for (; *words; words++) {
        g_auto(GStrv) fields = g_strsplit(*words, ",", -1);
        for (uint32_t i = 0; g_strv_length(fields) == 3 && i < verdict->process_count; i++) {
            const struct hs_stored_process *process = verdict->processes[i].stored;
            if (process->has_ended || !g_str_has_suffix(process->folder, fields[2]))
                continue;
            struct subject subject = {
                {(int)g_ascii_strtoll(fields[0], NULL, 10), (unsigned)g_ascii_strtoull(fields[1], NULL, 10),
                 g_ascii_strtoull(fields[2], NULL, 16)},
                process,
                hs_stored_owners_read(process->folder, NULL) ?: hs_stored_owners_new(),
            };
            g_array_append_val(subjects, subject);
        }
    }
    return subjects;
}

static bool is_known(const struct hs_verdict *verdict, const struct subject *subject, const struct hs_finding *leak)
{
    for (guint i = 0; i < subject->owners->len; i++) {
        const struct hs_stored_owner *owner = &g_array_index(subject->owners, struct hs_stored_owner, i);
        if (hs_owner_is_of(verdict, owner, leak) && leak->bytes / 2 < owner->leak_bytes)
            return true;
    }
    return false;
}

static bool is_in_a_heap(const struct hs_finding *finding)
{
    return strcmp(finding->heap, "mmap") != 0;
}

/* Workers that share a leak share its owner, so one of them is paused: the one that shows it best, if that lives. */
static struct subject *choose_subject(const struct hs_verdict *verdict, GArray *subjects)
{
    for (uint32_t i = 0; i < MIN(verdict->leaks.count, MOST_LEAKS); i++) {
        const struct hs_finding *leak = &verdict->leaks.items[i];
        struct subject *chosen = NULL;
        bool is_due = is_in_a_heap(leak);
        for (guint j = 0; is_due && j < subjects->len; j++) {
            struct subject *subject = &g_array_index(subjects, struct subject, j);
            is_due = !hs_process_speaks_for(verdict, subject->process, leak) || !is_known(verdict, subject, leak);
            if (!hs_finding_has_pid(leak, subject->process->pid) || subject->owners->len >= MOST_STORED)
                continue;
            if (!chosen || subject->process == verdict->processes[leak->process].stored)
                chosen = subject;
        }
        if (is_due && chosen)
            return chosen;
    }
    return NULL;
}

static void clear_group(gpointer data)
{
    g_array_unref(((struct group *)data)->addresses);
    g_array_unref(((struct group *)data)->settled);
}

static guint add_group(GArray *groups, const struct hs_finding *finding)
{
    struct group group = {finding, g_array_new(false, false, sizeof(uint64_t)),
                          g_array_new(false, false, sizeof(uint64_t)), 0};
    g_array_append_val(groups, group);
    return groups->len - 1;
}

/* One pause serves all leaks of the process. */
static GArray *leak_groups(const struct hs_verdict *verdict, const struct subject *subject)
{
    GArray *groups = g_array_new(false, false, sizeof(struct group));
    g_array_set_clear_func(groups, clear_group);
    for (uint32_t i = 0; i < MIN(verdict->leaks.count, MOST_LEAKS); i++)
        if (is_in_a_heap(&verdict->leaks.items[i]) &&
            hs_finding_has_pid(&verdict->leaks.items[i], subject->process->pid))
            add_group(groups, &verdict->leaks.items[i]);
    return groups;
}

/* Sorts the live samples into the leaks' groups, and appends a group for each other site. */
static void fill_groups(GArray *groups, struct hs_stacks *stacks, const struct hs_profile *profile,
                        const uint64_t *addresses)
{
    g_autofree uint32_t *stack_of = hs_stacks_add(stacks, profile);
    g_autoptr(GHashTable) group_of = g_hash_table_new(NULL, NULL); /* from a leak's stack, or else from a site */
    for (guint i = 0; i < groups->len; i++) {
        const struct hs_finding *leak = g_array_index(groups, struct group, i).finding;
        for (uint32_t j = 0; j < leak->charged_count; j++)
            g_hash_table_insert(group_of, (gpointer)hs_stacks_at(stacks, leak->charged[j]), GUINT_TO_POINTER(i));
    }
    int64_t elapsed = hs_profile_fact_number(profile, "elapsed", 0);
    for (uint32_t i = 0; i < profile->sample_count; i++) {
        const struct hs_named_stack *stack = hs_stacks_at(stacks, stack_of[i]);
        gpointer index;
        if (!addresses[i])
            continue;
        if (!g_hash_table_lookup_extended(group_of, stack, NULL, &index) &&
            !g_hash_table_lookup_extended(group_of, stack->code, NULL, &index)) {
            if (groups->len >= MOST_OTHER_SITES)
                continue;
            index = GUINT_TO_POINTER(add_group(groups, NULL));
            g_hash_table_insert(group_of, (gpointer)stack->code, index);
        }
        struct group *group = &g_array_index(groups, struct group, GPOINTER_TO_UINT(index));
        int64_t born = profile->samples[i].born;
        g_array_append_val(group->addresses, addresses[i]);
        if (born > elapsed / 4 && born < elapsed - elapsed / 20)
            g_array_append_val(group->settled, addresses[i]);
        group->bytes += (double)profile->samples[i].values[HS_INUSE_SPACE];
    }
}

/* The struct hs_held of each group. */
static GArray *scan(const struct subject *subject, const GArray *groups, GError **error)
{
    struct hs_scan_limits limits = {subject->candidate.longest_pause / 1000.0, hs_confined_grant()};
    if (!limits.room) {
        (void)hs_fail(error, HS_CONFINED_NO_ROOM);
        return NULL;
    }
    g_autofree struct hs_block_set *sets = g_new(struct hs_block_set, groups->len);
    for (guint i = 0; i < groups->len; i++) {
        const struct group *group = &g_array_index(groups, struct group, i);
        const GArray *blocks =
            group->finding && group->settled->len >= FEWEST_SETTLED ? group->settled : group->addresses;
        sets[i] = (struct hs_block_set){(const uint64_t *)(void *)blocks->data, blocks->len};
    }
    return hs_held_find(subject->candidate.pid, limits, sets, groups->len, error);
}

/* What a root owns beyond what the samples account for was there before they began. */
static int64_t earlier_bytes(const struct hs_held *owner, const GArray *groups, const GArray *answers)
{
    double sampled = 0;
    for (guint i = 0; i < answers->len; i++) {
        const struct hs_held *held = &g_array_index(answers, struct hs_held, i);
        if (held->found && strcmp(held->root, owner->root) == 0)
            sampled += g_array_index(groups, struct group, i).bytes * (double)held->owned / (double)held->found;
    }
    return (int64_t)MAX((double)owner->bytes - sampled, 0);
}

static char **valid_texts(const char *const *texts)
{
    char **valid = g_new0(char *, g_strv_length((char **)texts) + 1);
    for (size_t i = 0; texts[i]; i++)
        valid[i] = g_utf8_make_valid(texts[i], -1);
    return valid;
}

/* A scan that fails leaves the owner that an earlier one found. */
static void keep_answer(const struct hs_verdict *verdict, GArray *owners, const struct hs_finding *leak,
                        const struct hs_held *held, int64_t earlier, const char *skipped)
{
    for (guint i = owners->len; i-- > 0;) {
        const struct hs_stored_owner *old = &g_array_index(owners, struct hs_stored_owner, i);
        if (hs_owner_is_of(verdict, old, leak) && (old->skipped || !skipped))
            g_array_remove_index(owners, i);
    }
    struct hs_stored_owner owner = {
        .site = g_strdup(leak->site),
        .heap = g_strdup(leak->heap),
        .file = g_strdup(leak->file),
        .stack = valid_texts(leak->stack->names),
        .leak_bytes = leak->bytes,
        .time = (double)g_get_real_time() / 1e6,
        .skipped = skipped ? g_utf8_make_valid(skipped, -1) : NULL,
    };
    if (held && !skipped) {
        owner.root = g_utf8_make_valid(held->root, -1);
        owner.kind = g_strdup(hs_holder_kind_name(held->kind));
        owner.path = valid_texts((const char *const *)held->path);
        owner.bytes = (int64_t)held->bytes;
        owner.earlier_bytes = earlier;
        owner.share = (double)held->owned / (double)held->found;
    }
    g_array_append_val(owners, owner);
}

static bool keep_failure(const struct hs_verdict *verdict, struct subject *subject, const GArray *groups,
                         const char *reason, GError **error)
{
    g_autoptr(GArray) owners = hs_stored_owners_read(subject->process->folder, NULL) ?: hs_stored_owners_new();
    for (guint i = 0; i < groups->len && g_array_index(groups, struct group, i).finding; i++)
        keep_answer(verdict, owners, g_array_index(groups, struct group, i).finding, NULL, 0, reason);
    return hs_stored_owners_write(subject->process->folder, owners, error);
}

static bool examine(struct hs_verdict *verdict, struct subject *subject, const struct rlimit *unconfined,
                    GError **error)
{
    g_autofree uint64_t *addresses = NULL;
    g_autoptr(hs_profile) profile = hs_inspect_process(subject->candidate.pid, &addresses, NULL);
    /* It has ended, or has become another program. */
    if (!profile || g_ascii_strtoull(hs_profile_fact(profile, "process") ?: "", NULL, 16) != subject->candidate.id)
        return true;
    bool is_attached = hs_profile_fact(profile, "earlier");
    g_autoptr(GArray) groups = leak_groups(verdict, subject);
    guint leak_count = groups->len;
    fill_groups(groups, verdict->stacks, profile, addresses);
    g_clear_pointer(&profile, hs_profile_free);

    /* Stored first, or a scan that dies would pause the process again at each round. */
    if (!keep_failure(verdict, subject, groups, "the scan did not finish", error))
        return false;
    /* The scan keeps to its room by itself, and reserves more than it touches. */
    setrlimit(RLIMIT_DATA, unconfined);
    g_autoptr(GError) cause = NULL;
    g_autoptr(GArray) answers = scan(subject, groups, &cause);
    if (!answers)
        return keep_failure(verdict, subject, groups, cause->message, error);
    for (guint i = 0; i < leak_count; i++) {
        const struct hs_held *held = &g_array_index(answers, struct hs_held, i);
        keep_answer(verdict, subject->owners, g_array_index(groups, struct group, i).finding, held,
                    held->found && is_attached ? earlier_bytes(held, groups, answers) : -1,
                    held->found ? NULL : "they lie in no heap that `holders` can read");
    }
    return hs_stored_owners_write(subject->process->folder, subject->owners, error);
}

enum hs_inquiry_outcome hs_inquire(const char *out, char *const *words, GError **error)
{
    struct rlimit unconfined;
    uint64_t grant = hs_confined_grant();
    hs_volunteer_for_oom_kill();
    if (!grant || getrlimit(RLIMIT_DATA, &unconfined) != 0 || !hs_limit_growth(grant)) {
        (void)hs_fail(error, HS_CONFINED_NO_ROOM);
        return HS_INQUIRY_FAILED;
    }
    /* The collector and `attach` may both start a round. */
    g_auto(hs_descriptor) turn = open(out, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    flock(turn, LOCK_EX);
    g_autoptr(hs_verdict) verdict = hs_verdict_of_folder(out, NULL, NULL, true, NULL);
    if (!verdict || !verdict->leaks.count)
        return HS_INQUIRY_JUDGED;
    g_autoptr(GArray) subjects = find_subjects(verdict, words);
    struct subject *subject = choose_subject(verdict, subjects);
    if (!subject)
        return HS_INQUIRY_JUDGED;
    return examine(verdict, subject, &unconfined, error) ? HS_INQUIRY_SCANNED : HS_INQUIRY_FAILED;
}
